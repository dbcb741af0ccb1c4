//! The rules that look for faults in a window's totals. Each kind of finding has one file.
//!
//! A rule keeps no state, so it costs nothing for each event. It names a cause only where the
//! evidence singles that out, since a wrong verdict is worse than none. It never looks at the
//! findings of another: [`rank`] alone puts them in order.

mod chain;
mod cpu;
mod deadlock;
mod disk;
mod facts;
mod gc;
mod gil;
mod held_locks;
mod inversion;
mod lock;
mod quota;
mod rank;
mod rule;

pub use self::facts::Facts;
use self::rule::Rule;
use super::report::Finding;

/// Every kind of finding. Equal findings keep this order.
pub const RULES: &[Rule] = &[
    deadlock::RULE,
    lock::RULE,
    inversion::RULE,
    gil::RULE,
    cpu::RULE,
    quota::RULE,
    disk::RULE,
    gc::RULE,
    chain::RULE,
];

/// Applies every rule, and ranks the findings that touch a thread which the report shows.
pub fn findings(facts: &Facts) -> Vec<Finding> {
    let is_shown = |finding: &Finding| {
        finding.loss.victims.iter().any(|victim| facts.scope.shows(&victim.thread))
    };
    rank::rank(RULES.iter().flat_map(|rule| (rule.find)(facts)).filter(is_shown).collect())
}
