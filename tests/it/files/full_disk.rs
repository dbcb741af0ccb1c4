//! A full disk costs no earlier file, and does not end the flight recorder.

use nix::sys::signal::Signal;

use super::story::{perf_script, story};
use super::*;

#[test]
fn the_old_file_stays() {
    let _live = live();
    require_tool("unshare");
    let (disk, input) = (SmallDisk::new(), Sample::of(perf_script(&story(5_000))));
    fs::write(disk.at("kept"), "old").unwrap();
    let assert_fails = |command: &str| {
        let error = input.read_by(command).arg("-o").arg(disk.at("kept")).run().error(1);
        assert_mentions(&error, &["kept", "No space"]);
        assert_eq!(fs::read(disk.at("kept")).unwrap(), b"old", "{command}");
    };
    assert_fails("sched timehist");
    disk.fill();
    ["sched lat", "export", "sched record"].into_iter().for_each(assert_fails);
    assert_eq!(disk.names(), ["filler", "kept"]);
}

#[test]
fn the_old_file_returns_when_a_live_stream_fails() {
    let _live = live();
    require_tool("unshare");
    let (disk, workload) = (SmallDisk::new(), planted("sleeper", 30.0));
    fs::write(disk.at("kept"), "old").unwrap();
    let mut tracer = peeka("sched timehist -o").arg(disk.at("kept")).pid(workload.pid()).start();
    let has_rows = |name| fs::read_to_string(disk.at(name)).is_ok_and(|text| text.contains("pl-"));
    tracer.wait_until("a row", |_| has_rows("kept"));
    disk.fill();

    assert_mentions(&tracer.wait().exits_with(1).stderr, &["No space", "kept.partial.1"]);
    assert_eq!(fs::read(disk.at("kept")).unwrap(), b"old");
    assert!(has_rows("kept.partial.1"));
    assert_eq!(disk.names(), ["filler", "kept", "kept.partial.1"]);
}

#[test]
fn the_flight_recorder_goes_on() {
    let _live = live();
    require_tool("unshare");
    let (disk, workload) = (SmallDisk::new(), planted("sleeper", 30.0));
    let recorder = peeka("sched record --last 1s --max-files 1 -o").arg(disk.at("past"));
    let mut recorder = recorder.pid(workload.pid()).start();
    disk.fill();
    recorder.signal(Signal::SIGUSR1);
    recorder.wait_for_line("peeka: cannot save");
    assert_eq!(disk.names(), ["filler"]);

    disk.grow();
    recorder.signal(Signal::SIGUSR1);
    assert_mentions(&recorder.wait().success().stderr, &["No space", "1 file could not be saved"]);
    assert_eq!(disk.names(), ["filler", "past.1"]);
    let report = peeka("sched lat -i").arg(disk.at("past.1")).json();
    assert!(notices(&report).contains("SIGUSR1"), "{report}");
}
