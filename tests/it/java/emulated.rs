//! What differs between machines and kernels, in one run: `make test-arm64 ONLY=java::emulated`.

use super::{comms, items};
use crate::stacks::{MS, Report};
use crate::support::*;

#[test]
#[ignore = "for guest kernels"]
fn frames_names_and_locks_are_read() {
    let _guest = guest();
    let directory = scratch();
    let recording = directory.path().join("java.peeka");
    let options = ["-Xmx128m", "-XX:+UseG1GC"];
    let workload =
        start_workload(&mut Jdk::system().running("Frames", &options, &["blocked", "mixed"]));
    peeka("sched record -g -d 4 -o").arg(&recording).pid(workload.pid()).run().success();
    workload.wait();

    let waits = Report::new(peeka("offcpu -i").arg(&recording).json());
    for calls in [
        "Frames.innermost < Frames.middle < Frames.outer < Frames.measure",
        "Frames.parkForEver < Frames.reflected",
        &format!("{}Frames.recurse", "Frames.recurse < ".repeat(300)),
    ] {
        waits.assert_waits(calls, 3000 * MS);
    }
    assert!(!waits.of_threads("t-with-a-name-that-is-too-long-for-the-kernel").stacks.is_empty());

    let running = peeka("top --format folded --input").arg(&recording).text();
    let samples_with = |method: &str| -> f64 {
        let own =
            running.lines().filter(|line| line.starts_with("mixed;") && line.contains(method));
        own.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    };
    let whole = samples_with("java.lang.Thread.run;") / samples_with("");
    assert_between(&format!("{running}\nThe whole share"), whole, 0.95, 1);
    assert!(samples_with("Frames.varied;") > samples_with("") / 2.0);

    // On Java 17, one waiter for a monitor wakes each second. So the kernel must know it again.
    let report = peeka("locks -i").arg(&recording).json();
    // A slow guest records for longer than it is asked to.
    let time = |key: &str| report["capture"][key].as_u64().unwrap();
    for (waiter, name, holder) in
        [("t-monitor", "Object in Frames.enter", "t-holder"), ("t-lock", "ReentrantLock", "main")]
    {
        let mut locks =
            items(&report["locks"]).iter().filter(|lock| comms(&lock["waiters"]) == [waiter]);
        let lock = locks.next().unwrap_or_else(|| panic!("{report:#}"));
        assert!(lock["name"].as_str().unwrap().starts_with(name), "{lock:#}");
        assert_eq!(comms(&lock["holders"]), [holder]);
        assert_close(waiter, &lock["wait_ns"], time("end_ns") - time("start_ns"), 0.05);
    }
}
