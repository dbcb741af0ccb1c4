//! Sorts the threads into groups that do the same job, and draws up each group's account.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::group_parts::{GroupPart, PartReader, TimeDivision};
use crate::known_frames::{entry_function, is_runtime, split_layers};
use crate::model::names::{family, shortened};
use crate::model::{Nanos, Pid, TimeSpent, Window};
use crate::why::attribute::{Edge, Part, PeriodKey, PeriodOwner, Periods};
use crate::why::report::{GroupAccount, PeriodSummary};
use crate::why::stats::Coverage;
use crate::why::timeline::{SiteId, ThreadKey, WaitSite};

/// A period is slow from this length on,
const SLOW_PERIOD: Nanos = Nanos::millis(50);
/// or from this one, if it is also [`STANDS_OUT`] times as long as a typical one.
const SLOW_AMONG_QUICK: Nanos = Nanos::millis(25);
const STANDS_OUT: f64 = 4.0;
/// Work comes from other threads if they have ended this many of the waits at home, and most of them.
const MIN_HANDOVERS: u64 = 3;
const MAX_NAME_WIDTH: usize = 48;

/// Where a group's work comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Demand {
    /// Its language runtime gives it work, such as collecting garbage.
    Runtime,
    /// It is never seen to wait for work.
    Unknown,
    /// It wakes by itself, or is never woken.
    Timer,
    /// Other threads or processes hand it work.
    Threads,
    /// It serves clients on sockets.
    Clients,
}

#[derive(Debug)]
pub struct ThreadGroup {
    pub threads: Vec<ThreadKey>,
    pub account: GroupAccount,
    /// These are in the order of the account's parts.
    pub parts: Vec<GroupPart>,
    /// The time of each thread, in the order of `threads`.
    pub divisions: Vec<TimeDivision>,
    pub demand: Demand,
    /// The sites at which it waits for work.
    pub homes: Vec<SiteId>,
}

impl ThreadGroup {
    /// The time in its slow periods, including those that the window cuts.
    pub fn slow_time(&self) -> Nanos {
        self.parts.iter().map(|part| part.slow_time).sum()
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum GroupKey<'a> {
    Crew(SiteId),
    /// Threads that have blocked at no site with a stack are alike if they have one name and process.
    Name(&'a str, Option<Pid>),
}

/// Returns the group with the most working time first.
pub fn groups(
    reader: &PartReader,
    times: &FxHashMap<ThreadKey, TimeSpent>,
    window: Window,
) -> Vec<ThreadGroup> {
    let timeline = reader.timeline;
    let threads: Vec<ThreadKey> =
        times.keys().map(|key| ThreadKey { thread: timeline.latest(key), ..*key }).collect();
    let mut by_key = BTreeMap::<GroupKey, Vec<ThreadKey>>::new();
    for thread in &threads {
        let crew = reader.sites_of(thread).find(|site| site.stack.is_some()).map(|site| site.crew);
        // Without stacks, the short-lived commands of a script would each be a group.
        let process = thread.pid.filter(|_| times[thread].total() == window.length());
        let key = crew.map_or(GroupKey::Name(family(thread), process), GroupKey::Crew);
        by_key.entry(key).or_default().push(thread.clone());
    }

    let mut periods = FxHashMap::<PeriodOwner, Vec<_>>::default();
    for (key, of_key) in &reader.work.periods {
        periods.entry(key.owner).or_default().push((key, of_key));
    }
    let mut groups = Vec::new();
    for mut threads in by_key.into_values() {
        threads.sort();
        let sites = threads
            .iter()
            .flat_map(|thread| reader.sites_of(thread))
            .map(|site| PeriodOwner::Site(site.id));
        let owners = sites.chain(threads.iter().map(|thread| PeriodOwner::Thread(thread.serial)));
        let own_periods: Vec<_> =
            owners.filter_map(|owner| periods.remove(&owner)).flatten().collect();
        groups.push(group(reader, threads, times, &own_periods, window));
    }
    groups.sort_by_key(|group| Reverse(group.account.working));
    tell_namesakes_apart(reader, &mut groups);
    groups
}

fn group(
    reader: &PartReader,
    threads: Vec<ThreadKey>,
    times: &FxHashMap<ThreadKey, TimeSpent>,
    periods: &[(&PeriodKey, &Periods)],
    window: Window,
) -> ThreadGroup {
    let table = &reader.timeline.sites;
    let any_site = threads
        .iter()
        .flat_map(|thread| reader.sites_of(thread))
        .max_by_key(|site| site.stack.is_some());
    let crew = table.crew_of(any_site.map(|site| site.id));
    let sites = crew.iter().flat_map(|crew| &crew.sites).filter_map(|&id| table.get(id));
    let homes: Vec<&WaitSite> = sites.filter(|site| site.purpose.is_idle()).collect();
    let has_backlog = crew.is_some_and(|crew| crew.has_backlog);

    let (whole, with_cut) = sort_periods(reader, periods, !homes.is_empty());
    let [p50, p99] = whole.lengths.quantiles([0.5, 0.99]);
    let slow_from =
        p50.map_or(SLOW_PERIOD, |p50| p50.scaled(STANDS_OUT).clamp(SLOW_AMONG_QUICK, SLOW_PERIOD));

    let divisions: Vec<_> =
        threads.iter().map(|thread| reader.divide(thread, &times[thread])).collect();
    let parts =
        reader.gather(&threads, &divisions, &whole, &with_cut.parts_of_those_over(slow_from));
    let working: Nanos = parts.iter().map(|part| part.shown.time).sum();
    let account = GroupAccount {
        name: name_of(&threads),
        function: None,
        threads: threads.len(),
        tids: threads.iter().map(|thread| thread.tid).collect(),
        tasks: None,
        idle: divisions.iter().map(|division| division.idle).sum(),
        working,
        undecided: divisions.iter().map(|division| division.undecided).sum(),
        saturated: saturation(reader, &divisions, working, window),
        periods: PeriodSummary { count: whole.lengths.count, p50, p99, worst: whole.lengths.max() },
        parts: parts.iter().map(|part| part.shown.clone()).collect(),
    };
    let demand = if has_backlog { Demand::Clients } else { demand_at(&homes, threads.len()) };
    let homes = homes.iter().map(|site| site.id).collect();
    ThreadGroup { threads, account, parts, divisions, demand, homes }
}

/// Returns the periods that were seen whole, and those together with the ones that the window cuts.
fn sort_periods(
    reader: &PartReader,
    periods: &[(&PeriodKey, &Periods)],
    has_home: bool,
) -> (Periods, Periods) {
    // A site that passed for a home for a while may have turned out to be none.
    let is_real = |edge| match edge {
        Edge::Home(site) => {
            reader.timeline.sites.get(site).is_some_and(|site| site.purpose.is_idle())
        }
        _ => true,
    };
    let mut whole = Periods::default();
    let mut with_cut = Periods::default();
    for (key, periods) in periods.iter().filter(|(key, _)| is_real(key.start) && is_real(key.end)) {
        match (key.start, key.end) {
            // A thread that lives for one job has no other period.
            (Edge::Life, Edge::Life) if !has_home => whole.merge(periods),
            // Starting up and shutting down are no part of the work.
            (Edge::Life, _) | (_, Edge::Life) => {}
            (Edge::Window, _) | (_, Edge::Window) if has_home => with_cut.merge(periods),
            (Edge::Window, _) | (_, Edge::Window) => {}
            _ => whole.merge(periods),
        }
    }
    with_cut.merge(&whole);
    (whole, with_cut)
}

fn demand_at(homes: &[&WaitSite], threads: usize) -> Demand {
    if homes.iter().any(|site| site.is_runtime_at_rest) {
        return Demand::Runtime;
    }
    let demand = |site: &&WaitSite| {
        let is_handed_work = site.usage.ended_by_thread >= MIN_HANDOVERS.max(site.usage.waits / 2);
        if site.awaits_clients() {
            Demand::Clients
        } else if is_handed_work || (threads > 1 && !site.is_timer()) || site.is_long_poll {
            Demand::Threads
        } else {
            Demand::Timer
        }
    };
    homes.iter().map(demand).max().unwrap_or(Demand::Unknown)
}

/// A thread in an undecided wait may be idle, so it counts as that.
fn saturation(
    reader: &PartReader,
    divisions: &[TimeDivision],
    working: Nanos,
    window: Window,
) -> f64 {
    let resting: FxHashSet<Part> =
        divisions.iter().flat_map(|division| &division.resting).copied().collect();
    let mut coverage = Coverage::new(window.start);
    for totals in resting.iter().filter_map(|part| reader.work.parts.get(part)) {
        coverage.merge(totals.coverage.clone());
    }
    (1.0 - coverage.share_until(window.end)).min(working.share_of(window.length()))
}

fn name_of(threads: &[ThreadKey]) -> String {
    let first = &threads[0];
    let is_numbered = threads.iter().any(|thread| thread.comm != first.comm);
    let name = if is_numbered { format!("{}*", family(first)) } else { first.comm.clone() };
    shortened(&name, MAX_NAME_WIDTH)
}

/// Gives each group whose name another has too the outermost function that sets it apart.
fn tell_namesakes_apart(reader: &PartReader, groups: &mut [ThreadGroup]) {
    let callers_of = |group: &ThreadGroup| {
        let home = group.homes.iter().find_map(|&id| reader.timeline.sites.get(id)?.stack.as_ref());
        let stack =
            home.or_else(|| group.parts.iter().find_map(|part| part.shown.stack.as_ref()))?;
        let entry = &entry_function(stack)?.name;
        let (_, user) = split_layers(&stack.frames);
        let calls = user.iter().rev().skip_while(|frame| frame.name != *entry);
        Some(
            calls
                .filter(|frame| frame.named && !is_runtime(frame))
                .map(|frame| frame.name.clone())
                .collect(),
        )
    };
    let paths: Vec<Vec<String>> =
        groups.iter().map(|group| callers_of(group).unwrap_or_default()).collect();
    let mut prefix_counts = FxHashMap::<(String, &[String]), usize>::default();
    for (group, path) in groups.iter().zip(&paths) {
        for length in 0..=path.len() {
            *prefix_counts.entry((group.account.name.clone(), &path[..length])).or_default() += 1;
        }
    }
    for (group, path) in groups.iter_mut().zip(&paths) {
        let is_unique =
            |&length: &usize| prefix_counts[&(group.account.name.clone(), &path[..length])] == 1;
        let own_function =
            (0..=path.len()).find(is_unique).and_then(|length| path[..length].last());
        group.account.function = own_function.map(|function| shortened(function, MAX_NAME_WIDTH));
    }
}
