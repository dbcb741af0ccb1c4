//! The recording as a file: where it goes, and what is left of it after an accident.

use std::os::unix::fs::MetadataExt;
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::time::{ClockId, clock_gettime};

use super::story::{perf_script, story};
use super::*;

#[test]
fn it_is_private_and_keeps_its_predecessor() {
    let directory = scratch();
    let (data, old) =
        (directory.path().join("peeka.data"), directory.path().join("peeka.data.old"));
    let record = |text: &str| {
        let text = Sample::of(text);
        run(text.read_by("sched record").command().current_dir(&directory))
    };
    record(&perf_script(&story(10))).success();
    let first = fs::read(&data).unwrap();
    assert_eq!(data.metadata().unwrap().mode() & 0o777, 0o600);
    record(&perf_script(&story(20))).success();
    let second = fs::read(&data).unwrap();
    assert_eq!(fs::read(&old).unwrap(), first);

    // A recording that cannot begin displaces nothing.
    record("no trace").error(1);
    assert_eq!([fs::read(&old).unwrap(), fs::read(&data).unwrap()], [first, second]);
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 2);
}

#[test]
fn it_goes_through_a_pipe() {
    let text = Sample::of(perf_script(&story(50)));
    let recording = text.read_by("sched record -o -").run().success().stdout_bytes;
    let report = peeka("sched lat --per-thread --json -i -").run_with_stdin(recording).json();
    assert_eq!(report["capture"]["source"], "recording");
    assert_eq!(report["tasks"], text.lat()["tasks"]);
}

#[test]
fn a_truncated_copy_reads_up_to_its_last_whole_chunk() {
    let file = Sample::of(perf_script(&story(60_000))).converted().bytes();
    let chunks: Vec<_> = memchr::memmem::find_iter(&file, b"\xfaCHK").collect();
    assert!(chunks.len() >= 5, "a header, three chunks of events and a summary: {chunks:?}");
    let whole = Sample::of(&file).read_by("sched timehist").text();

    let mut earlier = 0;
    for start in &chunks[2..] {
        let [on_edge, within] = [0, 70].map(|past| {
            let outcome = Sample::of(&file[..start + past]).read_by("sched timehist").run();
            assert!(outcome.stderr.contains("cut short"), "{}", outcome.stderr);
            outcome.text()
        });
        assert!(on_edge == within && whole.starts_with(&within) && within.len() > earlier);
        earlier = within.len();
    }
    assert_eq!(earlier, whole.len());
}

#[test]
fn sigkill_costs_at_most_the_last_second() {
    let _live = live();
    let (workload, file) = (planted("sleeper", 10.0), Sample::unwritten());
    let recorder = peeka("sched record -o").arg(&file.path).pid(workload.pid()).start();
    sleep(Duration::from_millis(1_450));
    let killed_at = Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC).unwrap());
    recorder.signal(Signal::SIGKILL);
    recorder.wait();

    let report = file.lat();
    assert!(notices(&report).contains("cut short"), "{report}");
    let end = Duration::from_nanos(report["capture"]["end_ns"].as_u64().unwrap());
    assert_between("seconds lost", (killed_at - end).as_secs_f64(), 0, 1);
    let sleeper = task(&report, workload.stop().truth().thread("pl-sleeper").tid);
    assert_between("sleeps", &sleeper["voluntary"], 30, 150);
}

#[test]
fn a_full_disk_leaves_a_recording_that_reads() {
    let _live = live();
    require_tool("unshare");
    let (text, file) = (Sample::of(perf_script(&story(60_000))), Sample::unwritten());
    let room = text.converted().bytes().len() * 2 / 3;
    let script = format!(
        r#"mkdir disk && mount -t tmpfs -o size={room} disk disk || exit 9
        "$@"; status=$?; cp disk/full sample; exit $status"#
    );
    let recorder = text.read_by("sched record -o disk/full");
    let mut recorder = recorder.under(["unshare", "-m", "sh", "-c", &script, "sh"]).command();
    let message = run(recorder.current_dir(file.path.parent().unwrap())).error(1);
    assert!(message.contains("No space left") && message.contains("still reads"), "{message}");

    let kept = file.read_by("sched timehist").run();
    assert!(kept.stderr.contains("the disk filled"), "{}", kept.stderr);
    assert!(kept.stdout.lines().count() > 10_000);
    assert!(text.read_by("sched timehist").text().starts_with(&kept.stdout));
}

/// The file is `planted convoy 0.2` under `sched record -g`. It is never to be made again.
#[test]
fn a_recording_of_version_1_still_reads() {
    let file = Sample::of(include_bytes!("../../fixtures/v1.peeka"));
    let header = &file.read_by("sched script --header").json_lines()[0];
    assert_eq!([&header["host"], &header["clock"]], ["test", "monotonic"]);

    let report = file.lat();
    assert_eq!(notices(&report), "[]");
    assert_eq!(report["capture"]["end_ns"], 3_934_375_782_010u64);
    assert_eq!(tasks(&report).len(), 12);
    let holder = task(&report, 29);
    let figures = ["pid", "voluntary", "involuntary", "run_ns", "wait_ns"].map(|key| &holder[key]);
    assert_eq!(figures, [6, 21, 1, 518_533, 221_621_299]);
    assert_eq!(holder["delay"]["total_ns"], 755_395);

    let lock = &file.read_by("locks").json()["locks"][0];
    assert_eq!([&lock["name"], &lock["holders"][0]["comm"]], ["g_account_lock", "pl-holder"]);
    assert!(lock["holders"][0]["stack"].to_string().contains("slow_flush_under_lock"), "{lock}");
    // By the victims' own clocks.
    assert_close("the wait", &lock["wait_ns"], 599_458_429, 0.01);
}
