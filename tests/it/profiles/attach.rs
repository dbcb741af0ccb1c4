//! `peeka attach` and `peeka detach`. Each test keeps the state in a directory of its own.

use std::fs;

use serde_json::Value;

use super::function;
use crate::support::*;

#[test]
fn top_shows_the_attached_process_until_it_is_forgotten() {
    let _live = live();
    let (state, workload) = (scratch(), planted("cpusplit", 30.0));
    let peeka = |words: &str| peeka(words).env("TMPDIR", state.path());
    peeka(&format!("attach {}", workload.pid())).run().success();

    let top = peeka("top -d 0.3").run();
    let notice = format!("showing the attached process {} (pl-main)", workload.pid());
    assert!(top.stderr.contains(&notice), "{}", top.stderr);
    assert!(function(&top.json(), "split_A")["total_count"].as_u64() > Some(0));
    assert_eq!(peeka("top -- true").run().success().stderr, "", "a named target wins");

    assert_eq!(peeka("detach").text(), "Detached.\n");
    assert_eq!(peeka("detach").text(), "Nothing was attached.\n");
}

#[test]
fn another_process_with_the_same_pid_is_not_the_attached_one() {
    let (state, workload) = (scratch(), planted_held("sleeper", 0.1));
    let peeka = |words: &str| peeka(words).env("TMPDIR", state.path());
    peeka(&format!("attach {}", workload.pid())).run().success();
    let file = fs::read_dir(state.path()).unwrap().next().unwrap().unwrap().path();
    let mut saved: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    saved["start_ticks"] = (saved["start_ticks"].as_u64().unwrap() - 1).into();
    fs::write(&file, saved.to_string()).unwrap();

    let error = peeka("top -d 0.1").run().error(1);
    assert!(error.contains("has exited") && error.contains("peeka detach"), "{error}");
}
