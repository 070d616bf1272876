// A seeded grammar of command lines, for comparing what they do with and without bg-handoff.
//
// A line does the same each time that it runs: no stage can lose a race against a reader that quits. Only where two
// processes print at once is the order of their output left open, and such a line says so.
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { randomFrom } from "./random.ts";
import { ROOT } from "./world.ts";

/** All of them are `bin/act`. To bg-handoff the first two are slow, the third is a server, and the last is unknown. */
const PROGRAMS = ["make", "pytest", "vite", "chore"];

/** What a line finds in its directory. */
const FILES = {
  input: "one\ntwo\n",
  "plain.sh": "export MARK=sourced\n",
  "tracing.sh": "PS4='+ '; set -x\n",
  "strict.sh": "set -e\n(set -o pipefail) 2>/dev/null && set -o pipefail\n:\n",
};

export function installPrograms(folder) {
  mkdirSync(folder, { recursive: true });
  for (const name of PROGRAMS) symlinkSync(join(ROOT, "tests/support/bin/act"), join(folder, name));
}

export function resetDirectory(path) {
  rmSync(path, { recursive: true, force: true });
  mkdirSync(join(path, "sub"), { recursive: true });
  for (const [name, text] of Object.entries(FILES)) writeFileSync(join(path, name), text);
}

/** `$` and a name in braces. */
const braced = (name) => `\${${name}}`;

const PORTABLE = {
  options: ["set -e", "set -e", "set -u", "set -eu", "set -f", "set -C", "set -a", "umask 077", "IFS=:", "MARK=set"],
  statements: [
    "echo $?",
    "echo done",
    "false",
    "true",
    "cd sub; cd ..",
    "hash -r 2> /dev/null",
    "echo 'it'\\''s' \"a  b\" é",
    "echo a >>out",
    "echo $((1 + 2))",
    "echo '| tail -3' # make | tail\n:",
    'x=$(make lines=3 exit=2 | tail -1); echo "$x"',
    "echo `make say=a | cat`",
  ],
  words: ["say=$MARK", 'say="$1"', "say=$?", "say=$(echo in)", "say=$(warn)", `say=${braced("NONE:?gone")}`, "*.none"],
  redirections: [
    "2>/dev/null",
    "2>err",
    ">out",
    ">>out",
    ">out 2>&1",
    "2>&1 >out",
    "2>&1 <missing",
    "2>&1 >/dev/null",
    "<input",
    "<none",
  ],
  pipes: ["|", "|", "|", "|\n ", "\\\n |"],
};

const OF_BASH_AND_ZSH = {
  options: ["set -o pipefail", "set -eo pipefail", "set -euo pipefail"],
  statements: [
    "echo $'Don\\'t'",
    "(( x = (1+2)*2 )); echo $x",
    "[[ -e input && a == a* ]] && echo yes",
    "cat <(make lines=2 | tail -1)",
    "{ make into >(cat) | wc -l >out; } | cat",
    "for ((n = 0; n < 2; n++)); do make say=$n exit=1 | cat; done",
  ],
  words: ["say={a,b}", "say=$'a\\tb'"],
  redirections: ["&>out", "<<<text"],
  pipes: ["|&"],
};

const OWN = {
  bash: {
    options: ["shopt -s lastpipe", "shopt -s failglob", "set -E"],
    statements: [
      `echo ${braced("PIPESTATUS[*]")}`,
      `echo ${braced("PIPESTATUS[*]")}`,
      "commands=(ls pwd); echo $commands",
      `declare -A m; f=k; m[$f]=1; echo ${braced("m[k]")}`,
      `list=(a "b c"); make ${braced("list[@]/#/say=")} | cat`,
    ],
    words: [`say=${braced("PIPESTATUS[0]")}`, "say=$BASH_SUBSHELL", "say=$_", "say=$LINENO"],
  },
  zsh: {
    options: ["setopt nomultios", "setopt errreturn", "setopt pipefail", "emulate zsh", "TRAPZERR() { echo failed; }"],
    statements: [
      "echo $pipestatus",
      "echo $pipestatus",
      `list=(a "b c"); echo $list[2] ${braced("(U)list")}`,
      "for n (1 2) make say=$n exit=1 | cat",
      "repeat 2 make say=again | tail -1",
      "{ make exit=1 | cat } always { echo always }",
      "noglob make say=* | tail -1",
      // It matches no file that another stage may be making.
      "echo [ips]*(.N[1])",
    ],
    words: ["say=$pipestatus", "say=$status", "say=$ZSH_SUBSHELL", "say=$_"],
  },
  dash: {},
};

/** Each changes the shell so that added text could show. */
const REVEALING = [
  "PS4='+ '; set -x",
  "set -v",
  `PS4='+ '; ON=1; set ${braced("ON:+-x")}`,
  "ulimit -n 9",
  "trap 'echo bye' EXIT",
  "exec 2>&1",
  "exec 9>nine",
  "alias make='echo first; make'",
  "tail() { echo own; cat; }",
  'make() { echo "was $?"; return 3; }; false',
  ". ./plain.sh",
  ". ./tracing.sh",
  "if ! . ./tracing.sh; then exit 1; fi",
  "if false; then :; elif A='b c' . ./tracing.sh; then :; fi",
  "2>/dev/null . ./tracing.sh",
  "PS4='+ '; set -o XTRACE",
  "PS4='+ '; 'set' -x",
  "PS4='+ '; set '-x'",
  "PS4='+ '; set \\\n -x",
  ". ./strict.sh",
  "eval 'set -e'",
];
/** Syntax of some shell, or of none. */
const FOREIGN = ["fi", "echo (", "make | | tail", "make say=a |& tail -1", "a=(1 2)", "function f { :; }", "echo 'a"];

const FILTERS = ["cat", "grep -a 1", "grep -av 1", "sort", "wc -l", "tee copy", "sed s/1/one/", "cat >out"];
const TAILS = [
  "tail -3",
  "tail -3",
  "tail -n 2",
  "tail",
  "tail -n1",
  "tail -3000",
  "tail -n +2",
  "tail -c 9",
  "tail -2 >out",
];
const QUITTERS = ["head -2", "head -n 1", "head -2 | tail -1", "grep -q .", "grep -m1 ."];
const ENDINGS = ["", "", "exit=0", "exit=1", "exit=2", "exit=255", "signal=KILL", "signal=TERM", "signal=USR1"];
const SMALL = ["say=é漢😀", "lines=5", "lines=40", "bare=end", "invalid", "latin=3", "write=made", "inherited", ""];
const SLOW = ["split", "lines=9 pause lines=2"];
/** Around the hosts' limits of 2,000 lines and 50 KB, and the keeper's of 100 KB and 256 KB. */
const LARGE = ["lines=2000", "lines=2001", "lines=60000", "wide=51200", "wide=300000", "latin=1500 pause latin=30000"];

class Writer {
  isOrdered = true;
  /** Functions get new names, so that none calls itself. */
  #functions = 0;
  /** What is written now goes into a pipe, whose reader may choose lines by their order. */
  #isPiped = false;

  constructor(random, shell) {
    this.random = random;
    const parts = [PORTABLE, ...(shell === "dash" ? [] : [OF_BASH_AND_ZSH]), OWN[shell]];
    for (const kind of Object.keys(PORTABLE)) this[kind] = parts.flatMap((part) => part[kind] ?? []);
    this.shell = shell;
    this.isLarge = this.oneIn(8);
  }

  oneIn(count) {
    return this.random(count) === 0;
  }

  pick(choices) {
    return choices[this.random(choices.length)];
  }

  program() {
    return this.pick(["", "", "", "", "MARK=own ", "env "]) + this.pick(["make", "make", "make", ...PROGRAMS]);
  }

  /** A large line has nothing on standard error, which could land in the middle of its other output. */
  acts() {
    if (this.isLarge) return `${this.pick(SMALL)} ${this.pick(LARGE)} exit=${this.random(3)}`;
    const output = this.pick(this.oneIn(12) ? SLOW : SMALL);
    // Bash would print a pid, in which a reader might find what it looks for.
    const ending = this.pick(this.#isPiped ? ENDINGS.filter((it) => !it.startsWith("signal")) : ENDINGS);
    return [output, this.oneIn(3) ? "warn=careful" : "", ending].filter(Boolean).join(" ");
  }

  command() {
    if (this.isLarge) return `${this.program()} ${this.acts()}${this.pick(["", " 2>&1"])}`;
    // Zsh 5.9 itself crashes on a `break` outside a loop.
    if (this.oneIn(64) && this.shell !== "zsh") return "{ make exit=1; break; }";
    if (this.oneIn(16))
      return this.pick(["./missing/make", "nosuchprogram", "./input", "jobs", "trap", "type tail", "umask"]);
    const word = this.oneIn(5) ? ` ${this.pick(this.words)}` : "";
    const redirection = this.oneIn(4) ? ` ${this.pick(this.redirections)}` : this.pick(["", " 2>&1"]);
    const input = redirection.includes("<") ? " copy" : "";
    return `${this.program()}${input}${word} ${this.acts()}${redirection}`;
  }

  stage(depth) {
    if (depth === 0 || !this.oneIn(5)) return this.command();
    return this.piped(() => this.compound(depth - 1)) + this.pick(["", " 2>&1"]);
  }

  piped(write) {
    const wasPiped = this.#isPiped;
    this.#isPiped = true;
    const text = write();
    this.#isPiped = wasPiped;
    return text;
  }

  /** Each of these reads all that it is given. */
  reader() {
    if (!this.oneIn(6)) return this.pick(FILTERS);
    if (this.oneIn(4)) return "while read -r line; do last=$line; done";
    return `${this.program()} copy ${this.isLarge ? "" : this.pick(ENDINGS)}`;
  }

  pipeline(depth) {
    if (this.oneIn(8)) {
      const writer = `${this.program()} ${this.pick(["flood", "lines=5", "lines=5 exit=3"])}${this.pick(["", " 2>&1"])}`;
      return `${writer} | ${this.pick(QUITTERS)}`;
    }
    if (this.#isPiped) return `${this.program()} ${this.acts()} 2>&1 | ${this.pick(["cat", "tail -2"])}`;
    const first = this.stage(depth);
    // Zsh copies output to both a file and the pipe in a process of its own, which races with the command's errors.
    if (/[^2]>/.test(first) && this.shell === "zsh" && !this.isLarge) {
      this.isOrdered = false;
      return `${first} ${this.pick(this.pipes)} ${this.pick(["cat", "tail -3000"])}`;
    }
    const readers = Array.from({ length: this.random(3) }, () => this.reader());
    if (readers.length === 0 || this.oneIn(2)) readers.push(this.pick(TAILS));
    // Two stages that write one file would race.
    const stages = readers.map((reader, at) => reader.replace(/(>|tee )(out|copy)/, `$1$2${depth}${at}`));
    const isQuiet = /^(env |MARK=own )?\w+ [^$*;<\n]* 2>&1$/.test(first) && !/signal=/.test([first, ...stages].join());
    if (!isQuiet && !this.isLarge) this.isOrdered = false;
    return (
      this.pick(["", "", "", "", "", "", "", "! "]) +
      stages.reduce((a, b) => `${a} ${this.pick(this.pipes)} ${b}`, first)
    );
  }

  compound(depth) {
    const body = this.list(depth);
    // Within another `cd` this one fails, and a large line must have nothing on standard error.
    const cd = this.isLarge ? "cd sub 2>/dev/null" : "cd sub";
    return this.pick([
      `( ${body} )`,
      `(${cd} && ${body})`,
      `{ ${body}; }`,
      `for n in 1 2; do ${body}; done`,
      `if ${body}; then echo yes; else echo no; fi`,
      `while ${body}; do break; done`,
      `case a in a) ${body} ;; esac`,
    ]);
  }

  statement(depth) {
    const choice = this.random(20);
    if (choice < 11) return this.pipeline(depth);
    if (choice < 13) return this.command();
    if (choice < 16 || depth === 0) return this.pick(this.statements);
    if (choice < 18) return this.compound(depth - 1);
    // Zsh would wait only for the pipeline's last stage, and leave the others to race with the comparison.
    if (choice < 19 && this.shell === "zsh") return `{ { ${this.pipeline(depth - 1)}; } & wait $!; echo $?; }`;
    if (choice < 19) return `{ ${this.pipeline(depth - 1)} & wait $!; echo $?; }`;
    const name = `step${++this.#functions}`;
    if (this.oneIn(2)) return `${name}() { ${this.list(depth - 1)}; }; ${name}`;
    return `${name}() { ${this.piped(() => this.list(depth - 1))}; }; ${name} 2>&1 | tail -2`;
  }

  list(depth) {
    const statements = Array.from({ length: 1 + this.random(2) }, () => this.statement(depth));
    return statements.reduce((a, b) => a + this.pick(["; ", "; ", " && ", " || ", "\n"]) + b);
  }

  heredoc() {
    const body = this.pick(["E", "'E'"]);
    return `${this.program()} copy exit=${this.random(2)} <<${body} | ${this.pick([...TAILS, "cat"])}\nmake | tail $MARK\nE`;
  }

  line() {
    const parts = [];
    if (this.oneIn(2)) parts.push(this.pick(this.options));
    if (this.oneIn(8) && !this.isLarge) parts.push(this.pick(REVEALING));
    // A compound stage would race with its own trace, or with a function that reads nothing of it.
    parts.push(this.list(/PS4|tracing|make\(\)/.test(parts.join()) ? 0 : 2));
    if (this.oneIn(12)) parts.push(this.heredoc());
    if (this.oneIn(12) && this.shell === "bash") parts.push(`TIMEFORMAT=timed; time ${this.pipeline(0)}`);
    if (this.oneIn(24) && this.shell === "zsh") parts.push(`TIMEFMT=%J; time ${this.pipeline(0)}`);
    if (this.oneIn(2)) parts.push(this.pick(this.statements));
    if (this.oneIn(20) && !this.isLarge) parts.push(this.pick(FOREIGN));
    if (this.oneIn(30)) parts.push(this.pick(["exit 7", "kill -s TERM $$", "kill -s KILL $$"]));
    const text = parts.reduce((a, b) => a + (a.endsWith("\nE") ? "\n" : this.pick(["; ", "\n"])) + b);
    return { text, isOrdered: this.isOrdered && !/PS4|set -v|tracing|alias|ulimit|make\(\)/.test(text) };
  }
}

/** The line of that number for `bash`, `zsh` or `dash`. */
export function lineFor(shell, number) {
  const random = randomFrom(1 + ((number * 2654435761) % 2147483646));
  // The first numbers of neighbouring seeds are alike.
  for (let skipped = 0; skipped < 3; skipped++) random(2);
  return { number, ...new Writer(random, shell).line() };
}
