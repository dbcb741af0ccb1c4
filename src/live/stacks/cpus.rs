//! Keeps each CPU's perf events open: its log of changes, and its sampling if the target runs there.
//!
//! The kernel ends a CPU's events when it goes offline, as all but one CPU also do in a suspend.
//! bpf/cpus.h notes when that happens or a CPU comes online, and when the target first runs on a
//! CPU. The events are opened at the next look, and the time until then is told as a gap.

use anyhow::Result;

use super::changes::{Change, ChangeLog};
use super::cpu_sampler::{CpuSampler, Sampling};
use super::gaps::{GapCause, Gaps};
use super::target_cpus::expected_cpus;
use crate::live::bpf::abi::{PeekaSkel, types};
use crate::live::bpf::shared::{SharedArray, field};
use crate::live::host::now;
use crate::model::{Cpu, Request, Tid, Timestamp};
use crate::symbols::Notices;

pub struct CpuEvents {
    states: SharedArray<types::cpu_state>,
    cpus: Vec<OneCpu>,
    sampler: Option<CpuSampler>,
    /// When the last look began. All that happened to a CPU before then has been dealt with.
    looked_at: Timestamp,
    gaps: Gaps,
    notices: Notices,
}

struct OneCpu {
    cpu: Cpu,
    /// The last time that it went offline or came online before its events were opened.
    hotplugged_at: Option<Timestamp>,
    /// `None` while it is offline.
    log: Option<ChangeLog>,
    need: SamplingNeed,
    sampling: Option<Sampling>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SamplingNeed {
    Never,
    OnceTargetArrives,
    Now,
}

impl CpuEvents {
    /// `threads` are the target's present ones.
    pub fn open(
        skeleton: &PeekaSkel<'_>,
        request: &Request,
        threads: &[Tid],
        notices: Notices,
    ) -> Result<Self> {
        let mut events = Self {
            states: SharedArray::map(&skeleton.maps.cpu_states)?,
            cpus: Vec::new(),
            sampler: CpuSampler::new(skeleton, request)?,
            looked_at: now(),
            gaps: Gaps::default(),
            notices,
        };
        let possible: Vec<_> = (0..events.states.len() as u16).map(Cpu).collect();
        let expected = expected_cpus(&request.target, threads, &possible);
        for cpu in possible {
            let need = if events.sampler.is_none() || !request.target.has_cpu(cpu) {
                SamplingNeed::Never
            } else if expected.contains(&cpu) || target_arrived_at(&events.states, cpu).is_some() {
                SamplingNeed::Now
            } else {
                SamplingNeed::OnceTargetArrives
            };
            let hotplugged_at = hotplugged_at(&events.states, cpu);
            let mut one = OneCpu { cpu, hotplugged_at, log: None, need, sampling: None };
            one.open(events.sampler.as_ref())?;
            events.cpus.push(one);
        }
        Ok(events)
    }

    pub fn gaps(&self) -> Gaps {
        self.gaps.clone()
    }

    /// Opens the events that are newly needed, and passes on the changes that all CPUs have logged.
    pub fn drain(&mut self, mut take: impl FnMut(Timestamp, Change)) {
        let last_look = std::mem::replace(&mut self.looked_at, now());
        let mut any_hotplugged = false;
        for index in 0..self.cpus.len() {
            if let Some(log) = &mut self.cpus[index].log {
                log.drain(&mut take);
            }
            any_hotplugged |= self.follow_hotplug(index, &mut take);
            self.follow_target(index);
        }
        if any_hotplugged {
            // What is known of a process is in doubt during the gap, and again after the changes
            // that other CPUs logged meanwhile have been applied without those that were missed.
            take(last_look, Change::Unlogged);
            take(now(), Change::Unlogged);
        }
    }

    /// Returns whether the CPU has gone offline or come online since the last look.
    fn follow_hotplug(&mut self, index: usize, take: &mut impl FnMut(Timestamp, Change)) -> bool {
        let one = &mut self.cpus[index];
        let latest = hotplugged_at(&self.states, one.cpu);
        let Some(time) = latest.filter(|_| latest != one.hotplugged_at) else { return false };
        one.hotplugged_at = latest;
        if let Some(mut log) = one.log.take() {
            log.drain(take);
        }
        one.sampling = None;
        match one.open(self.sampler.as_ref()) {
            Ok(()) if one.log.is_none() => {}
            Ok(()) => self.gaps.add(GapCause::CameOnline, one.cpu, now() - time),
            Err(error) => self.notices.add(format!(
                "Stacks are missing or wrong on a CPU that came online during the capture: \
                 {error:#}."
            )),
        }
        true
    }

    fn follow_target(&mut self, index: usize) {
        let one = &mut self.cpus[index];
        if one.need != SamplingNeed::OnceTargetArrives {
            return;
        }
        let Some(time) = target_arrived_at(&self.states, one.cpu) else { return };
        one.need = SamplingNeed::Now;
        match one.start_sampling(self.sampler.as_ref()) {
            Ok(()) => self.gaps.add(GapCause::TargetArrived, one.cpu, now() - time),
            Err(error) => self.notices.add(format!(
                "On-CPU samples are missing on a CPU to which the target moved: {error:#}."
            )),
        }
    }
}

impl OneCpu {
    fn open(&mut self, sampler: Option<&CpuSampler>) -> Result<()> {
        self.log = ChangeLog::open(self.cpu)?;
        self.start_sampling(sampler)
    }

    fn start_sampling(&mut self, sampler: Option<&CpuSampler>) -> Result<()> {
        if let (Some(sampler), SamplingNeed::Now) = (sampler, self.need) {
            self.sampling = sampler.start_on(self.cpu)?;
        }
        Ok(())
    }
}

fn hotplugged_at(states: &SharedArray<types::cpu_state>, cpu: Cpu) -> Option<Timestamp> {
    let time = states.load(cpu.0.into(), field!(types::cpu_state, hotplugged_at));
    (time != 0).then_some(Timestamp(time))
}

fn target_arrived_at(states: &SharedArray<types::cpu_state>, cpu: Cpu) -> Option<Timestamp> {
    let time = states.load(cpu.0.into(), field!(types::cpu_state, target_arrived_at));
    (time != 0).then_some(Timestamp(time))
}
