//! The flight recorder: `sched record --last`.

use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::*;

fn fly(options: &str, base: &Sample, workload: &Process) -> Process {
    let recorder = peeka("sched record --last 1s").args(options.split_whitespace());
    recorder.arg("-o").arg(&base.path).pid(workload.pid()).start()
}

/// The files beside `base`, by name.
fn saved(base: &Sample) -> Vec<(String, Sample)> {
    let entries = fs::read_dir(base.path.parent().unwrap()).unwrap().map(Result::unwrap);
    let mut files: Vec<(String, _)> = entries
        .map(|e| (e.file_name().into_string().unwrap(), Sample::of(fs::read(e.path()).unwrap())))
        .collect();
    files.sort_by(|a, b| a.0.cmp(&b.0));
    files
}

#[test]
fn spikes_are_saved_up_to_the_cap() {
    let _live = live();
    let (workload, base) = (planted("noisy", 30.0), Sample::unwritten());
    let outcome = fly("--trigger-delay 8ms --max-files 2", &base, &workload).wait().success();
    assert!(outcome.stderr.contains("--max-files"), "{}", outcome.stderr);
    workload.stop().truth();

    let files = saved(&base);
    assert_eq!(files.iter().map(|file| &file.0).collect::<Vec<_>>(), ["sample.1", "sample.2"]);
    for (_, file) in &files {
        let report = file.lat();
        let notice = notices(&report);
        let is_named = |slice: &Value| {
            let Some(8_000_000..) = slice["delay_ns"].as_u64() else { return false };
            let ran_from = slice["time_ns"].as_u64().unwrap() - slice["run_ns"].as_u64().unwrap();
            let time = format!("{}.{:06}", ran_from / 1_000_000_000, ran_from / 1_000 % 1_000_000);
            notice.contains(&format!(":{} that ended at {time}", slice["tid"]))
        };
        assert!(file.slices().iter().any(is_named), "{notice}");
    }
}

#[test]
fn why_explains_the_spike_by_threads_outside_the_target() {
    let _live = live();
    let (workload, base) = (planted("noisy", 30.0), Sample::unwritten());
    let tasks = procfs::process::Process::new(workload.pid().cast_signed()).unwrap().tasks();
    let mut stats = tasks.unwrap().map(|task| task.unwrap().stat().unwrap());
    let victim = stats.find(|stat| stat.comm == "pl-periodic").unwrap().pid.to_string();
    let recorder = peeka("sched record --last 1s --trigger-delay 5ms --max-files 1 --tid");
    let stderr = recorder.args([&victim, "-o"]).arg(&base.path).run().success().stderr;
    workload.stop().truth();

    let report = saved(&base)[0].1.read_by("why").json();
    let finding = &report["findings"][0];
    assert_eq!([&finding["kind"], &finding["victims"][0]["comm"]], ["cpu", "pl-periodic"]);
    assert!(finding["culprits"].to_string().contains("pl-hog"), "{report}");

    let hint = stderr.lines().find_map(|line| line.split_once("explain it: peeka ")).unwrap().1;
    let explanation = peeka(hint).text();
    assert!(explanation.contains("pl-periodic") && explanation.contains("pl-hog"), "{explanation}");
}

#[test]
fn sigusr1_saves_the_recent_past_and_no_more() {
    let _live = live();
    let (workload, base) = (planted("sleeper", 30.0), Sample::unwritten());
    let mut recorder = fly("--trigger-delay 1m", &base, &workload);
    sleep(Duration::from_millis(1_800));
    assert!(saved(&base).is_empty());
    recorder.signal(Signal::SIGUSR1);
    recorder.wait_for_line("peeka: saved");
    recorder.stop().success();
    let truth = workload.stop().truth();

    let [(_, file)] = &saved(&base)[..] else { panic!("there must be one file") };
    let report = file.lat();
    assert!(notices(&report).contains("SIGUSR1"), "{report}");
    let [start, end] = ["start_ns", "end_ns"].map(|key| report["capture"][key].as_u64().unwrap());
    assert_between("the window", end - start, 1e9, 1.35e9);
    let sleeps = &task(&report, truth.thread("pl-sleeper").tid)["voluntary"];
    assert_between("sleeps", sleeps, 60, 135);
    // It has had no event since before the window.
    assert_eq!(task(&report, truth.pid)["wait_ns"], end - start);
}

#[test]
fn a_target_without_events_is_saved_as_blocked_up_to_the_signal() {
    let _live = live();
    let (stuck, base) = (Process::spawn(&mut Command::new("cat")), Sample::unwritten());
    Snapshot::at_rest(stuck.pid());
    let recorder = fly("--max-files 1", &base, &stuck);
    sleep(Duration::from_millis(300));
    recorder.signal(Signal::SIGUSR1);
    recorder.wait().success();
    let report = saved(&base)[0].1.lat();
    assert_between("its wait", &task(&report, stuck.pid())["wait_ns"], 3e8, 2e9);
}

#[test]
fn every_file_has_the_stacks_of_hung_threads() {
    let _live = live();
    let (workload, base) = (planted("deadlock", 30.0), Sample::unwritten());
    let mut recorder = fly("-g --max-files 2", &base, &workload);
    sleep(Duration::from_millis(1_200));
    recorder.signal(Signal::SIGUSR1);
    recorder.wait_for_line("peeka: saved");
    sleep(Duration::from_millis(1_200));
    recorder.signal(Signal::SIGUSR1);
    recorder.wait().success();

    let files = saved(&base);
    assert_eq!(files.len(), 2);
    for (_, file) in &files {
        let finding = &file.read_by("why").json()["findings"][0];
        assert_eq!(finding["kind"], "deadlock");
        assert_eq!(finding["victims"].to_string().matches("transfer_").count(), 2, "{finding}");
        let report = file.read_by("offcpu").json();
        assert_between("the share with whole stacks", &report["whole_stack_share"], 0.99, 1.0);
    }
}

#[test]
fn a_file_that_is_due_as_the_capture_ends_ends_with_it() {
    let _live = live();
    let (workload, base) = (planted("noisy", 30.0), Sample::unwritten());
    // The second file is not due for five seconds.
    let recorder = peeka("sched record -g --last 10s --trigger-delay 3ms -d 1.5 -o");
    recorder.arg(&base.path).pid(workload.pid()).run().success();
    let [_, (_, last)] = &saved(&base)[..] else { panic!("there must be two files") };
    let report = last.lat();
    let [start, end] = ["start_ns", "end_ns"].map(|key| report["capture"][key].as_u64().unwrap());
    assert_between("the window", end - start, 1.5e9, 3e9);
}

#[test]
fn at_its_end_it_saves_unless_it_waits_for_a_spike() {
    let _live = live();
    let (workload, base) = (planted("sleeper", 30.0), Sample::unwritten());
    let outcome = fly("-d 0.1 --trigger-delay 1m", &base, &workload).wait().success();
    assert!(outcome.stderr.contains("nothing was saved") && saved(&base).is_empty());
    fly("-d 0.1", &base, &workload).wait().success();
    assert!(notices(&base.lat()).contains("the end of the capture"));
}
