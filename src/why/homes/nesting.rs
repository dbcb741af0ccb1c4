//! Finds a crew's home among the sites whose calls do not tell.
//!
//! Two paths from a thread's entry share some functions, and then part. The wait on one branch is in
//! the middle of work if the work is on that branch too. Where too little work is seen, the names on
//! the branches decide, and last their lengths.

use std::sync::Arc;

use crate::known_frames::{Intent, LockKind, split_layers};
use crate::model::{Call, FileKind, Stack};
use crate::why::timeline::{Path, Purpose, Timeline, WaitSite};

/// On-CPU samples show where the work is if at least this many,
const MIN_SAMPLES: usize = 6;
/// and this share of all, lie in the program's code on one branch. Waiting itself costs kernel time.
const WORK_SHARE: f64 = 0.6;
/// Waiting for work takes a wrapper or so. A branch that is this much longer holds more than that.
const MUCH_DEEPER: usize = 2;

/// Where a crew is known to work.
pub struct Work<'a> {
    sites: Vec<&'a WaitSite>,
    /// The paths of the on-CPU samples that fell outside the kernel.
    samples: Vec<Path>,
    /// So many samples are needed to mark a branch.
    enough: usize,
}

impl<'a> Work<'a> {
    pub fn new<'b>(
        sites: Vec<&'a WaitSite>,
        samples: impl Iterator<Item = &'b Arc<Stack>> + Clone,
    ) -> Self {
        let enough = MIN_SAMPLES.max((samples.clone().count() as f64 * WORK_SHARE) as usize);
        let is_in_program = |stack: &&Arc<Stack>| matches!(split_layers(&stack.frames), ([], _));
        let in_program: Vec<_> = samples.filter(is_in_program).collect();
        let needed = in_program.iter().filter(|_| in_program.len() >= enough);
        Self { sites, samples: needed.map(|stack| Path::without_intents(stack)).collect(), enough }
    }

    /// How many of a path's functions also lead to a wait that is evidently work.
    fn depth_of_waits_on(&self, path: &Path) -> usize {
        self.sites.iter().map(|site| site.path.shared_with(path)).max().unwrap_or(0)
    }

    /// How many of a path's functions hold most of the CPU time.
    fn depth_of_samples_on(&self, path: &Path) -> usize {
        let mut depths: Vec<usize> = self.samples.iter().map(|own| own.shared_with(path)).collect();
        depths.sort_unstable();
        depths.into_iter().nth_back(self.enough - 1).unwrap_or(0)
    }
}

/// What ends the waits at a site. The later kinds are likelier to be homes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// The end of a child or of a thread.
    Exit,
    Timer,
    /// Something that another thread or process does.
    Event,
    /// It is evidently a home.
    Home,
}

pub struct Candidate<'a> {
    pub site: &'a WaitSite,
    kind: Kind,
    /// Several threads await the same signal here, as the workers of a pool do.
    is_shared: bool,
    wait_depth: usize,
    sample_depth: usize,
}

impl<'a> Candidate<'a> {
    pub fn new(timeline: &Timeline, site: &'a WaitSite, is_home: bool, work: &Work) -> Self {
        let signal = timeline.locks.get(site.lock);
        let is_join = signal.is_some_and(|signal| signal.kind() == LockKind::Join);
        let kind = match site.manner.call {
            _ if is_home => Kind::Home,
            Some(Call::Child) => Kind::Exit,
            _ if is_join => Kind::Exit,
            _ if site.is_timer() => Kind::Timer,
            _ => Kind::Event,
        };
        Self {
            site,
            kind,
            is_shared: signal.is_some_and(|signal| signal.usage.has_several_waiters()),
            wait_depth: work.depth_of_waits_on(&site.path),
            sample_depth: work.depth_of_samples_on(&site.path),
        }
    }

    /// A sleep or a child that comes once is a step of the program, and no home.
    fn can_be_home(&self) -> bool {
        self.kind >= Kind::Event || (self.kind == Kind::Timer && self.site.usage.waits > 1)
    }

    /// Whether the way in which its waits end suggests a request, or a slot that is passed on.
    fn looks_like_work(&self) -> bool {
        let usage = &self.site.usage;
        self.site.follows_request() || usage.ended_by_fellow * 2 > usage.waits
    }

    /// Whether this wait is part of the work for which the thread waits at `home`.
    fn is_inside(&self, home: &Self) -> bool {
        let shared = self.site.path.shared_with(&home.site.path);
        let are_comparable = self.site.path.is_known && home.site.path.is_known;
        if !are_comparable || self.kind == Kind::Home || !home.can_be_home() {
            return false;
        }
        let by_work = |own: usize, homes: usize| match (own > shared, homes > shared) {
            (true, false) => Some(true),
            (false, true) if home.kind != Kind::Home || self.kind == Kind::Event => Some(false),
            _ => None,
        };
        by_work(self.wait_depth, home.wait_depth)
            .or_else(|| self.is_inside_by_names(home, shared))
            .or_else(|| by_work(self.sample_depth, home.sample_depth))
            .unwrap_or_else(|| self.is_inside_by_depth(home, shared))
    }

    fn is_inside_by_names(&self, home: &Self, shared: usize) -> Option<bool> {
        match (self.site.path.intent_from(shared), home.site.path.intent_from(shared)) {
            // What is received from a server is an answer, and a parked thread may await anything.
            (Some(Intent::AwaitsWork), _) if self.site.manner.file == Some(FileKind::Connected) => {
                None
            }
            (Some(intent), _) => Some(intent != Intent::AwaitsWork),
            (None, Some(Intent::AwaitsWork)) if self.kind != Kind::Event => {
                Some(self.site.path.depth > shared)
            }
            (None, Some(Intent::AwaitsResource | Intent::Retries)) if home.kind != Kind::Home => {
                Some(false)
            }
            _ => None,
        }
    }

    fn is_inside_by_depth(&self, home: &Self, shared: usize) -> bool {
        let depth = self.site.path.depth.saturating_sub(shared);
        let homes_depth = home.site.path.depth.saturating_sub(shared);
        let is_much_deeper = depth >= homes_depth + MUCH_DEEPER;
        if depth == 0 {
            return false;
        }
        match (self.kind, home.kind) {
            (Kind::Exit, _) | (Kind::Timer, Kind::Home) => true,
            // Beside a pool's signal, a call that few programs wait for work in is part of a job.
            _ if self.site.manner.call == Some(Call::Other)
                && (home.is_shared || home.kind == Kind::Home) =>
            {
                true
            }
            (Kind::Timer, Kind::Timer) => depth > homes_depth,
            (Kind::Timer, _) => {
                homes_depth < depth + MUCH_DEEPER
                    && !(homes_depth > depth && home.looks_like_work())
            }
            _ if self.site.manner.file == Some(FileKind::Connected)
                && self.site.usage.on_tcp == 0 =>
            {
                true
            }
            // Threads that take turns at an event loop wake each other, and wait beside its poll.
            (_, Kind::Home) if home.site.manner.file == Some(FileKind::Epoll) => {
                homes_depth == 0 || is_much_deeper
            }
            (_, Kind::Home) => homes_depth == 0 || is_much_deeper || self.looks_like_work(),
            (_, Kind::Timer) => is_much_deeper || (depth > homes_depth && self.looks_like_work()),
            _ => {
                is_much_deeper
                    || (depth > homes_depth && (homes_depth == 0 || self.looks_like_work()))
            }
        }
    }
}

/// The purpose of each candidate, in their order.
pub fn purposes(candidates: &[Candidate]) -> Vec<Purpose> {
    let is_inside_another = |candidate: &Candidate| {
        let mut others = candidates.iter().filter(|other| other.site.id != candidate.site.id);
        others.any(|other| candidate.is_inside(other) && !other.is_inside(candidate))
    };
    let (inner, outer): (Vec<_>, Vec<_>) = candidates.iter().partition(|it| is_inside_another(it));
    let likeliest = outer.iter().max_by_key(|outer| (outer.kind, outer.site.usage.waits));
    let purpose_of = |candidate: &Candidate| {
        let is_likeliest = likeliest.is_some_and(|best| {
            best.site.id == candidate.site.id
                || (best.site.manner == candidate.site.manner
                    && best.site.path.is_same_as(&candidate.site.path))
        });
        let has_inner = inner.iter().any(|inner| inner.is_inside(candidate));
        let is_futex = candidate.site.manner.call == Some(Call::Futex);
        match (candidate.kind, candidate.site.path.intent_near_end()) {
            (Kind::Home, _) => Purpose::Idle,
            _ if inner.iter().any(|inner| inner.site.id == candidate.site.id) => Purpose::Working,
            _ if has_inner => Purpose::Idle,
            // A thread that is stuck throughout never shows its home.
            (Kind::Event, Some(Intent::AwaitsResource)) if is_futex => Purpose::Working,
            (Kind::Timer, Some(Intent::Retries)) => Purpose::Working,
            (_, Some(Intent::AwaitsWork)) if is_futex || !is_likeliest => Purpose::Idle,
            _ if candidate.is_shared => Purpose::Idle,
            _ if is_likeliest => Purpose::LikelyIdle,
            _ => Purpose::Undecided,
        }
    };
    candidates.iter().map(purpose_of).collect()
}
