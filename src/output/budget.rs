//! One budget for all the regular expressions of a file. A short pattern such as `\w{40}` compiles to megabytes, so
//! each is priced before it is compiled.

use anyhow::{Result, ensure};
use fancy_regex::Expr;
use regex_automata::nfa::thompson::NFA;

use super::compile_either;

const BUDGET_BYTES: usize = 32 << 20;
const MAX_SOURCE_BYTES: usize = 8 << 10;
/// What an engine takes however small its pattern is. Each look-around gets one of its own.
const ENGINE_BYTES: usize = 16 << 10;
const CHARACTER_BYTES: usize = 128;
const ANY_CHARACTER_BYTES: usize = 2 << 10;
/// An engine holds a class once for each direction, and needs room to search with it.
const COPIES_OF_A_CLASS: usize = 3;
/// To ignore case in a wide part of a class takes milliseconds rather than memory, so that is priced as if it took this much.
const FOLDING_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct PatternBudget {
    spent: usize,
}

impl PatternBudget {
    /// Fails if this pattern and those before it would take too much memory.
    pub fn spend_on(&mut self, source: &str) -> Result<()> {
        let length = source.len();
        ensure!(length <= MAX_SOURCE_BYTES, "a pattern has {length} bytes; the limit is {MAX_SOURCE_BYTES}");
        // A pattern that can't be parsed is refused by whoever compiles it.
        let parsed = compile_either(source, Expr::parse_tree).ok();
        let price = parsed.map_or(0, |tree| price_of(&tree.expr));
        self.spent = self.spent.saturating_add(ENGINE_BYTES).saturating_add(price);
        ensure!(
            self.spent <= BUDGET_BYTES,
            "the patterns would take more than {} MB together. Use fewer or smaller counts, or [a-z0-9_] for \\w",
            BUDGET_BYTES >> 20
        );
        Ok(())
    }
}

/// About how many bytes it takes once it is compiled.
fn price_of(expression: &Expr) -> usize {
    let parts = expression.children_iter().map(price_of).fold(0, usize::saturating_add);
    match expression {
        Expr::Literal { val, .. } => val.len() * CHARACTER_BYTES,
        Expr::Any { .. } => ANY_CHARACTER_BYTES,
        Expr::Delegate { inner, casei } => {
            let may_be_wide = |character: &char| ['\\', '^'].contains(character) || !character.is_ascii();
            let is_folded = *casei && inner.len() > r"\w".len();
            let folding = if is_folded { inner.chars().filter(may_be_wide).count() * FOLDING_BYTES } else { 0 };
            folding + NFA::new(inner).map_or(ENGINE_BYTES, |class| class.memory_usage() * COPIES_OF_A_CLASS)
        }
        Expr::Repeat { lo, hi: usize::MAX, .. } => parts.saturating_mul((*lo).max(1)),
        Expr::Repeat { hi, .. } => parts.saturating_mul((*hi).max(1)),
        Expr::LookAround(..) | Expr::AtomicGroup(_) | Expr::Backref { .. } => parts.saturating_add(ENGINE_BYTES),
        // Each call is compiled anew, with the calls in it. JavaScript has no such syntax.
        Expr::SubroutineCall(_) => usize::MAX,
        _ => parts.saturating_add(CHARACTER_BYTES),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of that pattern the budget has room for, up to 1,000.
    fn room_for(source: &str) -> usize {
        let mut budget = PatternBudget::default();
        (0..1000).take_while(|_| budget.spend_on(source).is_ok()).count()
    }

    #[test]
    fn ordinary_patterns_fit_by_the_hundred_and_costly_ones_do_not() {
        for source in [r"^deploy(?! --dry)", r"^\./scripts/\w+\.sh\s+\w+", r"^[\w-.]+ deploy$", "("] {
            assert!(room_for(source) >= 200, "{source}");
        }
        assert!((1..20).contains(&room_for(r"\w{40}1")));
        for source in [
            r"((a{999}){999}){999}",
            &r"(?=\w{9})".repeat(200),
            r"(a\g<1>?)",
            &r"(?i)[\s\S]".repeat(550),
            &"a".repeat(9000),
        ] {
            assert_eq!(room_for(source), 0, "{source}");
        }
    }
}
