//! What a thread is doing, and the state in which it leaves a CPU.

use std::ops::{Index, IndexMut};

use serde::Serialize;

use super::{Call, Nanos};

/// Every nanosecond of a thread's life belongs to one of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    #[default]
    Unknown,
    Running,
    /// Waiting for a CPU.
    Runnable,
    /// Waiting for its cgroup's CPU quota.
    Throttled,
    /// Blocked, and neither of the next two: S, I, T, t and P.
    Sleep,
    /// Blocked on a block device.
    Io,
    /// Any other D state.
    Uninterruptible,
}

impl Activity {
    /// In the order of their discriminants.
    pub const ALL: [Self; 7] = [
        Self::Unknown,
        Self::Running,
        Self::Runnable,
        Self::Throttled,
        Self::Sleep,
        Self::Io,
        Self::Uninterruptible,
    ];

    pub fn is_blocked(self) -> bool {
        matches!(self, Self::Sleep | Self::Io | Self::Uninterruptible)
    }

    /// fsync also waits, without the mark of I/O, for the thread that writes the journal.
    pub fn is_disk(self, call: Option<Call>) -> bool {
        self == Self::Io || (self == Self::Uninterruptible && call == Some(Call::Sync))
    }

    /// Whether the thread wants a CPU and has none.
    pub fn is_queued(self) -> bool {
        matches!(self, Self::Runnable | Self::Throttled)
    }
}

/// Time, split by activity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimeSpent([Nanos; Activity::ALL.len()]);

impl TimeSpent {
    pub fn from_fn(time_of: impl FnMut(Activity) -> Nanos) -> Self {
        Self(Activity::ALL.map(time_of))
    }

    pub fn blocked(&self) -> Nanos {
        self[Activity::Sleep] + self[Activity::Io] + self[Activity::Uninterruptible]
    }

    pub fn total(&self) -> Nanos {
        self.0.into_iter().sum()
    }

    pub fn merge(&mut self, other: &Self) {
        *self = Self::from_fn(|activity| self[activity] + other[activity]);
    }
}

impl Index<Activity> for TimeSpent {
    type Output = Nanos;
    fn index(&self, activity: Activity) -> &Nanos {
        &self.0[activity as usize]
    }
}

impl IndexMut<Activity> for TimeSpent {
    fn index_mut(&mut self, activity: Activity) -> &mut Nanos {
        &mut self.0[activity as usize]
    }
}

/// The state in which a thread leaves a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// Runnable: it yielded, or was preempted on its way back to user space.
    Runnable,
    /// Preempted inside the kernel.
    Preempted,
    /// Runnable, in a cgroup that is out of quota. Imports show it as one of the two above.
    Throttled,
    Sleeping,
    Uninterruptible,
    /// Waiting for block I/O. Imports show it as `Uninterruptible`.
    IoWait,
    /// An idle kernel thread: D without load.
    Idle,
    Stopped,
    Traced,
    Parked,
    Dead,
    Zombie,
}

impl State {
    /// In the order of their discriminants.
    pub const ALL: [Self; 12] = [
        Self::Runnable,
        Self::Preempted,
        Self::Throttled,
        Self::Sleeping,
        Self::Uninterruptible,
        Self::IoWait,
        Self::Idle,
        Self::Stopped,
        Self::Traced,
        Self::Parked,
        Self::Dead,
        Self::Zombie,
    ];

    /// As the kernel prints it in sched_switch.
    pub fn letters(self) -> &'static str {
        match self {
            Self::Runnable | Self::Throttled => "R",
            Self::Preempted => "R+",
            Self::Sleeping => "S",
            Self::Uninterruptible | Self::IoWait => "D",
            Self::Idle => "I",
            Self::Stopped => "T",
            Self::Traced => "t",
            Self::Parked => "P",
            Self::Dead => "X",
            Self::Zombie => "Z",
        }
    }

    /// What the thread does from the switch until it is woken or runs again.
    pub fn activity(self) -> Activity {
        match self {
            Self::Runnable | Self::Preempted => Activity::Runnable,
            Self::Throttled => Activity::Throttled,
            Self::Uninterruptible => Activity::Uninterruptible,
            Self::IoWait => Activity::Io,
            _ => Activity::Sleep,
        }
    }

    /// Whether this is the thread's last switch.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Dead | Self::Zombie)
    }
}
