use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

use super::{PROGRAM, has_frame, is_goroutine, start};
use crate::support::{assert_close, assert_mentions, live, peeka, scratch};

fn rows<'a>(report: &'a Value, function: &str) -> Vec<&'a Value> {
    let all = report["stacks"].as_array().unwrap().iter();
    all.filter(|row| is_goroutine(row) && has_frame(row, function)).collect()
}

fn time_under(report: &Value, function: &str, key: &str) -> u64 {
    rows(report, function).iter().map(|row| row[key].as_u64().unwrap()).sum()
}

fn window(report: &Value) -> u64 {
    report["capture"]["end_ns"].as_u64().unwrap() - report["capture"]["start_ns"].as_u64().unwrap()
}

#[test]
fn waits_agree_with_the_block_profile() {
    let _live = live();
    let directory = scratch();
    let file = directory.path().join("offcpu.json");
    let command = peeka("offcpu -o").arg(&file).arg("--").arg(&*PROGRAM).args(["convoy", "5"]);
    let profile: Value = serde_json::from_str(&command.text()).unwrap();
    let report: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    for function in ["main.balance", "main.enqueue"] {
        assert_close(function, time_under(&report, function, "total_ns"), &profile[function], 0.15);
    }
    let row = rows(&report, "main.flush")[0];
    assert!(row["goroutine"].is_u64() && row["estimated"] == true && row["whole"] == true, "{row}");
    assert!(row["comm"] == "main.loop" && row["waits"].is_null(), "{row}");
}

#[test]
fn a_crowd_is_estimated_from_a_subset() {
    let _live = live();
    let workload = start("convoy 20 100000");
    let report = peeka("offcpu -d 1.5").pid(workload.pid()).json();
    let idle = time_under(&report, "main.awaitJob", "total_ns");
    assert_close("the idle time", idle, 100_000 * window(&report), 0.15);
}

#[test]
fn goroutines_that_wait_for_a_p_are_runnable() {
    let _live = live();
    let workload = start("crowded 20");
    let report = peeka("offcpu -d 1").pid(workload.pid()).json();
    // One of the four runs at a time.
    let runnable = time_under(&report, "main.compute", "runnable_ns");
    assert_close("the runnable time", runnable, 3 * window(&report), 0.15);
    assert!(rows(&report, "main.compute").iter().all(|row| row["whole"] == true), "{report}");
}

#[test]
fn a_recording_has_them_and_text_says_that_they_are_sampled() {
    let _live = live();
    let workload = start("zoo 20");
    let directory = scratch();
    let file = directory.path().join("zoo.peeka");
    let recorder = peeka("sched record -g -o").arg(&file).pid(workload.pid()).start();
    sleep(Duration::from_millis(500));
    recorder.stop().success();

    let text = peeka("offcpu --top 100 -i").arg(&file).text();
    assert_mentions(&text, &["goroutines waited about", "main.awaitGroup [goroutine ", "sampled"]);
    let long_ones = peeka("offcpu --min-block 1ms -i").arg(&file).json();
    assert!(rows(&long_ones, "main.awaitGroup").is_empty());
    assert_mentions(&long_ones["capture"]["notices"].to_string(), &["goroutines are left out"]);
}
