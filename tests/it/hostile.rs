//! Targets that lie. Damaged ELF files are in stacks/files.rs.

use std::process::Command;

use crate::support::*;

#[test]
fn a_cycle_of_python_frames_is_cut_and_not_called_whole() {
    let _live = live();
    let mut python = Command::new(Python::system().program);
    let target = start_workload(python.arg(workload_source("hostile.py")));
    let report = peeka("offcpu -d 0.3").pid(target.pid()).json();

    assert_between("time asleep", &report["sleep_ns"], 200e6, 3e9);
    for row in report["stacks"].as_array().unwrap() {
        assert_eq!(row["whole"], false, "{row}");
        assert_between("frames", row["stack"].as_array().unwrap().len(), 1, 1_000);
    }
}

#[test]
fn an_odd_name_stays_text_in_every_report_of_a_recording() {
    let _live = live();
    let rename = r#"printf 'x\033[2J\377\n;"<' > /proc/$$/comm; sleep 0.05; true"#;
    // The recording is of this PID namespace, which holds nothing else.
    let record = peeka("sched record -g -o - -- sh -c").arg(rename);
    let recorded = record.under(["unshare", "--pid", "--fork", "--mount-proc"]).run().success();

    let reports = ["sched lat", "sched timehist -wn", "sched script", "sched map", "offcpu", "why"];
    for report in reports.into_iter().chain(["offcpu --format folded", "offcpu --format svg"]) {
        let text = peeka(report).args(["-i", "-"]).run_with_stdin(&recorded.stdout_bytes).text();
        assert!(text.chars().all(|c| c == '\n' || !c.is_control()), "{report}: {text:?}");
        assert!(text.contains("[2J"), "{report}: {text}");
    }
}
