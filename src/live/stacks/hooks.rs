//! Chooses and attaches the programs of bpf/stacks.h.

use anyhow::Result;
use libbpf_rs::Link;
use perf_event_open_sys::bindings as perf;

use super::cpu_sampler::sampled_event;
use super::runtimes;
use crate::live::bpf::abi::{OpenPeekaSkel, PeekaSkel, types};
use crate::live::bpf::kernel::Kernel;
use crate::model::Request;
use crate::symbols::Notices;

/// Holds about 3,000 usual samples.
const RING_BYTES: u32 = 16 << 20;
/// An eighth of the rate. A stack delays its thread by some 15 µs, just as a lock passes to it.
const THRIFT: u64 = 3;
/// The starts and ends of garbage collections that can wait to be read.
const QUEUED_COLLECTIONS: u32 = 1 << 16;

pub fn configure(open: &mut OpenPeekaSkel<'_>, request: &Request, kernel: &Kernel) -> Result<()> {
    let waits = request.events.wait_samples;
    let has_tracepoint = waits && kernel.tracepoint_arguments("sched_exit_tp").is_some();
    open.progs.on_scheduler_exit.set_autoload(has_tracepoint);
    open.progs.on_switch_finished.set_autoload(waits && !has_tracepoint);
    open.progs.list_open_waits.set_autoload(waits);
    open.progs.on_cpu_sample.set_autoload(sampled_event(request).is_some());
    open.progs.on_collection_start.set_autoload(request.events.collections);
    open.progs.on_collection_done.set_autoload(request.events.collections);
    let has_hotplug = request.takes_stacks() && kernel.tracepoint_arguments("cpuhp_exit").is_some();
    open.progs.on_hotplug_step.set_autoload(has_hotplug);

    let queues_samples = request.takes_stacks() && kernel.ring_buffers_may_sleep();
    // A hardware event's NMI could find peeka itself holding the queue's lock.
    let could_deadlock = queues_samples
        && sampled_event(request).is_some_and(|event| event.kind != perf::PERF_TYPE_SOFTWARE);
    let config = open.maps.rodata_data.as_deref_mut().expect("the object has a .rodata");
    config.takes_stacks = request.takes_stacks();
    config.samples_own_threads = request.cpu_sampling.own_threads && !could_deadlock;
    config.queues_samples = queues_samples;
    let globals = open.maps.bss_data.as_deref_mut().expect("the object has a .bss");
    globals.timed_budget.thrift = if request.spares_stacks { THRIFT } else { 0 };
    globals.site_budget.thrift = globals.timed_budget.thrift;
    if queues_samples {
        open.maps.sample_queue.set_max_entries(RING_BYTES / size_of::<types::sample>() as u32)?;
    } else if request.takes_stacks() {
        open.maps.samples.set_max_entries(RING_BYTES)?;
    }
    if request.events.collections {
        open.maps.collections.set_max_entries(QUEUED_COLLECTIONS)?;
    }
    if request.takes_stacks() {
        runtimes::size_maps(open)?;
    }
    Ok(())
}

/// Attaches the kprobe that samples waits, where the kernel has no tracepoint for that.
pub fn attach(skeleton: &PeekaSkel<'_>, notices: &Notices) -> Vec<Link> {
    let mut links = Vec::new();
    let probe = &skeleton.progs.on_switch_finished;
    if probe.autoload() {
        links.extend(switch_functions().iter().flat_map(|name| probe.attach_kprobe(false, name)));
        if links.is_empty() {
            notices.add(
                "Only waits that are open at the end have stacks: the others need the \
                 sched_exit_tp tracepoint, or a kprobe on finish_task_switch (CONFIG_KPROBES).",
            );
        }
    }
    links
}

/// Compilers add suffixes such as `.isra.0`.
fn switch_functions() -> Vec<String> {
    let symbols = std::fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    let names = symbols.lines().filter_map(|line| line.split(' ').nth(2));
    let is_it = |name: &&str| name.split('.').next() == Some("finish_task_switch");
    names.filter(is_it).filter(|name| !name.contains(".cold")).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// For each second of tests/budget_host.c, the samples and the nanoseconds they stand for.
    fn simulate(thrift: u64) -> Vec<[u64; 2]> {
        let directory = tempfile::tempdir().unwrap();
        let program = directory.path().join("budget_host");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/budget_host.c");
        let mut compile = Command::new(std::env::var_os("CLANG").unwrap_or("clang".into()));
        compile.args(["-O2", "-Wall", "-Werror", source, "-o"]).arg(&program);
        assert!(compile.status().unwrap().success());
        let output = Command::new(program).arg(thrift.to_string()).output().unwrap();
        let second = |line: &str| {
            <[_; 2]>::from(line.split_once(' ').unwrap()).map(|word| word.parse().unwrap())
        };
        String::from_utf8(output.stdout).unwrap().lines().map(second).collect()
    }

    #[test]
    fn thrift_lowers_the_rate_and_keeps_the_burst_and_the_time() {
        for (thrift, rate) in [(0, 1000), (THRIFT, 125)] {
            let seconds = simulate(thrift);
            assert!((2000..2500).contains(&(seconds[0][0] - rate)), "{seconds:?}");
            let [samples, time] = [0, 1].map(|at| seconds[10..].iter().map(move |s| s[at]));
            assert_eq!((samples.sum::<u64>() + 15) / 30, rate);
            assert!((162..198).contains(&(time.sum::<u64>() / 1_000_000_000)), "not 180 s");
        }
    }
}
