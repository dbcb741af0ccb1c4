//! The pauses of V8's collector are those that V8 itself counts.

use crate::support::*;

#[test]
fn pauses_agree_with_the_profiler_of_v8() {
    let _live = live();
    for node in Node::all() {
        let mut workload = start_held(&mut node.busy("gc", 1.0));
        let tracer = peeka("why --json -d 60").pid(workload.pid()).start();
        workload.release();
        let truth = workload.wait().json();
        let report = tracer.wait().json();

        let findings = report["findings"].as_array().unwrap();
        let finding = findings.iter().find(|finding| finding["kind"] == "gc");
        let finding = finding.unwrap_or_else(|| panic!("no gc on {node:?}: {report}"));
        let what = |figure| format!("{figure} on {node:?}, against {truth}, in {finding}");
        assert_within(&what("count"), &finding["pauses"]["count"], &truth["count"], 1);
        assert_close(&what("time"), &finding["pauses"]["total_ns"], &truth["total_ns"], 0.15);
    }
}

#[test]
fn the_collections_of_a_worker_thread_do_not_pause_its_process() {
    let _live = live();
    let node = Node::all().pop().unwrap();
    let workload = start_workload(node.busy("worker", 20.0).arg("orders"));
    let report = peeka("why -d 1").pid(workload.pid()).json();
    let findings = report["findings"].as_array().unwrap();
    assert!(findings.iter().all(|finding| finding["kind"] != "gc"), "{report}");
}
