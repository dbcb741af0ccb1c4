//! A reader that stalls, a disk that fills, and SIGKILL.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use libbpf_rs::query::{LinkInfoIter, MapInfoIter, ProgInfoIter};
use nix::sys::signal::Signal;
use serde_json::Value;

use super::{allocated_mib, count, last_record};
use crate::support::*;

#[test]
#[ignore = "for make stress"]
fn rows_and_losses_add_up_behind_a_reader_that_stalls() {
    let _live = live();
    let mut ring = ring(2);
    let before = Snapshot::at_rest(ring.pid());
    let mut command = peeka("sched timehist --json --verbose").pid(ring.pid()).command();
    let mut tracer = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut messages = BufReader::new(tracer.stderr.take().unwrap()).lines();
    assert!(messages.any(|line| line.unwrap().starts_with("peeka: tracing")));

    pass_token(&mut ring, 1_000_000);
    let kernel = Snapshot::at_rest(ring.pid()).since(&before).switches();
    assert_between("MiB allocated", allocated_mib(tracer.id()), 0, 48);
    // The stream ends with its target, whose three threads then exit.
    ring.wait();
    let output = String::from_utf8(tracer.wait_with_output().unwrap().stdout).unwrap();

    let capture: Value = serde_json::from_str(output.lines().last().unwrap()).unwrap();
    let (rows, lost) =
        (output.matches(r#""slice""#).count() as u64, count(&capture, "lost_events"));
    assert!(lost > 0, "nothing was lost of {rows} rows");
    let least = kernel - count(&capture, "unknown_slices");
    assert_between("rows and losses", rows + lost, least, kernel + 3 * 4);
}

#[test]
#[ignore = "for make stress"]
fn samples_and_losses_add_up_to_the_cpu_time_when_their_ring_overflows() {
    let _live = live();
    let mut busy = planted_held("cpusplit", 10.0);
    let tracer = peeka("top --json -i 250us").pid(busy.pid()).start();
    tracer.signal(Signal::SIGSTOP);
    busy.release();
    let run_ns: u64 = busy.wait().truth().threads.iter().map(|thread| thread.run_ns).sum();
    tracer.signal(Signal::SIGCONT);

    let snapshot = last_record(tracer.wait());
    let lost = count(&snapshot["capture"], "lost_events");
    assert!(lost > 0, "nothing was lost: {}", snapshot["capture"]);
    let taken = count(&snapshot, "total_samples") + lost;
    assert_close("samples and losses", taken, run_ns / 250_000, 0.05);
}

#[test]
#[ignore = "for make stress"]
fn a_full_disk_is_named_and_the_recording_reads_up_to_there() {
    let _live = live();
    let directory = scratch();
    // The small disk exists only in this shell's mount namespace.
    let script = r#"mkdir small && mount -t tmpfs -o size=256k none small || exit 9
        "$@" -o small/out; status=$?; cp small/out out; rmdir small 2>&-; exit $status"#;
    let fill = |command: &str, name: &str| {
        let (mut ring, here) = (ring(2), directory.path().join(name));
        fs::create_dir(&here).unwrap();
        ring.send("100000000\n");
        let small =
            peeka(command).pid(ring.pid()).under(["unshare", "-m", "sh", "-c", script, "sh"]);
        assert_mentions(&run(small.command().current_dir(&here)).error(1), &["out", "No space"]);
        here.join("out")
    };
    fill("sched timehist", "rows");
    let report = peeka("sched lat -i").arg(fill("sched record", "recording")).json();
    assert_between("switches", &task_named(&report, "ring")["switches"], 1_000, u64::MAX);
    assert_ne!(report["capture"]["notices"], Value::Array(Vec::new()), "the cut is not stated");
}

/// The kind and id of each BPF object that a process holds.
fn held_objects(pid: u32) -> Vec<(String, u32)> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap().flatten();
    let text: String = descriptors.flat_map(|entry| fs::read_to_string(entry.path())).collect();
    let ids = text.lines().filter_map(|line| {
        let (kind, id) = line.split_once("_id:")?;
        ["map", "prog", "link"].contains(&kind).then(|| (kind.into(), id.trim().parse().unwrap()))
    });
    ids.collect()
}

fn exists((kind, id): &(String, u32)) -> bool {
    match kind.as_str() {
        "map" => MapInfoIter::default().any(|map| map.id == *id),
        "prog" => ProgInfoIter::default().any(|program| program.id == *id),
        _ => LinkInfoIter::default().any(|link| link.id == *id),
    }
}

#[test]
#[ignore = "for make stress"]
fn nothing_stays_in_the_kernel_after_sigkill_at_any_point() {
    let _live = live();
    let (directory, mut workload) = (scratch(), planted("convoy", 120.0));
    let mut objects = Vec::new();
    for step in 0..20 {
        let command = ["sched lat -d 0.2", "sched record -g"][step % 2];
        let mut command: Command = peeka(command).pid(workload.pid()).command();
        let tracer = Process::spawn(command.current_dir(&directory));
        sleep(Duration::from_millis(20 * step as u64));
        tracer.signal(Signal::SIGSTOP);
        let held = held_objects(tracer.pid());
        tracer.signal(Signal::SIGKILL);
        tracer.wait();
        objects.extend(held);
    }
    assert!(objects.iter().any(|object| object.0 == "link"), "no run got as far as tracing");

    // The kernel frees them after a grace period.
    let deadline = Instant::now() + Duration::from_secs(20);
    while !objects.is_empty() {
        assert!(Instant::now() < deadline, "these outlive peeka: {objects:?}");
        sleep(Duration::from_millis(100));
        objects.retain(exists);
    }
    assert!(!workload.has_ended());
    assert_between(
        "the holder's locks",
        workload.stop().truth().thread("pl-holder").hold.n,
        10,
        1e6,
    );
}
