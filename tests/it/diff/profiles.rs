//! `diff` on folded and pprof profiles.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::diff;
use crate::profiles::{go_pprof, rows, rows_of_pprof_top, scenario};
use crate::support::*;

const HEALTHY: &str = "main;parse 400\nmain;query 300\nmain;reply 300\nmain;<old>& 100\n";
const SLOWER: &str = "main;parse 400\nmain;query 900\nmain;reply 300\n";

fn write(directory: &Path, name: &str, text: &str) -> PathBuf {
    let file = directory.join(name);
    fs::write(&file, text).unwrap();
    file
}

/// Every function has the difference that pprof gives it, in its own and its total time.
fn assert_same_as_pprof(before: &Path, after: &Path) {
    let flags = format!("-top -nodecount=100000 -diff_base={}", before.display());
    let mut expected = rows_of_pprof_top(&go_pprof(&flags, after));
    expected.retain(|_, changes| *changes != [0.0, 0.0]);
    assert!(expected.len() > 3, "{expected:?}");

    let report = diff("--scale none", before, after).json();
    for function in rows(&report, "functions") {
        let name = function["name"].as_str().unwrap();
        let changes =
            ["own_change_ns", "total_change_ns"].map(|key| function[key].as_f64().unwrap());
        assert_eq!(changes, expected.remove(name).unwrap_or_default(), "{name}");
    }
    assert!(expected.is_empty(), "{expected:?} are missing");
}

#[test]
fn functions_differ_as_in_pprof_on_our_profiles() {
    require_tool("go");
    let directory = scratch();
    let [before, after] = ["chain", "convoy"].map(|name| {
        let file = directory.path().join(format!("{name}.pb.gz"));
        peeka("top --wall --input").arg(scenario(name)).arg("-o").arg(&file).run().success();
        file
    });
    assert_same_as_pprof(&before, &after);
}

#[test]
fn functions_differ_as_in_pprof_on_profiles_that_go_wrote() {
    require_tool("go");
    let program = build("self_profiling.go");
    let directory = scratch();
    let [before, after] = ["1", "12"].map(|rounds| {
        let file = directory.path().join(format!("{rounds}.prof"));
        run(Command::new(&program).arg(rounds).arg(&file)).success();
        file
    });
    assert_same_as_pprof(&before, &after);
}

#[test]
fn check_fails_only_if_something_got_worse() {
    let directory = scratch();
    let healthy = write(directory.path(), "healthy", HEALTHY);
    let slower = write(directory.path(), "slower", SLOWER);
    let better = write(directory.path(), "better", &HEALTHY.replace("400", "100"));
    let status = |flags, after| diff(flags, &healthy, after).run().status.code();
    assert_eq!(status("--check", &slower), Some(3));
    assert_eq!(status("", &slower), Some(0));
    assert_eq!(status("--check --threshold 300", &slower), Some(0));
    assert_eq!(status("--check", &better), Some(0));
    assert_eq!(status("--check", &healthy), Some(0));

    let report = diff("", &healthy, Path::new("-")).arg("--json").run_with_stdin(SLOWER).json();
    let worst = &report["changes"][0];
    assert_eq!((&report["type"], &worst["key"]), (&"diff".into(), &"function:query".into()));
    assert_eq!((&worst["before_ns"], &worst["after_ns"]), (&300.into(), &900.into()));
    assert_eq!(worst["stack"], serde_json::json!(["query", "main"]));
}

#[test]
fn the_graph_and_the_page_show_what_has_vanished_and_run_nothing() {
    require_tool("xmllint");
    let directory = scratch();
    let before = write(directory.path(), "before", HEALTHY);
    let after = write(directory.path(), "after", SLOWER);
    for name in ["diff.svg", "diff.html"] {
        let file = directory.path().join(name);
        diff("-o", &before, &after).arg(&file).run().success();
        let text = fs::read_to_string(&file).unwrap();
        assert!(text.contains("<title>&lt;old&gt;&amp;: 100 to 0, gone</title>"), "{text}");
        assert!(!text.contains("<old>") && !text.contains("<script") && !text.contains("href"));
    }
    run(Command::new("xmllint").arg("--noout").arg(directory.path().join("diff.svg"))).success();
}

#[test]
fn neither_input_is_overwritten() {
    let directory = scratch();
    let files = ["before.txt", "after.txt"].map(|name| write(directory.path(), name, HEALTHY));
    for file in &files {
        assert!(!diff("-o", &files[0], &files[1]).arg(file).run().status.success());
        assert_eq!(fs::read_to_string(file).unwrap(), HEALTHY);
    }
}
