//! The parts into which a thread's time is divided, and what is added up about each kind of wait.

use super::blame::{Blame, blame_thread};
use super::walk::{BlameWalk, WalkEnd};
use crate::model::{Activity, Arrival, Distribution, Inode, Nanos, Tid, Timestamp, Turn, Window};
use crate::why::stats::{Coverage, LookupBudget, TopK};
use crate::why::timeline::{LockId, ObjectId, Purpose, SiteId, Timeline, Wait};

/// A list of parts has no more entries. The time of further ones stays undecided.
const MAX_PARTS: usize = 64;
const MAX_STUCK_FILES: usize = 8;
/// Linux delays an acknowledgement by 40 ms, which its timers round up.
const DELAYED_ACKNOWLEDGEMENT: std::ops::Range<Nanos> = Nanos::millis(35)..Nanos::millis(55);

/// Waits at one site. Whether they are idle or working is decided at the end of the window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block {
    pub site: SiteId,
    /// The other end of a socket or pipe, if that has a name.
    pub peer: Option<ObjectId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    Running,
    /// Running, in a busy period that has a lot of that. It may be in other functions than usual.
    LongRun,
    StolenByHypervisor,
    StolenByInterrupts,
    /// [`Activity::Runnable`] or [`Activity::Throttled`].
    Queued(Activity),
    /// Stopped by a language runtime.
    Paused,
    Blocked(Block),
    /// The time from a request to its answer, during which an event loop is free for other things.
    /// It is no part of the thread's own time.
    Answer(Block),
}

impl Part {
    pub fn block(self) -> Option<Block> {
        match self {
            Self::Blocked(block) | Self::Answer(block) => Some(block),
            _ => None,
        }
    }
}

/// Time by part. There are seldom more than a few.
#[derive(Clone, Debug, Default)]
pub struct PartTimes(Vec<(Part, Nanos)>);

impl PartTimes {
    pub fn add(&mut self, part: Part, time: Nanos) {
        if let Some((_, sum)) = self.0.iter_mut().find(|(own, _)| *own == part) {
            *sum += time;
        } else if time > Nanos::ZERO && self.0.len() < MAX_PARTS {
            self.0.push((part, time));
        }
    }

    /// Takes away up to this much, and returns how much that was.
    pub fn remove(&mut self, part: Part, most: Nanos) -> Nanos {
        let Some((_, sum)) = self.0.iter_mut().find(|(own, _)| *own == part) else {
            return Nanos::ZERO;
        };
        let removed = most.min(*sum);
        *sum = *sum - removed;
        removed
    }

    pub fn add_scaled(&mut self, other: &Self, factor: f64) {
        other.iter().for_each(|(part, time)| self.add(part, time.scaled(factor)));
    }

    pub fn of(&self, part: Part) -> Nanos {
        self.iter().find(|&(own, _)| own == part).map_or(Nanos::ZERO, |(_, time)| time)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Part, Nanos)> {
        self.0.iter().copied()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// The waiting on TCP sockets, by what the socket says of each wait.
#[derive(Clone, Copy, Debug, Default)]
pub struct TcpTimes {
    /// Nagle's algorithm at one end waited for an acknowledgement that the other end delayed.
    pub nagle: Nanos,
    pub retransmitting: Nanos,
    /// The wait was not much longer than a round trip.
    pub in_transit: Nanos,
    /// The request had long been acknowledged.
    pub at_peer: Nanos,
    /// The latest that was measured.
    pub round_trip: Option<Nanos>,
}

impl TcpTimes {
    fn add(&mut self, length: Nanos, turn: Turn, arrival: Arrival, is_woken_by_thread: bool) {
        let is_delayed_acknowledgement =
            !is_woken_by_thread && DELAYED_ACKNOWLEDGEMENT.contains(&length);
        // A peer that delays its acknowledgements lengthens the average, but by no more than that.
        let is_congested = arrival.round_trip >= DELAYED_ACKNOWLEDGEMENT.end;
        let round_trip = if is_congested { arrival.round_trip } else { arrival.least_round_trip };
        self.round_trip = Some(round_trip);
        if arrival.has_retransmitted {
            self.retransmitting += length;
        } else if round_trip.share_of(length) >= 0.5 {
            self.in_transit += length;
        } else if (turn.holds_data_back && DELAYED_ACKNOWLEDGEMENT.contains(&length))
            || (turn.owes_acknowledgement && is_delayed_acknowledgement)
        {
            self.nagle += length;
        } else if arrival.is_answer
            && (is_woken_by_thread || arrival.round_trip.share_of(length) < 0.5)
        {
            self.at_peer += length;
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.nagle += other.nagle;
        self.retransmitting += other.retransmitting;
        self.in_transit += other.in_transit;
        self.at_peer += other.at_peer;
        self.round_trip = self.round_trip.max(other.round_trip);
    }
}

/// All threads' waits in one part.
#[derive(Clone, Debug)]
pub struct PartTotals {
    pub lengths: Distribution,
    /// When any thread was in such a wait.
    pub coverage: Coverage,
    /// The locks and signals that were awaited.
    pub locks: TopK<LockId, 16>,
    /// What the threads that ended the waits did meanwhile.
    pub wakers: TopK<Blame, 128>,
    /// The waiting for which wakers were looked up, scaled to all of it.
    pub examined: Nanos,
    /// The part of that in which the waker was waiting for work, if it shares the waiter's futex or
    /// process. It is not among `wakers`.
    pub wakers_idle: Nanos,
    /// The stored files that were awaited.
    pub files: TopK<ObjectId, 32>,
    /// The files of the waits that had not ended by the end of the window.
    pub stuck_on: Vec<Inode>,
    pub tcp: TcpTimes,
    lookups: LookupBudget,
}

impl PartTotals {
    pub(super) fn new(start: Timestamp) -> Self {
        Self {
            lengths: Distribution::default(),
            coverage: Coverage::new(start),
            locks: TopK::default(),
            wakers: TopK::default(),
            examined: Nanos::ZERO,
            wakers_idle: Nanos::ZERO,
            files: TopK::default(),
            stuck_on: Vec::new(),
            tcp: TcpTimes::default(),
            lookups: LookupBudget::default(),
        }
    }

    /// `span` is the wait's blocked part, or for an answer the time since its request.
    pub(super) fn add(&mut self, wait: &Wait, span: Window) {
        self.lengths.record(span.length(), span.end);
        self.coverage.add(span);
        if let Some(lock) = wait.state.blocked_on.lock {
            self.locks.add(lock, span.length());
        }
        if let Some(arrival) = wait.arrival {
            let turn = wait.file.and_then(|file| file.turn).unwrap_or_default();
            self.tcp.add(span.length(), turn, arrival, wait.state.waker.is_some());
        }
        let Some(file) = wait.file else { return };
        if let Some(object) =
            wait.state.blocked_on.object.filter(|_| wait.state.activity != Activity::Sleep)
        {
            self.files.add(object, span.length());
        }
        if wait.clipped.end
            && self.stuck_on.len() < MAX_STUCK_FILES
            && !self.stuck_on.contains(&file.inode)
        {
            self.stuck_on.push(file.inode);
        }
    }

    /// Looks up what the waker did. One that only waited in the same place has held nobody up.
    pub(super) fn blame_waker(
        &mut self,
        timeline: &Timeline,
        waiter: Tid,
        wait: &Wait,
        span: Window,
    ) {
        let Some(factor) = self.lookups.draw(span) else { return };
        self.examined += span.length().scaled(factor);
        let process = timeline.find(waiter).and_then(|waiter| waiter.pid);
        let add_waker = |end: WalkEnd| {
            let is_idle = timeline
                .sites
                .get(end.state.site)
                .is_some_and(|site| site.purpose == Purpose::Idle);
            let is_colleague = wait.state.blocked_on.lock.is_some() || end.thread.pid == process;
            if is_idle && is_colleague {
                self.wakers_idle += end.span.length().scaled(factor);
            } else if end.state.site.is_none() || end.state.site != wait.state.site {
                blame_thread(timeline, end.thread, end.state, end.span, |blame, time| {
                    self.wakers.add(blame, time.scaled(factor));
                });
            }
        };
        BlameWalk::to_holders(timeline, waiter, add_waker).follow(&wait.state, span);
    }
}
