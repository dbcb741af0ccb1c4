//! Python frames stand among the native ones in the right order, whatever the version or build.

use std::fs;
use std::process::Command;

use crate::stacks::{MS, Report, Row};
use crate::support::*;

/// Python sleeps until a deadline, so what it runs on the way comes off its 50 ms.
const SLEEP: u64 = 45 * MS;

/// Runs a scenario of frames.py on all the interpreters at once, so that none is the only one.
fn offcpu(flags: &str, pythons: &[Python], scenario: &str) -> Report {
    let script =
        r#"s=$1 n=$2; shift 2; while [ $# != 0 ]; do "$1" "$s" "$n" "$2" & shift 2; done; wait"#;
    let each =
        pythons.iter().flat_map(|python| [python.program.clone(), python.name.clone().into()]);
    let offcpu = peeka(&format!("offcpu {flags} -- sh -c")).args([script, "sh"]).env("SETTLE", "1");
    Report::of(offcpu.arg(workload_source("frames.py")).arg(scenario).args(each))
}

/// Whether these frames come in this order, with any others between them.
fn has_in_order(row: &Row, calls: &[&str]) -> bool {
    let mut frames = row.stack.iter();
    calls.iter().all(|call| frames.any(|frame| frame == call))
}

#[track_caller]
fn assert_callback_is_in_order(report: &Report, python: &Python) {
    // 3.10 has no qualified names.
    let calls = match report.stacks.iter().any(|row| row.has("Shelf.c")) {
        true => "Shelf.c < Shelf.__init__ < a.<locals>.b",
        false if ["3.10", "system"].iter().any(|name| python.name.starts_with(name)) => {
            "c < __init__ < b"
        }
        false => panic!("{} has no Shelf.c:\n{}", python.name, report.listing(|_| true)),
    };
    report.assert_waits(calls, SLEEP);
    for row in report.rows(calls) {
        let order = [calls.rsplit(' ').next().unwrap(), "qsort_r", "ffi_call", "a"];
        assert!(has_in_order(row, &order), "{row:?}");
        assert!(!row.has("_PyEval_EvalFrameDefault"), "{row:?}");
    }
}

fn assert_awkward_frames(pythons: &[Python]) {
    let all = offcpu("", pythons, "awkward");
    assert_eq!(all.notices(), "[]");
    for python in pythons {
        let report = all.of_threads(&python.name);
        assert_callback_is_in_order(&report, python);
        report.assert_waits("a < awkward < <module>", SLEEP);
        report.assert_waits("größe < 待つ", SLEEP);
        report.assert_waits(&format!("{}awkward", "recurse < ".repeat(201)), SLEEP);
        // Each of these processes is gone before peeka hears of it.
        report.assert_waits("worker < awkward < <module>", 10 * 4 * MS);
    }
}

#[test]
fn every_version() {
    let _live = live();
    assert_awkward_frames(&Python::all());
}

#[test]
fn shared_and_stripped_in_a_virtual_environment() {
    let _live = live();
    let directory = scratch();
    let in_environment = |python: Python| {
        let home = python.program.parent().unwrap().with_file_name("");
        let library = format!("libpython{}.so.1.0", python.name);
        let original = home.join("lib").join(&library);
        let environment = directory.path().join(&python.name);
        let program = environment.join("bin/python3");
        if original.exists() {
            fs::create_dir_all(program.parent().unwrap()).unwrap();
            fs::write(environment.join("pyvenv.cfg"), format!("home = {}bin", home.display()))
                .unwrap();
            run(Command::new("strip").arg(original).arg("-o").arg(environment.join(&library)))
                .success();
            let mut link = Command::new("gcc");
            link.arg(workload_source("embed.c")).arg(environment.join(&library));
            run(link.args(["-Wl,-rpath,$ORIGIN/..", "-o"]).arg(&program)).success();
        } else {
            run(Command::new(&python.program)
                .args(["-m", "venv", "--without-pip"])
                .arg(&environment))
            .success();
        }
        Python { program, ..python }
    };
    assert_awkward_frames(&Python::all().into_iter().map(in_environment).collect::<Vec<_>>());
}

#[test]
fn in_a_container() {
    let _live = live();
    let directory = scratch();
    let script = r#"mount -t tmpfs none "$1"; cp /usr/bin/python3 "$1"; exec "$1/python3" "$2" awkward inside"#;
    let offcpu = peeka("offcpu -- unshare --mount --pid --fork sh -ec").args([script, "sh"]);
    let report = Report::of(
        offcpu.env("SETTLE", "1").arg(directory.path()).arg(workload_source("frames.py")),
    );
    assert_callback_is_in_order(&report, &Python::system());
}

#[test]
fn threads_that_never_wake() {
    let _live = live();
    let pythons = Python::all();
    let start =
        |python: &Python| start_workload(&mut python.running("frames.py", "hang", &python.name));
    let workloads: Vec<_> = pythons.iter().map(start).collect();
    workloads.iter().for_each(|workload| _ = Snapshot::at_rest(workload.pid()));
    let all = Report::of(workloads.iter().fold(peeka("offcpu -d 0.1"), |p, w| p.pid(w.pid())));
    all.assert_whole();
    for (python, workload) in pythons.iter().zip(&workloads) {
        let report = all.of_process(workload.pid());
        assert_callback_is_in_order(&report, python);
        assert_eq!(report.rows("a").len(), 100);
    }
}

#[test]
fn on_musl() {
    let _live = live();
    let python = Python::on_musl();
    let workload = start_workload(&mut python.running("planted.py", "lock", 30));
    let report = Report::of(peeka("offcpu -d 0.5").pid(workload.pid()));
    report.assert_whole();
    assert_eq!(report.notices(), "[]");
    report.assert_waits("slow_flush_under_lock < commit_batch", 200 * MS);
    report.assert_waits("read_balance", 200 * MS);
}

#[test]
fn native_shows_the_interpreter_too() {
    let _live = live();
    let report = offcpu("--native", &[Python::system()], "awkward");
    report.assert_waits("größe < _PyEval_EvalFrameDefault", SLEEP);
}

#[test]
fn a_stack_past_the_limit_keeps_its_leaf_and_is_not_called_whole() {
    let _live = live();
    let pythons = Python::all();
    let all = offcpu("-U --min-block 45ms", &pythons, "deep");
    for python in &pythons {
        let report = all.of_threads(&python.name);
        for row in report.rows("bottomless < bottomless") {
            let is_cut = row.stack.last().unwrap() == "bottomless" && !row.whole;
            assert!(is_cut && row.stack.len() > 512, "{row:?}");
        }
    }
}

#[test]
fn an_unknown_build_gives_native_frames_and_one_notice() {
    let _live = live();
    let directory = scratch();
    // Before 3.10 the section had no name of its own.
    let program = directory.path().join("python3");
    let mut bytes = fs::read(Python::system().program).unwrap();
    let name = memchr::memmem::rfind(&bytes, b".PyRuntime\0").unwrap();
    bytes[name + 1] = b'X';
    fs::copy(Python::system().program, &program).unwrap();
    fs::write(&program, bytes).unwrap();

    let report = offcpu("", &[Python { name: "unknown".into(), program }], "awkward");
    report.assert_waits("_PyEval_EvalFrameDefault", 3 * SLEEP);
    assert!(!report.stacks.iter().any(|row| row.has("awkward")));
    let [notice] = report.other_notices()[..] else { panic!("{}", report.notices()) };
    assert!(notice.contains("python3 have native frames only"), "{notice}");
}

#[test]
fn a_recording_keeps_both_kinds_of_frame() {
    let _live = live();
    let directory = scratch();
    let recording = directory.path().join("python.data");
    let workload = start_workload(&mut Python::system().running("frames.py", "hang", "hang"));
    Snapshot::at_rest(workload.pid());
    peeka("sched record -g -d 0.1 -o").arg(&recording).pid(workload.pid()).text();
    assert_callback_is_in_order(&Report::of(peeka("offcpu -i").arg(&recording)), &Python::system());
    Report::of(peeka("offcpu --native -i").arg(&recording)).rows("_PyEval_EvalFrameDefault");
}

#[test]
fn a_subinterpreter_shows_its_own_functions() {
    let _live = live();
    let mut pythons = Python::all();
    pythons.retain(|python| python.name.as_str() >= "3.14" && python.name != "system");
    let all = offcpu("", &pythons, "nested");
    for python in &pythons {
        all.of_threads(&python.name).assert_waits("inner < <module>", SLEEP);
        all.of_threads(&python.name).assert_waits("Shelf.__init__ < nested", 2 * SLEEP);
    }
}

#[test]
fn the_table_of_layouts_is_what_the_headers_give() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let table = fs::read_to_string(root.join("src/runtimes/python/layouts.rs")).unwrap();
    for python in &Python::all()[1..] {
        let made =
            run(Command::new(root.join("scripts/python-layouts.py")).arg(&python.program)).text();
        let (_, arm) = made.split_once("match minor {").unwrap();
        assert!(table.contains(arm.split_once("        _ =>").unwrap().0), "{made}");
    }
}
