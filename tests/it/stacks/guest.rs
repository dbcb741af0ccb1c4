//! What needs the whole machine's stacks, or another kernel's way of taking them.

use super::Report;
use crate::support::*;

#[test]
#[ignore = "runs in a guest kernel"]
fn the_d_filter_takes_a_vfork_parent_and_no_idle_worker() {
    let _guest = guest();
    let _workload = planted("fsync", 60.0);
    let report = Report::of(peeka("offcpu --state D -d 2"));
    assert!(
        report.stacks.iter().any(|row| row.comm == "pl-vforker" && row.whole),
        "{}",
        report.listing(|_| true)
    );
    let is_idle = |row: &super::Row| row.stack.first().is_some_and(|leaf| leaf == "worker_thread");
    assert_eq!(report.listing(is_idle), report.notices());
}

#[test]
#[ignore = "runs in a guest kernel"]
fn waits_that_end_have_stacks() {
    let _guest = guest();
    let workload = planted("convoy", 60.0);
    let report = Report::of(peeka("offcpu -d 2").pid(workload.pid()));
    report.assert_whole();
    for calls in ["read_balance < handle_request", "slow_flush_under_lock < commit_batch"] {
        assert!(report.rows(calls).iter().any(|row| row.waits > Some(2)), "{calls}");
    }
}
