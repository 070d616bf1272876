//! The forms of a pipeline's stage that do the same with text around them.
//!
//! Only what `tests/e2e/same-as-shell.test.ts` covers is allowed. In doubt, a stage is left as it is.

use std::ops::Range;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;
use tree_sitter::{Node, Tree};

use super::parse::{follows_pipe, parse};
use super::shells::Dialect;

const TIME_LIMIT: Duration = Duration::from_millis(250);
const COMPOUNDS: [&str; 6] =
    ["subshell", "compound_statement", "for_statement", "while_statement", "if_statement", "case_statement"];

/// What a shell does itself may depend on which of its processes does it.
const BUILTINS: &str = ". : [ [[ alias autoload bg bind break builtin bye caller cd chdir compgen complete continue declare \
    dirs disown echo exit export false fc fg float functions getopts hash help history integer kill let limit local logout \
    mapfile nocorrect noglob popd print printf pushd pwd read readarray readonly rehash return select set shift source \
    suspend test time true type typeset ulimit umask unalias unset wait whence where which";

/// Programs that read a pipe, and that no signal is expected to end.
const FILTERS: &str = "awk cat column cut egrep fgrep fold gawk grep head jq less more nl rev rg sed sort tac tail tee tr \
    ts uniq wc";

/// Its input, and its errors to a file or to the pipe. Zsh sends any other output both to its file and to the pipe.
static PLAIN_REDIRECTIONS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"^(\s|\\\n|2>&1|(2>>?|<<?-?) ?[\w./'"-]+)*$"#).expect("the pattern is tested"));
static READS_STATE: LazyLock<Regex> = LazyLock::new(|| {
    let variables = r"\$\{?[#!]?(\?|(status|pipestatus|PIPESTATUS|SHLVL|RANDOM)\b|BASH|ZSH_)";
    Regex::new(variables).expect("the pattern is tested")
});
static REQUIRES_VARIABLES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\bset\b[^;&|\n]* -[a-zA-Z]*u|nounset|\$\{\w+:?\?").expect("the pattern is tested"));
static LEAVES_LOOP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b(break|continue|return)\b").expect("the pattern is tested"));
/// From the end of a pipeline's last command, past the ends of groups around it, to `||`.
static TO_ALTERNATIVE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(?:[^|;&\n(]|>&|&>|\\\n|[;\n]\s*[)}])*\|\|").expect("the pattern is tested"));
/// From the end of a stage to the start of the next.
static TO_NEXT_STAGE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:[^|;&\n()]|>&|&>|\\\n)*\|(?:&|(\|))?(?:\s|\\\n)*").expect("the pattern is tested")
});

pub struct Stage {
    /// Its command with its redirections.
    pub at: Range<usize>,
    /// Where those redirections begin.
    pub command_end: usize,
    pub is_in_parentheses: bool,
    pub readers: Vec<Reader>,
}

/// A later stage of a pipeline.
pub struct Reader {
    /// Empty if it is no simple command.
    pub program: String,
    end: usize,
}

pub struct Line<'a> {
    text: &'a str,
    /// The line with what the host puts before it.
    script: &'a str,
    tree: Tree,
    dialect: Dialect,
}

fn is_among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

/// The grammar sometimes misses the end of a line, and takes the next one for more arguments.
fn has_joined_lines(tree: &Tree, text: &str) -> bool {
    let has_newline = |pair: &[Node]| {
        let gap = text.get(pair[0].end_byte()..=pair[1].start_byte()).unwrap_or_default();
        gap.replace("\\\n", "").contains('\n')
    };
    nodes_of(tree).filter(|node| ["command", "file_redirect"].contains(&node.kind())).any(|node| {
        let children: Vec<Node> = node.children(&mut node.walk()).collect();
        children.windows(2).any(has_newline)
    })
}

/// All of them, in no particular order.
fn nodes_of(tree: &Tree) -> impl Iterator<Item = Node<'_>> {
    let mut pending = vec![tree.root_node()];
    std::iter::from_fn(move || {
        let node = pending.pop()?;
        pending.extend(node.children(&mut node.walk()));
        Some(node)
    })
}

impl<'a> Line<'a> {
    /// `None` if the line can't be read for sure.
    pub fn of(text: &'a str, script: &'a str, dialect: Dialect) -> Option<Self> {
        let tree = parse(text, Instant::now() + TIME_LIMIT).filter(|tree| !tree.root_node().has_error())?;
        (!has_joined_lines(&tree, text)).then_some(Self { text, script, tree, dialect })
    }

    pub fn defines_function(&self, name: &str) -> bool {
        let is_definition = |(at, _)| {
            let after: &str = &self.script[at + name.len()..];
            after.trim_start().starts_with('(') || self.script[..at].trim_end().ends_with("function")
        };
        self.script.match_indices(name).any(is_definition)
    }

    /// `at` goes from a stage's start to its pipe. `None` unless it has a form that is known to be safe.
    pub fn safe_stage(&self, at: Range<usize>) -> Option<Stage> {
        let body = self.body_at(at.start).filter(|body| body.end_byte() <= at.end)?;
        // A subshell would hold the pipe open for longer, so that `wait` returns later.
        let ends_in_ampersand = |node: Node| node.next_sibling().is_some_and(|next| next.kind() == "&");
        if std::iter::successors(Some(body), Node::parent).any(ends_in_ampersand) {
            return None;
        }
        let is_compound = body.kind() != "command";
        let start = if is_compound { at.start } else { self.start_of_program(body)? };
        let text = self.text.get(start..at.end)?;
        if READS_STATE.is_match(text) || (is_compound && LEAVES_LOOP.is_match(text)) || text.starts_with("((") {
            return None;
        }
        // What runs in `>(…)` prints to where the stage would before its redirections, which added text would change.
        if text.contains(">(") {
            return None;
        }
        let redirections = &self.text[body.end_byte()..at.end];
        // Zsh joins a file's input to a pipe's, and sends errors to each place that is named.
        let has_two_inputs = follows_pipe(self.text, at.start) && redirections.contains('<');
        if !PLAIN_REDIRECTIONS.is_match(redirections) || has_two_inputs || redirections.matches("2>").count() > 1 {
            return None;
        }
        // Where zsh can't open the file, added text would change where its message goes.
        if self.dialect == Dialect::Zsh && redirections.replace("<<", "").contains('<') {
            return None;
        }
        // `|&` takes the errors only after the stage's own expansions and redirections.
        let may_fail_early = text.contains(['$', '`', '*', '?', '[']) || redirections.contains(['<', '>']);
        if may_fail_early && self.text[at.end..].starts_with("|&") {
            return None;
        }
        let readers = self.readers_from(at.end).filter(|readers| !readers.is_empty())?;
        // Bash numbers a command by the line on which its next word stands.
        let command_end = at.end - redirections.trim_start_matches([' ', '\t', '\\', '\n']).len();
        // An unset variable would end the stage with 127, and within added text with 1.
        let may_lack_variable = text.contains(['$', '<']) && REQUIRES_VARIABLES.is_match(self.script);
        if self.dialect == Dialect::Bash && (may_lack_variable || self.may_be_quoted(body, &readers)) {
            return None;
        }
        Some(Stage { at: start..at.end, command_end, is_in_parentheses: body.kind() == "subshell", readers })
    }

    /// Whether `||` follows that stage's pipeline, and nothing after it gives up.
    pub fn gets_over_failure_of(&self, stage: &Stage) -> bool {
        let pipeline_end = stage.readers.last().map_or(stage.at.end, |last| last.end);
        TO_ALTERNATIVE.is_match(&self.text[pipeline_end..]) && !self.gives_up_after(pipeline_end)
    }

    /// Whether `false`, or an `exit` with no code of 0, stands there or later.
    fn gives_up_after(&self, start: usize) -> bool {
        let gives_up = |command: Node| {
            let all_words = self.text_of(command).split_whitespace();
            let mut words = all_words.skip_while(|word| is_among("builtin command exec", word));
            let program = words.next().and_then(|path| path.rsplit('/').next());
            program == Some("false") || (program == Some("exit") && words.next() != Some("0"))
        };
        nodes_of(&self.tree).filter(|node| node.kind() == "command" && node.start_byte() >= start).any(gives_up)
    }

    /// Bash quotes a whole pipeline when a signal ends its last stage, and a whole subshell for its last command.
    fn may_be_quoted(&self, body: Node, readers: &[Reader]) -> bool {
        let ends_in_filter = |readers: &[Reader]| readers.last().is_none_or(|last| is_among(FILTERS, &last.program));
        let pipeline_end = readers.last().map_or(body.end_byte(), |last| last.end);
        let is_exposed = |compound: Node| {
            let Some(readers) = self.readers_from(compound.end_byte()) else { return true };
            let after_pipeline = self.text.get(pipeline_end..compound.end_byte()).unwrap_or_default();
            let ends_in_other_command = after_pipeline.contains(char::is_alphanumeric);
            !ends_in_filter(&readers) || (readers.is_empty() && compound.kind() == "subshell" && ends_in_other_command)
        };
        let enclosing = std::iter::successors(body.parent(), Node::parent);
        !ends_in_filter(readers) || enclosing.filter(|node| COMPOUNDS.contains(&node.kind())).any(is_exposed)
    }

    /// The simple or compound command that begins there.
    fn body_at(&self, start: usize) -> Option<Node<'_>> {
        let first = self.tree.root_node().named_descendant_for_byte_range(start, start + 1)?;
        let mut enclosing = std::iter::successors(Some(first), Node::parent).take_while(|it| it.start_byte() == start);
        enclosing.find(|node| node.kind() == "command" || COMPOUNDS.contains(&node.kind()))
    }

    fn text_of(&self, node: Node) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    /// Where a simple command begins, past the `time` that bash takes for a keyword at a pipeline's start. `None` if it
    /// is no program, or has redirections among its words.
    fn start_of_program(&self, command: Node) -> Option<usize> {
        if command.children(&mut command.walk()).any(|child| child.kind().ends_with("_redirect")) {
            return None;
        }
        let mut name = command.child_by_field_name("name")?;
        let mut start = command.start_byte();
        if self.text_of(command).starts_with("time ")
            && self.dialect == Dialect::Bash
            && !follows_pipe(self.text, start)
        {
            name = command.child_by_field_name("argument")?;
            start = name.start_byte();
        }
        let name = self.text_of(name);
        let is_word = !name.starts_with('-') && !name.contains(['$', '`', '\\', '"', '\'', '{', '(', '!']);
        (is_word && !is_among(BUILTINS, name) && !self.defines_function(name)).then_some(start)
    }

    /// The stages that follow the one that ends there. `None` if one of them can't be read.
    fn readers_from(&self, stage_end: usize) -> Option<Vec<Reader>> {
        let mut readers = Vec::new();
        let mut at = stage_end;
        // The pattern's group is the second bar of `||`.
        while let Some(gap) = TO_NEXT_STAGE.captures(&self.text[at..]).filter(|gap| gap.get(1).is_none()) {
            let body = self.body_at(at + gap.get_match().end())?;
            let name = body.child_by_field_name("name").filter(|_| body.kind() == "command");
            at = body.end_byte();
            readers.push(Reader { program: name.map_or("", |name| self.text_of(name)).to_owned(), end: at });
        }
        Some(readers)
    }
}
