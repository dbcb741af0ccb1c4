//! What the flags of `sched lat`, `timehist` and `hist` ask of the kernel.

use serde_json::Value;

use crate::support::*;

fn sum(rows: &[Value], pointer: &str) -> u64 {
    rows.iter().map(|row| row.pointer(pointer).unwrap().as_u64().unwrap()).sum()
}

#[test]
fn histograms_hold_every_slice_however_they_are_split() {
    let _live = live();
    let mut naps = pattern("naps");
    let splits = ["--of delay --by cpu", "--of run --by thread", "--of wait"];
    let start = |split| peeka(&format!("sched hist --json -d 100 {split}")).pid(naps.pid()).start();
    let tracers = splits.map(start);
    let kernel = play(&mut naps);
    let (switches, threads) = (kernel.switches(), kernel.0.len());

    let reports = tracers.map(|tracer| tracer.stop().json());
    for (report, rows) in reports.iter().zip([threads - 1, threads, 1]) {
        let histograms = report["histograms"].as_array().unwrap();
        assert_eq!(histograms.len(), rows, "{report}");
        // A thread's first wait is unknown.
        let least = switches - threads as u64 - unknown_slices(report, switches);
        assert_between("times", sum(histograms, "/count"), least, switches);
        for histogram in histograms {
            assert_eq!(histogram["count"], sum(histogram["buckets"].as_array().unwrap(), "/count"));
        }
    }
    assert_between("a nap of 100 µs", &reports[2]["histograms"][0]["p50_ns"], 95_000, 5_000_000);
}

#[test]
fn a_threshold_passes_only_the_long_waits() {
    let _live = live();
    let mut bursts = pattern("bursts");
    let tracer = peeka("sched timehist --json --min-wait 400ms").pid(bursts.pid()).start();
    play(&mut bursts);
    let mut rows = tracer.stop().json_lines();
    let unknown = rows.pop().unwrap()["unknown_slices"].as_u64().unwrap();

    assert!(rows.iter().all(|row| row["wait_ns"].as_u64() >= Some(400_000_000)), "{rows:?}");
    // Two threads sit out two pauses, and the main thread waits for both.
    let pauses = rows.iter().filter(|row| row["tid"] != bursts.pid()).count();
    assert_between("long waits", pauses, 4_u64.saturating_sub(unknown), 4);
}

#[test]
fn intervals_add_up_to_the_whole() {
    let _live = live();
    let mut naps = pattern("naps");
    let tracer = peeka("sched lat --json --interval 30ms").pid(naps.pid()).start();
    let switches = play(&mut naps).switches();
    let reports = tracer.stop().json_lines();

    assert!(reports.len() > 1);
    for pair in reports.windows(2) {
        assert_eq!(pair[0]["capture"]["end_ns"], pair[1]["capture"]["start_ns"]);
    }
    let counted: u64 = reports.iter().map(|report| sum(tasks(report), "/switches")).sum();
    let least = switches - sum(&reports, "/capture/unknown_slices");
    assert_between("switches", counted, least, switches);
}

#[test]
fn threads_still_waiting_for_a_cpu_are_shown() {
    let _live = live();
    // Three hogs share one CPU, so two are waiting whenever the capture ends.
    let workload = planted("noisy", 60.0);
    let table = peeka("sched lat -d 0.2").pid(workload.pid()).text();
    let line = table.lines().find(|line| line.starts_with("Still waiting for a CPU"));
    assert!(line.is_some_and(|line| line.matches("pl-hog").count() >= 2), "{table}");
}
