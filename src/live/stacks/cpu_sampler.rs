//! Samples the threads that run on a CPU, with a perf event that calls bpf/stacks.h.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use perf_event_open_sys::ioctls;

use crate::live::bpf::abi::PeekaSkel;
use crate::live::perf::pmu::{self, Scope};
use crate::model::{Cpu, Nanos, Request, SampledEvent};

pub struct CpuSampler {
    event: SampledEvent,
    program: OwnedFd,
}

/// One CPU is sampled until this is dropped, or the CPU goes offline.
pub struct Sampling {
    _event: OwnedFd,
}

impl CpuSampler {
    /// Returns `None` if the request wants no samples of running threads.
    pub fn new(skeleton: &PeekaSkel<'_>, request: &Request) -> Result<Option<Self>> {
        let Some(event) = sampled_event(request) else { return Ok(None) };
        let program = skeleton.progs.on_cpu_sample.as_fd().try_clone_to_owned()?;
        Ok(Some(Self { event, program }))
    }

    /// Returns `None` if the CPU is offline.
    pub fn start_on(&self, cpu: Cpu) -> Result<Option<Sampling>> {
        let mut attributes = perf_event_attr {
            type_: self.event.kind,
            config: self.event.config,
            ..Default::default()
        };
        attributes.sample_period = self.event.period;
        attributes.set_disabled(1);
        let event = match pmu::open(attributes, Scope::Cpu(cpu)) {
            Err(Errno::ENODEV) => return Ok(None),
            opened => opened.map_err(explain)?,
        };
        let program = self.program.as_raw_fd().cast_unsigned();
        // SAFETY: Both descriptors are open, and the request takes no pointer.
        let attached = unsafe { ioctls::SET_BPF(event.as_raw_fd(), program) };
        Errno::result(attached).context("cannot attach to the event to sample")?;
        // SAFETY: The descriptor is open, and the request takes no pointer.
        let enabled = unsafe { ioctls::ENABLE(event.as_raw_fd(), 0) };
        Errno::result(enabled).context("cannot enable the event to sample")?;
        Ok(Some(Sampling { _event: event }))
    }
}

pub fn sampled_event(request: &Request) -> Option<SampledEvent> {
    let clock = request.events.cpu_sample_interval.map(|interval| SampledEvent {
        kind: perf::PERF_TYPE_SOFTWARE,
        config: perf::PERF_COUNT_SW_CPU_CLOCK.into(),
        period: interval.0,
    });
    request.cpu_sampling.event.or(clock)
}

/// The time between samples, if they are taken by the clock.
pub fn clock_interval(request: &Request) -> Option<Nanos> {
    let event = sampled_event(request)?;
    let is_clock = event.kind == perf::PERF_TYPE_SOFTWARE
        && event.config == u64::from(perf::PERF_COUNT_SW_CPU_CLOCK);
    is_clock.then_some(Nanos(event.period))
}

fn explain(error: Errno) -> anyhow::Error {
    match error {
        Errno::ENOENT | Errno::EOPNOTSUPP | Errno::EINVAL => anyhow!(
            "sampling this event is not supported on this machine; `peeka events` lists what is"
        ),
        _ => anyhow!("cannot open the event to sample ({}); run as root", io::Error::from(error)),
    }
}
