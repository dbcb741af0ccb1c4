//! The findings about a runtime's tasks. They are of the same kinds as those about threads, but
//! rest on samples alone, and so have rules of their own.

mod collector;
mod locks;
mod peers;
mod pools;
mod shares;
mod waiting;

use self::waiting::Waiting;
use super::facts::Facts;
use crate::why::report::Finding;

pub fn findings(facts: &Facts) -> Vec<Finding> {
    let mut findings = Vec::new();
    for account in facts.tasks {
        let all = Waiting::all_in(account);
        for waiting in &all {
            findings.extend(locks::finding(waiting, &all));
            findings.extend(pools::finding(waiting, &all));
            findings.extend(peers::finding(waiting));
        }
        findings.extend(collector::finding(facts, account));
    }
    findings
}
