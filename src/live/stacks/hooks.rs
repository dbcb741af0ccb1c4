//! Chooses and attaches the programs of bpf/stacks.h.

use std::io;
use std::os::fd::{IntoRawFd, OwnedFd};

use anyhow::{Result, anyhow};
use libbpf_rs::Link;
use nix::errno::Errno;
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};

use crate::live::abi::{OpenPeekaSkel, PeekaSkel};
use crate::live::kernel::Kernel;
use crate::live::pmu::{self, Scope};
use crate::model::{Cpu, Nanos, Request, SampledEvent};
use crate::symbols::Notices;

/// Holds about 3,000 usual samples.
const RING_BYTES: u32 = 16 << 20;
/// An eighth of the rate. A stack delays its thread by some 15 µs, just as a lock passes to it.
const THRIFT: u64 = 3;
const MAX_PYTHON_PROCESSES: u32 = 4096;
const CACHED_PYTHON_THREADS: u32 = 8192;

pub fn configure(open: &mut OpenPeekaSkel<'_>, request: &Request, kernel: &Kernel) -> Result<()> {
    let waits = request.events.wait_samples;
    let has_tracepoint = waits && kernel.tracepoint_arguments("sched_exit_tp").is_some();
    open.progs.on_scheduler_exit.set_autoload(has_tracepoint);
    open.progs.on_switch_finished.set_autoload(waits && !has_tracepoint);
    open.progs.list_open_waits.set_autoload(waits);
    open.progs.on_cpu_sample.set_autoload(sampled_event(request).is_some());
    open.progs.on_collection_start.set_autoload(request.events.collections);
    open.progs.on_collection_done.set_autoload(request.events.collections);

    let config = open.maps.rodata_data.as_deref_mut().expect("the object has a .rodata");
    config.takes_stacks = request.takes_stacks();
    config.samples_own_threads = request.cpu_sampling.own_threads;
    let globals = open.maps.bss_data.as_deref_mut().expect("the object has a .bss");
    globals.timed_budget.thrift = if request.spares_stacks { THRIFT } else { 0 };
    if request.takes_stacks() {
        open.maps.samples.set_max_entries(RING_BYTES)?;
        open.maps.python_runtimes.set_max_entries(MAX_PYTHON_PROCESSES)?;
        open.maps.python_threads.set_max_entries(CACHED_PYTHON_THREADS)?;
        open.maps.python_thread_ids.set_max_entries(CACHED_PYTHON_THREADS)?;
    }
    Ok(())
}

/// Attaches the programs that do not attach themselves.
pub fn attach(
    skeleton: &PeekaSkel<'_>,
    request: &Request,
    cpus: usize,
    notices: &Notices,
) -> Result<Vec<Link>> {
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
    if let Some(event) = sampled_event(request) {
        sampling_notice(event).into_iter().for_each(|notice| notices.add(notice));
        let mut attributes =
            perf_event_attr { type_: event.kind, config: event.config, ..Default::default() };
        attributes.sample_period = event.period;
        attributes.set_disabled(1);
        let cpus = (0..cpus as u16).map(Cpu).filter(|&cpu| request.target.has_cpu(cpu));
        for event in open_on_cpus(attributes, cpus).map_err(explain)? {
            // The link enables the event, and closes it.
            links.push(skeleton.progs.on_cpu_sample.attach_perf_event(event.into_raw_fd())?);
        }
    }
    Ok(links)
}

fn sampled_event(request: &Request) -> Option<SampledEvent> {
    let clock = request.events.cpu_sample_interval.map(|interval| SampledEvent {
        kind: perf::PERF_TYPE_SOFTWARE,
        config: perf::PERF_COUNT_SW_CPU_CLOCK.into(),
        period: interval.0,
    });
    request.cpu_sampling.event.or(clock)
}

fn sampling_notice(event: SampledEvent) -> Option<String> {
    let clock = (perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_CPU_CLOCK.into());
    ((event.kind, event.config) == clock).then(|| pmu::throttling_notice(Nanos(event.period)))?
}

fn explain(error: io::Error) -> anyhow::Error {
    match error.raw_os_error() {
        Some(libc::ENOENT | libc::EOPNOTSUPP | libc::EINVAL) => anyhow!(
            "sampling this event is not supported on this machine; `peeka events` lists what is"
        ),
        _ => anyhow!("cannot open the event to sample ({error}); run as root"),
    }
}

/// Compilers add suffixes such as `.isra.0`.
fn switch_functions() -> Vec<String> {
    let symbols = std::fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    let names = symbols.lines().filter_map(|line| line.split(' ').nth(2));
    let is_it = |name: &&str| name.split('.').next() == Some("finish_task_switch");
    names.filter(is_it).filter(|name| !name.contains(".cold")).map(str::to_owned).collect()
}

/// Opens an event on each of the CPUs that is online.
pub fn open_on_cpus(
    attributes: perf_event_attr,
    cpus: impl Iterator<Item = Cpu>,
) -> io::Result<Vec<OwnedFd>> {
    let events = cpus.map(|cpu| pmu::open(attributes, Scope::Cpu(cpu)));
    let online = events.filter(|event| !matches!(event, Err(Errno::ENODEV)));
    Ok(online.collect::<Result<_, _>>()?)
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
