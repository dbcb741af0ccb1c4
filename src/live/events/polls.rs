//! Attaches the programs of bpf/polls.h, and reads what they have counted.

use libbpf_rs::{Link, MapCore};

use crate::live::bpf::abi::{self, PeekaSkel, types};
use crate::live::bpf::shared::read_global;
use crate::live::host::now;
use crate::model::{Cpu, Descriptor, Event, EventKind, Nanos, Polls, Tid, Timestamp};

/// The kernel function that every variant of epoll_wait calls.
const EPOLL_FUNCTION: &str = "do_epoll_wait";
/// A thread adds at most 100 a second.
pub const QUEUED_POLLS: u32 = 1 << 14;

/// The tracepoint slows every system call of the machine. So it is taken off when it has found no
/// iteration of this length
const LONG_ITERATION: Nanos = Nanos::millis(25);
/// for this long,
const WATCH: Nanos = Nanos::millis(500);
/// and then stays off for this long.
const REST: Nanos = Nanos::millis(1_500);

pub enum PollCounter {
    /// A kprobe counts all the time.
    Probe {
        _link: Link,
    },
    /// The tracepoint is off, and may be attached again from this time on.
    Resting {
        until: Timestamp,
    },
    Watching {
        _link: Link,
        until: Timestamp,
    },
}

impl PollCounter {
    /// Returns `None` if polls are not asked for, or the kernel cannot count them.
    pub fn attach(skeleton: &PeekaSkel<'_>) -> Option<Self> {
        let probe = &skeleton.progs.on_epoll_wait;
        if probe.autoload() {
            return Some(Self::Probe { _link: probe.attach_kprobe(false, EPOLL_FUNCTION).ok()? });
        }
        skeleton.progs.on_system_call.autoload().then(|| Self::Resting { until: now() })
    }

    /// Takes the calls that have been told, and attaches or detaches the tracepoint.
    pub fn drain(&mut self, skeleton: &mut PeekaSkel<'_>) -> Vec<Event> {
        let queue = &skeleton.maps.told_polls;
        let records = std::iter::from_fn(|| queue.lookup_and_delete(&[]).ok()?);
        let told: Vec<types::polls> =
            records.take(QUEUED_POLLS as usize).map(|record| abi::copy_from(&record)).collect();
        let is_long = |polls: &types::polls| {
            polls.previous != 0 && polls.time - polls.previous >= LONG_ITERATION.0
        };
        let globals = skeleton.maps.bss_data.as_deref_mut().expect("the object has a .bss");
        let suspected_at = Timestamp(read_global(&globals.loop_suspected_at));
        let time = now();
        match self {
            Self::Watching { until, .. } if told.iter().any(is_long) => {
                *until = time + WATCH + REST
            }
            Self::Watching { until, .. } if time >= *until => {
                *self = Self::Resting { until: time + REST };
            }
            Self::Resting { until } if time >= *until && time - suspected_at < WATCH => {
                // Until the tracepoint is attached, no iteration is known to be whole.
                globals.polls_watched_since = u64::MAX / 2;
                if let Ok(_link) = skeleton.progs.on_system_call.attach_trace() {
                    *self = Self::Watching { _link, until: time + WATCH };
                }
                globals.polls_watched_since = now().0;
            }
            _ => {}
        }
        told.iter().map(event).collect()
    }
}

fn event(raw: &types::polls) -> Event {
    let polls = Polls {
        tid: Tid(raw.tid),
        descriptor: Descriptor(raw.descriptor),
        previous: (raw.previous != 0).then_some(Timestamp(raw.previous)),
        untold: raw.untold,
    };
    Event { time: Timestamp(raw.time), cpu: Cpu(raw.cpu as u16), kind: EventKind::Polls(polls) }
}
