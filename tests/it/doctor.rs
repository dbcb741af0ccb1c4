//! `peeka doctor` and `peeka completions`.

use std::process::Command;

use serde_json::Value;

use crate::support::*;

/// The status and the detail of one check.
#[track_caller]
pub fn check<'a>(report: &'a Value, name: &str) -> (&'a str, &'a str) {
    let found = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    let found = found.unwrap_or_else(|| panic!("no check of {name} in {report}"));
    (found["status"].as_str().unwrap(), found["detail"].as_str().unwrap())
}

#[test]
fn root_can_trace_and_take_stacks() {
    let _live = live();
    let report = peeka("doctor").json();
    assert_eq!(report["can_trace"], true);
    for name in ["BTF", "privileges", "tracing", "wakers", "wait stacks", "kernel frames"] {
        assert_eq!(check(&report, name).0, "ok", "{report}");
    }
}

#[test]
fn what_is_missing_is_named_with_its_remedy() {
    let _live = live();
    let table = peeka("doctor").by_nobody(&[]).run().exits_with(1).stdout;
    let failed: Vec<_> = table.lines().filter(|line| line.starts_with("FAILED")).collect();
    assert_eq!(failed.len(), 1, "{table}");
    assert_mentions(failed[0], &["privileges", "CAP_BPF"]);
    assert_mentions(&table, &["-> run it with sudo", "untried", "cannot trace"]);
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = r#"source <("$0" completions bash)
        COMP_WORDS=(peeka "$@") COMP_CWORD=$#
        _peeka peeka "${!#}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}""#;
    let complete = |words: &[&str]| {
        run(Command::new("bash").args(["-c", script]).arg(peeka_path()).args(words)).text()
    };
    assert_eq!(complete(&["sched", "time"]), "timehist\n");
    assert_eq!(complete(&["sched", "lat", "--per"]), "--per-thread\n");
}
