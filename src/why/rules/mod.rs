//! The rules that look for faults in a window's totals. Each kind of finding has one file.
//!
//! A rule keeps no state, so it costs nothing for each event. It names a cause only where the
//! evidence singles that out, since a wrong verdict is worse than none. It never looks at the
//! findings of another: [`rank`] alone puts them in order.

mod busy;
mod chain;
mod containers;
mod cpu;
mod deadlock;
mod disk;
mod facts;
mod faults;
mod gc;
mod gil;
mod held_locks;
mod herd;
mod inversion;
mod kernel;
mod lock;
mod memory;
mod peer;
mod pool;
mod quota;
mod rank;
mod rule;
mod sleep;
mod spin;
mod stall;
mod stolen;
mod stopped;
mod suspects;
mod tasks;

pub use self::facts::Facts;
use self::facts::key_of;
use self::rule::Rule;
use super::report::{Finding, Severity};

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
    memory::RULE,
    stopped::RULE,
    kernel::RULE,
    spin::RULE,
    stall::RULE,
    pool::RULE,
    peer::RULE,
    sleep::RULE,
    busy::RULE,
    chain::RULE,
];

/// Applies every rule, and ranks the findings that touch a thread which the report shows.
pub fn findings(facts: &Facts) -> Vec<Finding> {
    let is_shown = |finding: &Finding| {
        finding.loss.victims.iter().any(|victim| facts.scope.shows(&victim.thread))
    };
    let mut findings: Vec<_> =
        RULES.iter().flat_map(|rule| (rule.find)(facts)).filter(is_shown).collect();
    for finding in findings.iter_mut().filter(|finding| finding.severity == Severity::Slowdown) {
        let mut groups = finding.loss.victims.iter().map(|victim| facts.group_of(&key_of(victim)));
        if groups.all(|group| group.is_some_and(|group| facts.is_background(group))) {
            finding.severity = Severity::Background;
        }
    }
    findings.extend(tasks::findings(facts));
    findings.iter_mut().for_each(containers::name_in);
    rank::rank(findings)
}
