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
