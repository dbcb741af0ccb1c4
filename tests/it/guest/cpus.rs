//! The perf events of each CPU follow the CPUs that are online, and the target.

use std::fs;
use std::process::Command;

use super::notices;
use crate::support::*;

pub const SECOND_CPU: &str = "/sys/devices/system/cpu/cpu1/online";

/// The CPUs on which a timer samples.
fn sampled_cpus() -> Vec<usize> {
    let timers = fs::read_to_string("/proc/timer_list").unwrap();
    let of_cpus = timers.split("\ncpu: ").skip(1);
    let sampled = of_cpus.filter(|timers| timers.contains("perf_swevent_hrtimer"));
    sampled.map(|timers| timers.lines().next().unwrap().parse().unwrap()).collect()
}

/// The number of CPUs whose log of mappings a process has mapped.
fn logged_cpus(tracer: &Process) -> usize {
    let maps = fs::read_to_string(format!("/proc/{}/maps", tracer.pid())).unwrap();
    maps.matches("[perf_event]").count()
}

/// A process on the first CPU, which turns into a busy program when it is released.
fn busy_once_released() -> Process {
    let mut command = Command::new(build("reloader.c"));
    let mut process = Process::spawn(command.arg(build("planted")).args(["cpusplit", "1.5"]));
    process.wait_for_line("held");
    pin(process.pid(), 0);
    process
}

/// Returns its pid. Its stacks need both the samples and the mappings of that CPU.
fn run_on_second_cpu(mut process: Process) -> u32 {
    let pid = process.pid();
    pin(pid, 1);
    process.release();
    process.wait().success();
    pid
}

#[test]
#[ignore = "for guest kernels"]
fn sampling_follows_the_target_and_resumes_on_a_cpu_that_returns() {
    let _guest = guest();
    let directory = scratch();
    let file = directory.path().join("peeka.data");
    let [first, second] = [(); 2].map(|()| busy_once_released());

    fs::write(SECOND_CPU, "0").unwrap();
    let recorder = peeka("sched record -g -o").arg(&file).pid(first.pid()).pid(second.pid());
    let mut recorder = recorder.start();
    let logs_at_start = logged_cpus(&recorder);
    fs::write(SECOND_CPU, "1").unwrap();
    recorder.wait_until("another log", |recorder| logged_cpus(recorder) > logs_at_start);
    recorder.wait_until("a timer on the target's CPU alone", |_| sampled_cpus() == [0]);
    let first = run_on_second_cpu(first);

    fs::write(SECOND_CPU, "0").unwrap();
    fs::write(SECOND_CPU, "1").unwrap();
    recorder.wait_until("a timer on the CPU that returned", |_| sampled_cpus() == [0, 1]);
    let second = run_on_second_cpu(second);
    recorder.stop().success();

    for pid in [first, second] {
        let report = peeka("top --input").arg(&file).pid(pid).json();
        assert_mentions(&report["functions"].to_string(), &["split_D"]);
        assert_mentions(&notices(&report), &["CPU 1 came online", "The target moved to CPU 1"]);
    }
}

#[test]
#[ignore = "for guest kernels"]
fn a_limit_on_samples_that_falls_during_a_capture_is_reported() {
    const LIMIT: &str = "/proc/sys/kernel/perf_event_max_sample_rate";
    let _guest = guest();
    let target = Process::spawn(&mut Command::new("cat"));
    let usual = fs::read_to_string(LIMIT).unwrap();
    let tracer = peeka("why --json").pid(target.pid()).start();
    fs::write(LIMIT, "20").unwrap();
    let output = tracer.stop();
    fs::write(LIMIT, usual).unwrap();
    assert_mentions(&notices(&output.json()), &["allows only 20 samples a second"]);
}
