//! `--format tree` has the calls that pprof finds in the same profile.

use std::collections::BTreeMap;

use super::{go_pprof, scenario};
use crate::support::*;

/// The percentage of the time in each call, by caller and callee.
type Calls = BTreeMap<(String, String), f64>;

fn bare(name: &str) -> String {
    let marks = [" [kernel]", " (inlined)", " (inline)", " (partial-inline)"];
    marks.iter().fold(name.trim(), |name, mark| name.trim_end_matches(mark)).to_owned()
}

fn calls_in_tree(tree: &str) -> Calls {
    let mut calls = Calls::new();
    let mut caller = String::new();
    for line in tree.lines() {
        if let Some((figures, callee)) = line.split_once("%    > ") {
            let percent = figures.rsplit(' ').next().unwrap().parse().unwrap();
            calls.insert((caller.clone(), bare(callee)), percent);
        } else if let Some((_, function)) = line.rsplit_once("%  ") {
            caller = bare(function);
        }
    }
    calls
}

/// In each block of `pprof -tree`, the function's own line has five figures and the others have two.
fn calls_by_pprof(tree: &str, whole: f64) -> Calls {
    let mut calls = Calls::new();
    for block in tree.split("-+-").skip(2) {
        let mut caller = None;
        for (figures, name) in block.lines().filter_map(|line| line.split_once('|')) {
            let figures: Vec<&str> = figures.split_whitespace().collect();
            if figures.len() == 5 {
                caller = Some(bare(name));
            } else if let Some(caller) = &caller {
                let time: f64 = figures[0].trim_end_matches("ns").parse().unwrap();
                calls.insert((caller.clone(), bare(name)), 100.0 * time / whole);
            }
        }
    }
    calls
}

#[test]
fn the_tree_has_the_calls_that_pprof_has() {
    require_tool("go");
    let offcpu = || peeka("offcpu --user-only -i").arg(scenario("convoy"));
    let directory = scratch();
    let profile = directory.path().join("convoy.pprof");
    offcpu().arg("-o").arg(&profile).run().success();
    let whole = offcpu().json()["total_ns"].as_f64().unwrap();

    let expected =
        calls_by_pprof(&go_pprof("-tree -edgefraction=0 -nodecount=1000", &profile), whole);
    let calls = calls_in_tree(&offcpu().args(["--format", "tree", "--top", "1000"]).text());
    assert!(expected.len() > 15, "{expected:?}");
    assert_eq!(Vec::from_iter(calls.keys()), Vec::from_iter(expected.keys()));
    for (call, percent) in calls {
        assert_within(&format!("{call:?}"), percent, expected[&call], 0.006);
    }
}
