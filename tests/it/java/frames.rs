//! Java methods stand in every stack, whatever the collector and however they were compiled.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::{COLLECTORS, notices};
use crate::stacks::{MS, Report};
use crate::support::*;

/// A small heap lets many JVMs run at once.
const SMALL: &str = "-Xmx128m";
/// Each method is compiled before it goes on, so a warm-up ends in compiled code.
const COMPILES_AT_ONCE: &str = "-Xbatch";

/// Each thread's name, and its frames as `Frames.outer Frames.java:71`.
fn stacks_by_jstack(jdk: &Jdk, pid: u32) -> Vec<(String, Vec<String>)> {
    let dump = run(jdk.tool("jstack").arg("-J-Dfile.encoding=UTF-8").arg(pid.to_string())).text();
    let frame = |line: &str| {
        let (method, place) = line.strip_prefix("\tat ")?.trim_end_matches(')').split_once('(')?;
        let place = place.rsplit('/').next()?;
        // Peeka leaves out the number and the address of a generated class.
        let method = match (method.split_once("/0x"), method.rsplit_once('.')) {
            (Some((class, _)), Some((_, name))) => {
                let class = class.trim_end_matches(|c: char| c.is_ascii_digit());
                format!("{}.{name}", class.trim_end_matches('$'))
            }
            _ => method.to_owned(),
        };
        Some(if place.contains(':') { format!("{method} {place}") } else { method })
    };
    let threads = dump.split("\n\"").skip(1).map(|thread| {
        let name = thread.split('"').next().unwrap().to_owned();
        (name, thread.lines().filter_map(frame).collect())
    });
    threads.collect()
}

/// The Java frames of each row of `offcpu --full-stacks`, in the same form.
fn stacks_by_peeka(report: &str) -> Vec<Vec<String>> {
    let mut stacks = vec![Vec::new()];
    for line in report.lines() {
        let words: Vec<_> = line.split_whitespace().filter(|word| *word != "(inlined)").collect();
        match words[..] {
            [method, "[java]"] => stacks.last_mut().unwrap().push(method.to_owned()),
            [_, place] if place.contains(".java:") => {
                stacks.last_mut().unwrap().push(words.join(" "))
            }
            [_, _, share, ..] if share.ends_with('%') => stacks.push(Vec::new()),
            _ => {}
        }
    }
    stacks
}

#[test]
fn blocked_threads_have_the_stacks_that_jstack_gives() {
    let _live = live();
    for jdk in Jdk::all() {
        for collector in COLLECTORS {
            let options = [SMALL, COMPILES_AT_ONCE, collector];
            let workload = start_workload(&mut jdk.running("Frames", &options, &["blocked"]));
            let report = peeka("offcpu --full-stacks --top 100 -d 0.1").pid(workload.pid()).text();
            assert_mentions(&report, &["Frames.middle (inlined)  Frames.java:"]);
            let ours = stacks_by_peeka(&report);
            let mut theirs = stacks_by_jstack(&jdk, workload.pid());
            theirs.retain(|(name, _)| name.starts_with("t-"));
            assert_eq!(theirs.len(), 10);
            for (name, stack) in theirs {
                assert!(ours.contains(&stack), "{jdk:?} {collector} {name}: {stack:#?}\n{report}");
            }
        }
    }
}

fn samples_in(profile: &Value, name: &str) -> f64 {
    let functions = profile["functions"].as_array().unwrap();
    let function = functions.iter().find(|function| function["name"] == name);
    function.map_or(0.0, |function| function["total_count"].as_f64().unwrap())
}

#[test]
fn running_threads_are_whole_and_a_call_tree_has_its_shares() {
    let _live = live();
    for jdk in Jdk::all() {
        for collector in COLLECTORS {
            let mut command = jdk.running("Frames", &[SMALL, collector], &["split", "mixed"]);
            let workload = start_workload(&mut command);
            let top = peeka("top -i 1ms -d 1.5").pid(workload.pid());
            let profile = top.json_lines().pop().unwrap();
            let what = |figure: &str| format!("{figure} with {collector} on {jdk:?}");
            assert_between(&what("the whole share"), &profile["whole_stack_share"], 0.98, 1);
            assert!(samples_in(&profile, "Frames.fibonacci") > 0.0);
            let all = samples_in(&profile, "Frames.split");
            // A share may be off by three points, beside three standard errors of the sampling.
            let tolerance = 3.0 + 3.0 * 50.0 / all.sqrt();
            for (name, share) in [("Frames.parse", 60), ("Frames.render", 30), ("Frames.store", 10)]
            {
                let measured = 100.0 * samples_in(&profile, name) / all;
                assert_within(&what(name), measured, share, tolerance);
            }
        }
    }
}

#[test]
fn the_jvms_own_frames_are_shown_only_on_request_and_a_recording_has_both() {
    let _live = live();
    let directory = scratch();
    let recording = directory.path().join("java.peeka");
    let workload = start_workload(&mut Jdk::system().running("Frames", &[SMALL], &["blocked"]));
    peeka("sched record -g -d 0.1 -o").arg(&recording).pid(workload.pid()).run().success();

    let folded = Report::new(peeka("offcpu -i").arg(&recording).json());
    folded.assert_whole();
    assert_eq!(notices(&folded.capture), [""; 0]);
    let sleeper = folded.of_threads("t-with-a-name-that-is-too-long-for-the-kernel");
    assert!(!sleeper.stacks.is_empty() && !folded.of_threads("main").stacks.is_empty());
    folded.assert_waits("Frames.parkForEver < Frames.reflected", 90 * MS);
    assert!(folded.rows("Frames.enter").iter().all(|row| !row.has("ObjectMonitor::enter")));
    let native = Report::new(peeka("offcpu --native -i").arg(&recording).json());
    assert!(native.rows("Frames.enter").iter().all(|row| row.has("ObjectMonitor::enter")));
}

/// A copy of the system's JVM with only what a JRE has, and no symbols but those that it exports.
fn stripped_jre(directory: &Path) -> Command {
    let mut link = Jdk::system().tool("jlink");
    run(link.args(["--add-modules", "java.base", "--output"]).arg(directory.join("jre"))).success();
    run(Command::new("strip").arg(directory.join("jre/lib/server/libjvm.so"))).success();
    Command::new(directory.join("jre/bin/java"))
}

#[test]
fn a_stripped_jre_in_a_container_is_read_and_an_unknown_jvm_has_one_notice() {
    let _live = live();
    let directory = scratch();
    let java = stripped_jre(directory.path());
    let offcpu = || {
        let mut container = Command::new("unshare");
        container.args(["--pid", "--fork", "--kill-child", "--mount-proc"]).arg(java.get_program());
        container.args([SMALL, "-cp"]).arg(java_classes("Frames")).args(["Frames", "blocked"]);
        let container = start_workload(&mut container);
        let report = Report::new(peeka("offcpu -d 0.1").pid(container.descendants()[0]).json());
        container.wait();
        report
    };
    let report = offcpu();
    report.assert_whole();
    report
        .assert_waits("Frames.innermost < Frames.middle < Frames.outer < Frames.measure", 90 * MS);

    let library = directory.path().join("jre/lib/server/libjvm.so");
    let mut bytes = fs::read(&library).unwrap();
    let places: Vec<_> = memchr::memmem::find_iter(&bytes, b"\0_constMethod\0").collect();
    for place in places {
        bytes[place + 2] = b'C';
    }
    fs::write(&library, bytes).unwrap();
    let report = offcpu();
    assert_eq!(notices(&report.capture).len(), 1, "{}", report.notices());
    assert_mentions(&report.notices(), &["native frames only", "Method::_constMethod"]);
    assert!(report.stacks.iter().all(|row| !row.has("Frames.enter")));
    report.rows("[jit]");
}
