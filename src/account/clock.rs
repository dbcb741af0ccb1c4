//! One thread's state machine: the twin of bpf/account.h, by docs/definitions.md.

use crate::model::{Activity, Nanos, Ready, Recovery, State, Timestamp, Window};

/// A listing may still find a thread on its CPU this long after it was switched out.
pub const LISTING_LAG: Nanos = Nanos::millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// No switch since the capture began, so the current interval is cut by its start.
    Unseen,
    /// Created, and yet to run.
    New,
    On,
    Off,
    /// Events are missing, so nothing is known until the next switch.
    Lost,
    /// What it has done since its last switch is unknown, but a wake from here on starts a delay.
    Doubted,
}

/// The time from one switch of a thread to its next, in two parts: what the thread did first,
/// and what it did from `split`, where it became ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub start: Timestamp,
    pub split: Timestamp,
    pub end: Timestamp,
    pub first: Activity,
    pub second: Activity,
    /// It is a wait: the thread was off the CPU throughout, and had run before.
    pub is_wait: bool,
    /// Its start was seen.
    pub whole: bool,
    /// The moment of becoming ready was seen.
    pub has_delay: bool,
    /// An event is missing from it.
    pub damaged: bool,
}

impl Interval {
    pub fn window(&self) -> Window {
        Window::new(self.start, self.end)
    }

    pub fn parts(&self) -> [(Activity, Window); 2] {
        [
            (self.first, Window::new(self.start, self.split)),
            (self.second, Window::new(self.split, self.end)),
        ]
    }

    /// Makes the part of a run before `time` unknown.
    pub fn running_only_from(self, time: Timestamp) -> Self {
        if time <= self.start {
            return self;
        }
        let split = time.min(self.end);
        Self { first: Activity::Unknown, split, second: Activity::Running, ..self }
    }

    pub fn wait(&self) -> Option<Nanos> {
        (self.is_wait && self.whole).then(|| self.end - self.start)
    }

    pub fn delay(&self) -> Option<Nanos> {
        self.has_delay.then(|| self.end - self.split)
    }

    pub fn run(&self) -> Option<Nanos> {
        (self.first == Activity::Running && self.whole).then(|| self.end - self.start)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    phase: Phase,
    since: Timestamp,
    /// What the thread has been doing from `since`.
    activity: Activity,
    woken: Option<Timestamp>,
    /// The wake came after the switch-out, so later ones change nothing.
    woken_off_cpu: bool,
    woken_throttled: bool,
}

impl Clock {
    pub fn new(phase: Phase, since: Timestamp, activity: Activity) -> Self {
        Self { phase, since, activity, woken: None, woken_off_cpu: false, woken_throttled: false }
    }

    /// For a thread that existed when the capture began.
    pub fn unseen(start: Timestamp) -> Self {
        Self::new(Phase::Unseen, start, Activity::Unknown)
    }

    pub fn created(now: Timestamp) -> Self {
        Self::new(Phase::New, now, Activity::Runnable)
    }

    pub fn is_unseen(&self) -> bool {
        self.phase == Phase::Unseen
    }

    /// Whether neither an event nor a listing has told anything of the thread.
    pub fn is_unlisted(&self) -> bool {
        self.is_unseen() && self.activity == Activity::Unknown
    }

    pub fn is_on_cpu(&self) -> bool {
        self.phase == Phase::On
    }

    /// Whether its present run began so long before `time` that a listing must have seen it.
    pub fn was_running_at(&self, time: Timestamp) -> bool {
        self.is_on_cpu() && self.since + LISTING_LAG < time
    }

    /// Takes a listing's word for a thread that has not switched.
    pub fn listed(&mut self, activity: Activity) {
        if self.is_unseen() && !self.woken_off_cpu {
            self.activity = activity;
        }
    }

    /// Makes everything from the last switch to the next unknown.
    pub fn lose_track(&mut self) {
        *self = Self::new(Phase::Lost, self.since, Activity::Unknown);
    }

    /// Takes up a lost thread again. Returns the time before that which stays unknown, and is empty
    /// if the thread has not moved. `None` if its events tell more than the recovery does.
    pub fn recover(&mut self, recovery: &Recovery) -> Option<Interval> {
        if self.phase != Phase::Lost || recovery.since < self.since {
            return None;
        }
        let gap = self.unknown(recovery.since);
        let phase = match recovery.activity {
            _ if !recovery.since_switch => Phase::Unseen,
            Activity::Running => Phase::On,
            _ => Phase::Off,
        };
        *self = Self::new(phase, recovery.since, recovery.activity);
        Some(gap)
    }

    /// Makes everything from the last switch to now unknown.
    pub fn doubt(&mut self) {
        if self.phase != Phase::Lost {
            *self = Self::new(Phase::Doubted, self.since, Activity::Unknown);
        }
    }

    pub fn wake(&mut self, now: Timestamp, throttled: bool) {
        if !self.woken_off_cpu {
            self.woken = Some(now);
            self.woken_off_cpu = self.phase != Phase::On;
            self.woken_throttled = throttled;
        }
    }

    /// Ends a wait. `ready` is the wake event that is being fed, if any.
    #[inline]
    pub fn switch_in(&mut self, now: Timestamp, ready: Option<Ready>) -> Interval {
        let mut wait = self.open(now);
        match self.phase {
            Phase::On | Phase::Lost => wait = self.unknown(now),
            Phase::Off if !wait.has_delay => match (self.woken, ready) {
                // The waking overtook the switch-out.
                (Some(_), Some(Ready::Waking)) => (wait.split, wait.has_delay) = (self.since, true),
                _ => wait.damaged = ready.is_some(),
            },
            // The listing was overtaken, or there was none.
            Phase::Unseen if !wait.has_delay && !self.activity.is_queued() => {
                (wait.first, wait.split, wait.is_wait) = (Activity::Unknown, wait.end, true);
            }
            _ => {}
        }
        *self = Self::new(Phase::On, now, Activity::Running);
        wait
    }

    /// Ends a run. `on_cpu` is whether the last switch of this CPU was to this thread, and `None`
    /// at the CPU's first switch.
    #[inline]
    pub fn switch_out(&mut self, now: Timestamp, state: State, on_cpu: Option<bool>) -> Interval {
        let ran_from_start = self.phase == Phase::Unseen
            && on_cpu.is_none()
            && self.woken.is_none()
            && !self.activity.is_blocked();
        let run = if ran_from_start || (self.phase == Phase::On && on_cpu != Some(false)) {
            let (first, whole) = (Activity::Running, !ran_from_start);
            Interval { first, whole, damaged: false, ..self.unknown(now) }
        } else {
            self.without_switch_in(now)
        };
        let woken = self.woken.filter(|_| self.phase == Phase::On || self.woken_off_cpu);
        let woken_throttled = self.woken_throttled;
        *self = Self { woken, woken_throttled, ..Self::new(Phase::Off, now, state.activity()) };
        run
    }

    /// The interval that is under way, as if it ended now.
    #[inline]
    pub fn open(&self, now: Timestamp) -> Interval {
        let now = now.max(self.since);
        let mut interval = Interval {
            first: self.activity,
            second: if self.woken_throttled { Activity::Throttled } else { Activity::Runnable },
            is_wait: self.phase == Phase::Off
                || self.activity.is_blocked()
                || (self.phase == Phase::Unseen && self.activity.is_queued()),
            whole: self.phase != Phase::Unseen,
            damaged: self.phase == Phase::Doubted,
            ..self.unknown(now)
        };
        match (self.phase, self.woken_in_wait()) {
            (Phase::On | Phase::Lost, _) => {}
            (Phase::Unseen, Some(woken)) => {
                // Whatever a listing said, a thread that is woken was blocked.
                if !self.activity.is_blocked() {
                    interval.first = Activity::Sleep;
                }
                (interval.split, interval.has_delay, interval.is_wait) =
                    (woken.min(now), true, true);
            }
            _ if self.activity.is_queued() => {
                (interval.split, interval.second) = (self.since, self.activity);
                interval.has_delay = interval.whole;
            }
            (_, Some(woken)) => (interval.split, interval.has_delay) = (woken.min(now), true),
            (_, None) => {}
        }
        interval
    }

    /// The same, checked against a listing. A switch-in that reached no tracer would otherwise
    /// pass for a wait that is still going on.
    pub fn open_as_listed(&self, now: Timestamp, is_on_cpu: bool) -> Interval {
        let open = self.open(now);
        let seems_to_wait = open.first.is_blocked() || open.first.is_queued();
        let quiet_for = now - self.woken_in_wait().unwrap_or(self.since);
        if is_on_cpu && seems_to_wait && quiet_for > LISTING_LAG {
            self.without_switch_in(now)
        } else {
            open
        }
    }

    /// Only a sleep before the missing event is certain.
    fn without_switch_in(&self, now: Timestamp) -> Interval {
        match self.woken_in_wait().filter(|_| self.activity.is_blocked()) {
            Some(woken) => {
                Interval { first: self.activity, split: woken.min(now), ..self.unknown(now) }
            }
            None => self.unknown(now),
        }
    }

    fn woken_in_wait(&self) -> Option<Timestamp> {
        self.woken.filter(|_| self.woken_off_cpu).map(|woken| woken.max(self.since))
    }

    /// The interval that is under way, if nothing is known of it.
    pub fn unknown(&self, now: Timestamp) -> Interval {
        let end = now.max(self.since);
        Interval {
            start: self.since,
            split: end,
            end,
            first: Activity::Unknown,
            second: Activity::Unknown,
            is_wait: false,
            whole: false,
            has_delay: false,
            damaged: true,
        }
    }
}
