//! Where Python runs.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::*;

const BUSY: [&str; 3] = ["parse", "render", "store"];

fn function<'a>(snapshot: &'a Value, name: &str) -> &'a Value {
    let functions = snapshot["functions"].as_array().unwrap();
    functions
        .iter()
        .find(|row| row["name"] == name)
        .unwrap_or_else(|| panic!("no {name}: {snapshot}"))
}

#[test]
fn sleepers_do_not_look_busy_and_the_interpreter_has_no_time_of_its_own() {
    let _live = live();
    let script = workload_source("frames.py");
    let line = fs::read_to_string(&script).unwrap().lines().position(|l| l == "def parse():");
    for python in Python::all() {
        let workload = start_workload(&mut python.running("frames.py", "spin", "spin"));
        let snapshot = peeka("top -i 1ms -d 0.3").pid(workload.pid()).json_lines().pop().unwrap();
        let parse = function(&snapshot, "parse");
        assert_eq!(parse["filename"], script.to_str().unwrap());
        assert_eq!(parse["line"], line.unwrap() + 1);
        let what = |figure| format!("{figure} on {} in {snapshot}", python.name);
        assert_between(&what("the spinner"), &function(&snapshot, "spin")["total_pct"], 95, 100);
        assert_close(&what("own time"), &parse["own_pct"], &parse["total_pct"], 0.1);
    }
}

#[test]
fn agrees_with_py_spy() {
    let _live = live();
    let directory = scratch();
    let workload = start_workload(&mut Python::system().running("frames.py", "spin", "spin"));
    let top = peeka("top --json -i 1ms").pid(workload.pid()).start();
    let mut record = Command::new(py_spy());
    record.args(
        "record --nonblocking --gil --function -r 1000 -d 4 -f raw -o folded --pid".split(' '),
    );
    run(record.arg(workload.pid().to_string()).current_dir(&directory)).success();
    let snapshot = top.stop().json_lines().pop().unwrap();

    let folded = fs::read_to_string(directory.path().join("folded")).unwrap();
    let samples_in = |name: &str| -> f64 {
        let lines = folded.lines().filter(|line| line.contains(&format!("{name} (")));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    };
    for name in BUSY {
        let theirs = 100.0 * samples_in(name) / samples_in("");
        assert_within(name, &function(&snapshot, name)["total_pct"], theirs, 3);
    }
}
