//! What needs the stacks of the whole machine.

use super::{Report, Row};
use crate::support::*;

#[test]
#[ignore = "for guest kernels"]
fn the_d_filter_takes_a_vfork_parent_and_no_idle_worker() {
    let _guest = guest();
    let _workload = planted("fsync", 60.0);
    let is_idle = |row: &Row| row.stack.iter().take(2).any(|frame| frame == "worker_thread");
    assert!(Report::of(peeka("offcpu -d 0.2")).stacks.iter().any(is_idle));

    let report = Report::of(peeka("offcpu --state D -d 1"));
    assert!(report.rows("spawn_slow_child").iter().all(|row| row.comm == "pl-vforker"));
    assert!(!report.stacks.iter().any(is_idle), "{}", report.listing(is_idle));
}

#[test]
#[ignore = "for guest kernels"]
fn a_first_run_has_no_frame_of_the_tracer() {
    let _guest = guest();
    // Enough new processes that some of their first delays are sampled.
    let report = Report::of_command(["sh", "-c", "for i in $(seq 100); do : & done; wait"]);
    let rows = report.rows("ret_from_fork");
    assert!(rows.iter().any(|row| row.stack[0] == "ret_from_fork"), "{rows:#?}");
}
