//! JavaScript functions are in the stacks of waiting and of running threads.

use std::fs;

use serde_json::Value;

use crate::stacks::{MS, Report};
use crate::support::*;

const TIERS: &str = "innermost < größe待つ < <anonymous tiers.js:25> < store.inferred < \
                     inlinedTwice < inlinedOnce < optimised < baseline < crowded < outermost < \
                     <module tiers.js>";

fn offcpu_of_tiers(flags: &str, node: &Node) -> Report {
    let offcpu = peeka(&format!("offcpu {flags} --")).arg(&node.program);
    Report::of(offcpu.arg(workload_source("tiers.js")).arg("400"))
}

#[test]
fn a_wait_has_every_tier_although_the_process_exits_at_once() {
    let _live = live();
    for node in Node::all() {
        let report = offcpu_of_tiers("", &node);
        report.assert_waits(TIERS, 390 * MS);
        for row in report.rows(TIERS) {
            let is_of_v8 =
                |name: &String| name.starts_with("v8::") || name.starts_with("Builtins_");
            assert!(!row.stack.iter().any(is_of_v8), "{row:?}");
            // The source of Node's own library lies outside the heap.
            assert!(row.stack.iter().any(|name| name.ends_with("_compile")), "{row:?}");
            let is_main = |name: &String| name == "<module node:internal/main/run_main_module>";
            assert!(row.stack.iter().any(is_main), "{row:?}");
        }
    }
}

#[test]
fn native_shows_the_frames_of_v8_among_them() {
    let _live = live();
    let report = offcpu_of_tiers("--native", &Node::all().pop().unwrap());
    let calls = "Builtins_InterpreterEntryTrampoline < crowded < \
                 Builtins_InterpreterEntryTrampoline < outermost";
    report.assert_waits(calls, 390 * MS);
}

fn top(node: &Node, scenario: &str) -> Value {
    let workload = start_workload(node.busy(scenario, 20.0).arg("split"));
    let thread = if scenario == "worker" { "--pid" } else { "--tid" };
    let top = peeka("top -i 1ms -d 0.6").arg(thread).arg(workload.pid().to_string());
    top.json_lines().pop().unwrap()
}

fn function<'a>(snapshot: &'a Value, name: &str) -> &'a Value {
    let functions = snapshot["functions"].as_array().unwrap();
    functions.iter().find(|row| row["name"] == name).unwrap_or(&Value::Null)
}

fn total_percent(snapshot: &Value, name: &str) -> f64 {
    function(snapshot, name)["total_pct"].as_f64().unwrap_or(0.0)
}

#[test]
fn running_functions_have_their_shares_while_the_collector_moves_their_closures() {
    let _live = live();
    let script = workload_source("busy.mjs");
    let source = fs::read_to_string(&script).unwrap();
    let line = source.lines().position(|line| line == "function parse() {").unwrap() + 1;
    for node in Node::all() {
        let snapshot = top(&node, "split");
        let what = |figure| format!("{figure} on {node:?} in {snapshot}");
        assert_between(&what("parse"), total_percent(&snapshot, "parse"), 62, 85);
        assert_between(&what("render"), total_percent(&snapshot, "render"), 15, 35);
        assert_between(&what("the top"), total_percent(&snapshot, "<module busy.mjs>"), 97, 100);
        assert_between(&what("unknown"), total_percent(&snapshot, "[unknown function]"), 0, 10);
        // A closure that took the name of its sibling would move time from one to the other.
        for (step, callee) in [("parseStep", "parse"), ("renderStep", "render")] {
            let most = total_percent(&snapshot, callee) + 1.0;
            assert_between(&what(step), total_percent(&snapshot, step), most - 11.0, most);
        }
        assert_eq!(function(&snapshot, "parse")["filename"], script.to_str().unwrap());
        assert_eq!(function(&snapshot, "parse")["line"], line);
    }
}

#[test]
fn worker_threads_and_regular_expressions() {
    let _live = live();
    let node = Node::all().pop().unwrap();
    let snapshot = top(&node, "worker");
    assert_between(&snapshot.to_string(), total_percent(&snapshot, "turn"), 50, 100);
    let snapshot = top(&node, "regexp");
    assert_between(&snapshot.to_string(), total_percent(&snapshot, "validate"), 90, 100);
    let own = &function(&snapshot, "[regular expression]")["own_pct"];
    assert_between(&snapshot.to_string(), own, 80, 100);
}
