//! Gives each part of a thread's time its final reason, and joins the parts that read the same.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::locks::ContendedLock;
use super::usual_stack::usual_sampled_stack;
use crate::known_frames::{Brief, KernelCause, LockKind, telling_kernel_frames};
use crate::model::{Activity, Call, FileKind, Nanos, Stack, TimeSpent};
use crate::why::attribute::{Block, Part, PartTimes, PartTotals, Periods, ThreadWork, WorkTotals};
use crate::why::classify::{self, WaitReason};
use crate::why::lock_use::is_lock;
use crate::why::report::{AccountPart, PartReason};
use crate::why::stats::Tally;
use crate::why::timeline::{LockId, ThreadKey, Timeline, WaitSite};

/// One thread's time in the window, apart from what is unknown.
#[derive(Debug, Default)]
pub struct TimeDivision {
    pub idle: Nanos,
    pub undecided: Nanos,
    pub working: Vec<WorkingTime>,
    /// The parts that are idle or undecided.
    pub resting: Vec<Part>,
}

#[derive(Clone, Copy, Debug)]
pub struct WorkingTime {
    pub part: Part,
    pub reason: PartReason,
    pub time: Nanos,
}

/// One line of a group's account, with what the rules need of it.
#[derive(Debug)]
pub struct GroupPart {
    pub shown: AccountPart,
    /// The parts of which it consists, the largest first.
    pub parts: Vec<Part>,
    pub by_thread: FxHashMap<ThreadKey, Nanos>,
    /// Its time in the group's slow periods.
    pub slow_time: Nanos,
}

/// Reads a window's totals in the light of all that is known at its end.
pub struct PartReader<'a> {
    pub timeline: &'a Timeline,
    pub work: &'a WorkTotals,
    locks: FxHashMap<LockId, &'a ContendedLock>,
}

impl<'a> PartReader<'a> {
    pub fn new(timeline: &'a Timeline, work: &'a WorkTotals, locks: &'a [ContendedLock]) -> Self {
        Self { timeline, work, locks: locks.iter().map(|lock| (lock.id, lock)).collect() }
    }

    /// The sites at which a thread has blocked in this window.
    pub fn sites_of(&self, thread: &ThreadKey) -> impl Iterator<Item = &'a WaitSite> + use<'a> {
        let timeline = self.timeline;
        let parts = self.work.threads.get(thread).into_iter().flat_map(|work| work.parts.iter());
        parts.filter_map(move |(part, _)| timeline.sites.get(part.block()?.site))
    }

    pub fn divide(&self, thread: &ThreadKey, time: &TimeSpent) -> TimeDivision {
        let none = PartTimes::default();
        let parts = self.work.threads.get(thread).map_or(&none, |work| &work.parts);
        let mut division = TimeDivision::default();
        let mut running = time[Activity::Running];
        let mut blocked = time.blocked();
        for (part, time) in parts.iter() {
            let (unassigned, reason) = match part {
                Part::LongRun => (&mut running, Some(PartReason::Running)),
                Part::StolenByHypervisor | Part::StolenByInterrupts => {
                    (&mut running, Some(PartReason::Stolen))
                }
                Part::Paused => (&mut blocked, Some(PartReason::Gc)),
                Part::Blocked(block) => (&mut blocked, self.reason_of(block)),
                Part::Running | Part::Queued(_) | Part::Answer(_) => continue,
            };
            let time = time.min(*unassigned);
            *unassigned = *unassigned - time;
            match reason {
                Some(reason) => division.working.push(WorkingTime { part, reason, time }),
                None => {
                    let sum = if self.is_idle(part) {
                        &mut division.idle
                    } else {
                        &mut division.undecided
                    };
                    *sum += time;
                    division.resting.push(part);
                }
            }
        }
        division.undecided += blocked;
        division.working.push(WorkingTime {
            part: Part::Running,
            reason: PartReason::Running,
            time: running,
        });
        for (activity, reason) in
            [(Activity::Runnable, PartReason::Cpu), (Activity::Throttled, PartReason::Quota)]
        {
            division.working.push(WorkingTime {
                part: Part::Queued(activity),
                reason,
                time: time[activity],
            });
        }
        division.working.retain(|working| working.time > Nanos::ZERO);
        division
    }

    fn totals_of(&self, block: Block) -> Option<&'a PartTotals> {
        self.work.parts.get(&Part::Blocked(block)).map(|totals| &**totals)
    }

    /// The lock that most of these waits are for, if there is one.
    fn lock_of(&self, block: Block) -> Option<&'a ContendedLock> {
        let of_site = self.timeline.locks.get(self.timeline.sites.get(block.site)?.lock)?;
        let awaited = &self.totals_of(block)?.locks;
        let usual = awaited.heaviest().filter(|lock| lock.time.share_of(awaited.total()) > 0.5);
        let id = if of_site.kind() == LockKind::Custom { of_site.id } else { *usual?.key };
        let is_lock = self.timeline.locks.get(id).is_some_and(is_lock);
        self.locks.get(&self.timeline.locks.first_word_of(id)).filter(|_| is_lock).copied()
    }

    /// It is for waits that are not working time.
    fn is_idle(&self, part: Part) -> bool {
        let Some(block) = part.block() else { return false };
        self.lock_of(block).is_some()
            || self.timeline.sites.get(block.site).is_some_and(|site| site.purpose.is_idle())
    }

    /// Returns `None` for waits that are idle or undecided.
    fn reason_of(&self, block: Block) -> Option<PartReason> {
        let site = self.timeline.sites.get(block.site)?;
        let is_stopped = site.manner.cause.is_some_and(KernelCause::is_stop);
        if let Some(lock) = self.lock_of(block).filter(|_| !is_stopped) {
            // A lock may only decide who takes the next connection.
            return (!lock.summary.is_idle).then_some(PartReason::Lock);
        }
        match classify::reason_at(self.timeline, site) {
            WaitReason::Lock(_) => Some(PartReason::Lock),
            WaitReason::Peer => Some(PartReason::Peer),
            WaitReason::Pool => Some(PartReason::Pool),
            WaitReason::Thread => Some(PartReason::Thread),
            WaitReason::Sleep => Some(PartReason::Sleep),
            WaitReason::Disk | WaitReason::DirtyPages => Some(PartReason::Disk),
            WaitReason::Memory => Some(PartReason::Memory),
            WaitReason::Stopped => Some(PartReason::Stopped),
            WaitReason::Spawn | WaitReason::Kernel => Some(PartReason::Kernel),
            reason => reason.is_lost_time().then_some(PartReason::Other),
        }
    }

    fn detail_of(&self, part: Part, reason: PartReason) -> Option<String> {
        let block = match part {
            Part::StolenByHypervisor => return Some("the hypervisor".into()),
            Part::StolenByInterrupts => return Some("interrupts".into()),
            _ => part.block()?,
        };
        let site = self.timeline.sites.get(block.site)?;
        let name_of = |object| Some(self.timeline.objects.get(object)?.name.clone());
        match (reason, site.manner.cause) {
            (PartReason::Lock, _) => Some(self.lock_of(block)?.summary.name.clone()),
            (_, Some(cause)) => Some(cause.in_words().into()),
            (PartReason::Peer, _) => {
                name_of(block.peer).or_else(|| Some(nameless_peer(site)?.into()))
            }
            (PartReason::Disk, _) => {
                let totals = self.totals_of(block)?;
                let file = totals
                    .files
                    .heaviest()
                    .filter(|file| file.time.share_of(totals.lengths.total) > 0.5)?;
                name_of(Some(*file.key))
            }
            (PartReason::Kernel, _) if site.manner.call == Some(Call::Child) => {
                Some("vfork".into())
            }
            (PartReason::Kernel, _) => {
                Some(telling_kernel_frames(site.stack.as_ref()?).first()?.name.clone())
            }
            _ => None,
        }
    }

    fn stack_of(&self, part: Part, threads: &[ThreadKey]) -> Option<Arc<Stack>> {
        let works = threads.iter().filter_map(|thread| self.work.threads.get(thread));
        match part {
            Part::Running => usual_sampled_stack(works.flat_map(|work| outside_long_runs(work))),
            Part::LongRun => {
                usual_sampled_stack(works.flat_map(|work| work.long_run_samples.iter()))
            }
            _ => self.timeline.sites.get(part.block()?.site)?.stack.clone(),
        }
    }

    /// The lines of a group's account. `slow` holds the parts of its slow periods.
    pub fn gather(
        &self,
        threads: &[ThreadKey],
        divisions: &[TimeDivision],
        periods: &Periods,
        slow: &PartTimes,
    ) -> Vec<GroupPart> {
        let mut by_part = BTreeMap::<(Part, PartReason), Vec<(&ThreadKey, Nanos)>>::new();
        for (thread, division) in threads.iter().zip(divisions) {
            for &WorkingTime { part, reason, time } in &division.working {
                by_part.entry((part, reason)).or_default().push((thread, time));
            }
        }
        let sum =
            |times: &[(&ThreadKey, Nanos)]| times.iter().map(|&(_, time)| time).sum::<Nanos>();
        let mut by_part = Vec::from_iter(by_part);
        by_part.sort_by_key(|(_, times)| Reverse(sum(times)));

        let mut lines = Vec::<GroupPart>::new();
        let mut line_with_key = FxHashMap::default();
        for ((part, reason), times) in by_part {
            let (detail, stack) = (self.detail_of(part, reason), self.stack_of(part, threads));
            let calls = stack.as_ref().map(|stack| Brief::of(&stack.frames).calls.join("<"));
            let index =
                *line_with_key.entry((reason, detail.clone(), calls)).or_insert(lines.len());
            if index == lines.len() {
                let shown = AccountPart { reason, detail, time: Nanos::ZERO, tail: None, stack };
                lines.push(GroupPart {
                    shown,
                    parts: Vec::new(),
                    by_thread: FxHashMap::default(),
                    slow_time: Nanos::ZERO,
                });
            }
            let line = &mut lines[index];
            line.parts.push(part);
            line.shown.time += sum(&times);
            line.slow_time += slow.of(part);
            for (thread, time) in times {
                *line.by_thread.entry(thread.clone()).or_default() += time;
            }
        }
        let is_running = |line: &&mut GroupPart| line.shown.reason == PartReason::Running;
        let mut running: Vec<_> = lines.iter_mut().filter(is_running).collect();
        if let [one, other] = &mut running[..] {
            let long = if one.parts.contains(&Part::LongRun) { one } else { other };
            long.shown.detail = Some("long stretches".into());
        }
        if periods.lengths.count > 0 {
            let (tail, typical) = (periods.tail(), periods.typical());
            for line in &mut lines {
                let time_in =
                    |mean: &PartTimes| line.parts.iter().map(|&part| mean.of(part)).sum::<Nanos>();
                line.shown.tail = Some(time_in(&tail) - time_in(&typical));
            }
        }
        lines.sort_by_key(|line| Reverse(line.shown.time));
        lines
    }
}

fn outside_long_runs(work: &ThreadWork) -> impl Iterator<Item = Tally<'_, Arc<Stack>>> {
    let in_long_runs: FxHashMap<_, _> =
        work.long_run_samples.iter().map(|tally| (tally.key, tally.time)).collect();
    let without = move |tally: Tally<'_, Arc<Stack>>| {
        tally.time - in_long_runs.get(tally.key).copied().unwrap_or_default()
    };
    work.samples
        .iter()
        .map(move |tally| Tally { time: without(tally), ..tally })
        .filter(|tally| tally.time > Nanos::ZERO)
}

fn nameless_peer(site: &WaitSite) -> Option<&'static str> {
    match (site.manner.call, site.manner.file) {
        (Some(Call::Child), _) => Some("a child process"),
        (_, Some(FileKind::Pipe)) => Some("a pipe"),
        (_, Some(kind)) if kind.has_peer() => Some("a socket"),
        _ => None,
    }
}
