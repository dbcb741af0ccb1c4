//! A stalled event loop is blamed on the application's function, wherever Node's libraries are.

use std::process::Command;

use crate::support::*;

const PROGRAM: &str = "
    function gitVersion() { require('child_process').execFileSync('sleep', ['0.08']); }
    const timer = setInterval(() => setTimeout(gitVersion, 20), 200);
    setTimeout(() => clearInterval(timer), 20000);
    console.error('ready');";

#[test]
fn a_wait_for_a_child_names_the_function() {
    let _live = live();
    for node in Node::all() {
        let workload = start_workload(Command::new(&node.program).args(["-e", PROGRAM]));
        let report = peeka("why -d 1").pid(workload.pid()).json();
        assert_eq!(report["findings"][0]["key"], "stall:gitVersion", "on {node:?}: {report}");
    }
}
