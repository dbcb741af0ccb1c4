//! Folds samples and totals into a [`Profile`].
//!
//! A thread's off-CPU time is known exactly, and so is each long wait. Short waits are sampled,
//! so their stacks share out, in proportion, what the long ones leave of the total.

use std::cmp::Reverse;
use std::ops::RangeInclusive;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::tasks::{self, TaskProfile};
use super::{Entry, Layers, Period, Profile, WAITING, Waits};
use crate::analysis::exited::{Exited, Sum};
use crate::model::RuntimeFrameFilter;
use crate::model::{Activity, Batch, Event, EventKind, Nanos, Pid, Stack, Thread, Threads};
use crate::model::{Serial, TaskKind, TaskSweep, Tid, TimeSpent, Timestamp, WaitSample};

/// What goes into a profile.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Takes on-CPU samples.
    pub period: Option<Period>,
    /// Takes off-CPU time.
    pub waits: Option<WaitFilter>,
    pub layers: Layers,
    /// A process to leave out.
    pub without: Option<Pid>,
    /// Of the targets, only these; empty for all.
    pub tids: Vec<Tid>,
}

impl Scope {
    fn activities(&self) -> &[Activity] {
        self.waits.as_ref().map_or(&[], |filter| &filter.activities)
    }
}

#[derive(Clone, Debug)]
pub struct WaitFilter {
    pub activities: Vec<Activity>,
    /// The same as the totals were requested with.
    pub lengths: RangeInclusive<Nanos>,
}

impl Default for WaitFilter {
    fn default() -> Self {
        Self { activities: WAITING.into(), lengths: Nanos::ZERO..=Nanos::MAX }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Profiler {
    scope: Scope,
    frame_filter: RuntimeFrameFilter,
    threads: Threads,
    /// The pid tells apart threads that had the same tid.
    accounts: FxHashMap<(Tid, Option<Pid>), Account>,
    /// Their last totals may be still to come.
    exits: FxHashMap<(Tid, Option<Pid>), Timestamp>,
    /// Of exited threads whose ids have gone to others.
    succeeded: Vec<Account>,
    exited: Exited<Account>,
    tasks: TaskProfile,
    tasks_left_out: Option<TaskKind>,
}

#[derive(Clone, Debug, Default)]
struct Account {
    thread: Arc<Thread>,
    /// Known once it has totals.
    serial: Option<Serial>,
    total: TimeSpent,
    stacks: FxHashMap<Option<Arc<Stack>>, Tally>,
}

#[derive(Clone, Debug, Default)]
struct Tally {
    samples: u64,
    /// Boxed, as on-CPU stacks are many and have none.
    waited: Option<Box<Waited>>,
}

#[derive(Clone, Debug, Default)]
struct Waited {
    exact: TimeSpent,
    estimated: TimeSpent,
    /// Counts only the exact ones.
    waits: Waits,
    estimated_waits: f64,
}

impl Profiler {
    pub fn new(scope: Scope) -> Self {
        Self { scope, ..Self::default() }
    }

    /// Keeps a language runtime's own frames.
    pub fn with_native(self, native: bool) -> Self {
        Self { frame_filter: RuntimeFrameFilter::unless(native), ..self }
    }

    pub fn add(&mut self, batch: &Batch) {
        batch.events.iter().for_each(|event| self.add_event(event));
        for delivered in &batch.threads {
            self.make_way_for(&delivered.thread, Some(delivered.serial));
            if let Some(account) = self.account(&delivered.thread) {
                account.serial = Some(delivered.serial);
                account.thread = Arc::clone(&delivered.thread);
                account.total.merge(&delivered.totals.time);
            }
        }
    }

    /// Bounds the memory for threads that have exited. Call it right after a checkpoint, when
    /// their totals are complete.
    pub fn merge_exited(&mut self) {
        let activities = self.scope.activities();
        let mut exits = Vec::from_iter(self.exits.drain());
        exits.sort_unstable_by_key(|&(ids, time)| (time, ids));
        (self.succeeded.drain(..))
            .chain(exits.into_iter().filter_map(|(ids, _)| self.accounts.remove(&ids)))
            .filter(|account| account.has_weight(activities))
            .for_each(|account| self.exited.push(account));
    }

    /// The profile so far, with the samples of [`crate::model::Feed::open_waits`].
    pub fn profile_with(&self, open_waits: &[Event], samples_missing: bool) -> Profile {
        if open_waits.is_empty() {
            return self.profile(samples_missing);
        }
        let mut profiler = self.clone();
        open_waits.iter().for_each(|event| profiler.add_event(event));
        profiler.profile(samples_missing)
    }

    /// With `samples_missing`, estimates are not stretched over the time that those stand for.
    pub fn profile(&self, samples_missing: bool) -> Profile {
        let activities = self.scope.activities();
        let mut profile = Profile {
            period: self.scope.period.clone(),
            has_waits: self.scope.waits.is_some(),
            layers: self.scope.layers,
            entries: Vec::new(),
            merged_threads: self.exited.merged_threads(),
            notices: Vec::from_iter(self.tasks_left_out.map(tasks::left_out_notice)),
        };
        let accounts = self.accounts.values().chain(&self.succeeded).chain(self.exited.iter());
        let mut entries: Vec<Entry> = accounts
            .flat_map(|account| account.entries(activities, samples_missing))
            .chain(self.tasks.entries())
            .filter(|entry| profile.weight(entry) > 0)
            .collect();
        entries.sort_by_cached_key(|entry| {
            let stack = entry.stack.as_ref().map(|stack| stack.id);
            (Reverse(profile.weight(entry)), entry.thread.tid, entry.thread.task, stack)
        });
        profile.entries = entries;
        profile
    }

    fn add_event(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Thread(thread) => {
                self.threads.update(thread);
                self.make_way_for(thread, None);
                // A thread that calls exec takes over the ids of its exited leader.
                self.exits.remove(&(thread.tid, thread.pid));
                if let Some(account) = self.accounts.get_mut(&(thread.tid, thread.pid)) {
                    account.thread = Arc::clone(thread);
                }
            }
            EventKind::Exit(tid) => {
                let Some(thread) = self.threads.forget(*tid) else { return };
                let ids = (thread.tid, thread.pid);
                if thread.is_target() || self.accounts.contains_key(&ids) {
                    self.exits.insert(ids, event.time);
                }
            }
            EventKind::CpuSample(sample) if self.scope.period.is_some() => {
                if let Some(tally) = self.tally(sample.tid, &sample.stack) {
                    tally.samples += 1;
                }
            }
            EventKind::WaitSample(sample) => {
                let filter = self.scope.waits.as_ref();
                if filter.is_some_and(|filter| filter.lengths.contains(&sample.length()))
                    && let Some(tally) = self.tally(sample.tid, &sample.stack)
                {
                    tally.waited.get_or_insert_default().add(sample);
                }
            }
            EventKind::Tasks(sweep) => self.add_tasks(sweep),
            _ => {}
        }
    }

    fn add_tasks(&mut self, sweep: &TaskSweep) {
        let Some(filter) = &self.scope.waits else { return };
        if !self.scope.tids.is_empty() || self.scope.layers == Layers::Kernel {
            return;
        }
        if filter.lengths == WaitFilter::default().lengths {
            self.tasks.add(sweep, &filter.activities);
        } else {
            self.tasks_left_out = Some(sweep.kind);
        }
    }

    /// Sets aside an exited thread that had the same ids. Either the totals or the events of the
    /// new one may come first.
    fn make_way_for(&mut self, thread: &Thread, serial: Option<Serial>) {
        let ids = (thread.tid, thread.pid);
        let is_another = |account: &Account| account.serial.is_some() && account.serial != serial;
        if self.accounts.get(&ids).is_some_and(is_another) && self.exits.remove(&ids).is_some() {
            self.succeeded.extend(self.accounts.remove(&ids));
        }
    }

    fn tally(&mut self, tid: Tid, stack: &Option<Arc<Stack>>) -> Option<&mut Tally> {
        let thread = Arc::clone(self.threads.get(tid));
        let stack = stack.as_ref().map(|stack| self.frame_filter.apply(stack));
        Some(self.account(&thread)?.stacks.entry(stack).or_default())
    }

    fn account(&mut self, thread: &Arc<Thread>) -> Option<&mut Account> {
        let left_out = !thread.is_target()
            || (thread.in_kernel && self.scope.layers == Layers::User)
            || (thread.pid.is_some() && thread.pid == self.scope.without)
            || !(self.scope.tids.is_empty() || self.scope.tids.contains(&thread.tid));
        let new = || Account { thread: Arc::clone(thread), ..Account::default() };
        (!left_out).then(|| self.accounts.entry((thread.tid, thread.pid)).or_insert_with(new))
    }
}

impl Waited {
    fn add(&mut self, sample: &WaitSample) {
        let length = sample.length();
        if length == Nanos::ZERO {
            return;
        }
        if sample.weight > length {
            let blocked = sample.weight.scaled(sample.blocked.share_of(length));
            self.estimated[sample.blocked_as] += blocked;
            self.estimated[sample.queued_as] += sample.weight - blocked;
            self.estimated_waits += sample.weight.share_of(length);
        } else {
            self.exact[sample.blocked_as] += sample.blocked;
            self.exact[sample.queued_as] += sample.queued;
            self.waits.count += 1;
        }
        self.waits.longest = self.waits.longest.max(length);
        self.waits.still_blocked |= u64::from(sample.open && sample.queued == Nanos::ZERO);
    }
}

impl Sum for Account {
    fn thread_mut(&mut self) -> &mut Arc<Thread> {
        &mut self.thread
    }

    fn merge(&mut self, other: Self) {
        self.total.merge(&other.total);
        for (stack, added) in other.stacks {
            let tally = self.stacks.entry(stack).or_default();
            tally.samples += added.samples;
            let Some(added) = added.waited else { continue };
            let waited = tally.waited.get_or_insert_default();
            waited.exact.merge(&added.exact);
            waited.estimated.merge(&added.estimated);
            waited.waits.merge(&added.waits);
            waited.estimated_waits += added.estimated_waits;
        }
    }
}

impl Account {
    fn has_weight(&self, activities: &[Activity]) -> bool {
        self.stacks.values().any(|tally| tally.samples > 0)
            || activities.iter().any(|&activity| self.total[activity] > Nanos::ZERO)
    }

    /// For each of `activities`, the entries add up to the thread's total.
    fn entries(&self, activities: &[Activity], samples_missing: bool) -> Vec<Entry> {
        let nothing = Waited::default();
        let mut tallies: Vec<_> = (self.stacks.iter())
            .map(|(stack, tally)| (stack, tally.waited.as_deref().unwrap_or(&nothing)))
            .collect();
        if !self.stacks.contains_key(&None) {
            tallies.push((&None, &nothing));
        }
        // The placeholder comes first.
        tallies.sort_by_key(|(stack, _)| stack.as_ref().map(|stack| stack.id));

        let mut exact = vec![TimeSpent::default(); tallies.len()];
        let mut estimated = exact.clone();
        let mut unexplained = TimeSpent::default();
        for &activity in activities {
            let mut rest = self.total[activity];
            let claims = tallies.iter().map(|(_, tally)| tally.exact[activity]);
            rest = rest - share_out(rest, false, claims, &mut exact, activity);
            let claims = tallies.iter().map(|(_, tally)| tally.estimated[activity]);
            rest = rest - share_out(rest, !samples_missing, claims, &mut estimated, activity);
            unexplained[activity] = rest;
        }
        exact[0].merge(&unexplained);

        let shares = exact.into_iter().zip(estimated);
        let entry = |((stack, tally), (mut waited, estimated)): ((_, &Waited), (TimeSpent, _))| {
            waited.merge(&estimated);
            let claimed = activities.iter().map(|&activity| tally.estimated[activity]).sum();
            let short_waits = tally.estimated_waits * estimated.total().share_of(claimed);
            let mut waits = tally.waits;
            let count = short_waits.ceil() as u64;
            waits.merge(&Waits { count, estimated: count > 0, ..Waits::default() });
            let (thread, stack) = (Arc::clone(&self.thread), Option::clone(stack));
            let samples = self.stacks.get(&stack).map_or(0, |tally| tally.samples);
            Entry { thread, stack, samples, waited, waits }
        };
        tallies.into_iter().zip(shares).map(entry).collect()
    }
}

/// Meets the claims from `available`: cut in proportion if it falls short, and with `stretch`
/// raised in proportion if it is more. Returns what was given, to the nanosecond.
fn share_out(
    available: Nanos,
    stretch: bool,
    claims: impl Iterator<Item = Nanos> + Clone,
    shares: &mut [TimeSpent],
    activity: Activity,
) -> Nanos {
    let claimed: Nanos = claims.clone().sum();
    if claimed == Nanos::ZERO {
        return Nanos::ZERO;
    }
    let pool = if stretch { available } else { available.min(claimed) };
    let (mut met, mut given) = (Nanos::ZERO, Nanos::ZERO);
    for (claim, share) in claims.zip(shares) {
        met += claim;
        let due = Nanos((u128::from(met.0) * u128::from(pool.0) / u128::from(claimed.0)) as u64);
        share[activity] = due - given;
        given = due;
    }
    given
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::Script;
    use super::*;

    fn millis_by_leaf(profile: &Profile) -> Vec<(&str, f64)> {
        let row = |entry| (&*profile.frames(entry)[0].name, profile.weight(entry) as f64 / 1e6);
        profile.entries.iter().map(row).collect()
    }

    /// Two seconds in one stall, and two in tiny sleeps of which a tenth too few were sampled.
    fn stall_and_naps() -> Script {
        let mut script = Script::default();
        script.thread(1, "worker");
        script.wait(1, "stall < main", Activity::Sleep, 2000);
        script.estimate(1, "nap < main", 1, 1350);
        script.estimate(1, "doze < main", 1, 450);
        script.unsampled(1, Activity::Sleep, 2000);
        script
    }

    #[test]
    fn only_estimates_are_scaled_to_the_exact_total() {
        let profile = stall_and_naps().off_cpu();
        assert_eq!(millis_by_leaf(&profile), [("stall", 2000.0), ("nap", 1500.0), ("doze", 500.0)]);
        let waits = profile.entries.iter().map(|entry| (entry.waits.count, entry.waits.estimated));
        assert_eq!(waits.collect::<Vec<_>>(), [(1, false), (1500, true), (500, true)]);
        assert_eq!(profile.whole_share(), Some(1.0));
    }

    #[test]
    fn after_a_loss_the_missing_time_is_not_given_to_any_stack() {
        let scope = Scope { waits: Some(WaitFilter::default()), ..Scope::default() };
        let profile = stall_and_naps().profiler(scope).profile(true);
        let expected = [("stall", 2000.0), ("nap", 1350.0), ("doze", 450.0), ("[no stack]", 200.0)];
        assert_eq!(millis_by_leaf(&profile), expected);
        assert_eq!(profile.whole_share(), Some(0.95));
    }

    #[test]
    fn time_of_an_activity_without_estimates_stays_under_the_placeholder() {
        let mut script = stall_and_naps();
        script.unsampled(1, Activity::Io, 30);
        let profile = script.off_cpu();
        assert_eq!(millis_by_leaf(&profile)[3], ("[no stack]", 30.0));
        assert_eq!(profile.entries[3].waited[Activity::Io], Nanos::millis(30));
    }

    #[test]
    fn an_estimate_is_split_over_its_blocked_and_queued_parts() {
        let mut tally = Waited::default();
        tally.add(&WaitSample {
            tid: Tid(1),
            stack: None,
            blocked_as: Activity::Io,
            blocked: Nanos(30),
            queued_as: Activity::Runnable,
            queued: Nanos(10),
            weight: Nanos(1000),
            open: false,
        });
        let parts = [Activity::Io, Activity::Runnable].map(|activity| tally.estimated[activity]);
        assert_eq!(parts, [Nanos(750), Nanos(250)]);
    }

    #[test]
    fn filters_leave_out_other_activities_and_lengths() {
        let mut script = Script::default();
        script.thread(1, "worker");
        script.wait(1, "read", Activity::Io, 20);
        script.wait(1, "nap", Activity::Sleep, 20);
        script.estimate(1, "nap", 1, 50);
        let lengths = Nanos::millis(10)..=Nanos::millis(100);
        let waits = Some(WaitFilter { activities: vec![Activity::Sleep], lengths });
        let profile = script.profiler(Scope { waits, ..Scope::default() }).profile(false);
        assert_eq!(millis_by_leaf(&profile), [("nap", 20.0)]);
        assert_eq!(profile.entries[0].waits.count, 1);
    }

    #[test]
    fn a_reused_tid_keeps_its_threads_apart() {
        let mut script = Script::default();
        for (pid, comm, millis) in [(7, "first", 30), (8, "second", 10)] {
            script.process_thread(pid, 9, comm);
            script.wait(9, "nap", Activity::Sleep, millis);
        }
        let profile = script.off_cpu();
        let rows = profile.entries.iter().map(|entry| (&*entry.thread.comm, entry.waited.total()));
        let expected = [("first", Nanos::millis(30)), ("second", Nanos::millis(10))];
        assert_eq!(rows.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn threads_with_the_same_ids_in_turn_keep_their_own_waits() {
        let life = |comm, serial, millis| {
            let mut script = Script::default();
            script.thread(7, comm);
            script.wait(7, comm, Activity::Sleep, millis);
            script.exit(7);
            script.batch.threads[0].serial = Serial(serial);
            script.batch
        };
        for totals_come_first in [false, true] {
            let waits = Some(WaitFilter::default());
            let mut profiler = Profiler::new(Scope { waits, ..Scope::default() });
            profiler.add(&life("cc", 1, 30));
            let mut later = life("ld", 2, 10);
            if totals_come_first {
                let threads = std::mem::take(&mut later.threads);
                profiler.add(&Batch { threads, ..Batch::default() });
            }
            profiler.add(&later);

            let profile = profiler.profile(false);
            let comms: Vec<_> = profile.entries.iter().map(|entry| &entry.thread.comm).collect();
            assert_eq!(comms, ["cc", "ld"]);
            assert_eq!(millis_by_leaf(&profile), [("cc", 30.0), ("ld", 10.0)]);
            assert_eq!(profile.thread_count(), 2);
        }
    }

    #[test]
    fn old_exited_threads_are_merged_by_name_and_keep_their_totals() {
        let mut script = Script::default();
        for tid in 1..=6_000 {
            script.thread(tid, ["cc", "ld"][tid as usize % 2]);
            script.wait(tid, "read", Activity::Io, 3);
            script.run(tid, "parse", 1);
            script.exit(tid);
        }
        let period = Some(Period::Time(Nanos::millis(10)));
        let waits = Some(WaitFilter::default());
        let mut profiler = script.profiler(Scope { period, waits, ..Scope::default() });
        profiler.merge_exited();

        let profile = profiler.profile(false);
        assert_eq!((profile.entries.len(), profile.thread_count()), (2 * (4096 + 2), 6_000));
        assert_eq!((profile.samples(), profile.waited().total()), (6_000, Nanos::millis(18_000)));
        let merged = [("parse", 9520.0), ("parse", 9520.0), ("read", 2856.0), ("read", 2856.0)];
        assert_eq!(millis_by_leaf(&profile)[..4], merged);
        assert_eq!(profile.entries[0].thread.comm, "cc (exited)");
    }
}
