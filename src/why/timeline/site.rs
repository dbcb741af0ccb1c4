//! One place in a program's code at which threads block, and what has been seen of it.

use std::hash::{Hash, Hasher};
use std::num::NonZeroU32;
use std::sync::Arc;

use rustc_hash::FxHasher;

use super::lock::LockId;
use crate::known_frames::{self, Intent, KernelCause, is_runtime, split_layers};
use crate::model::{Activity, Call, FileKind, Frame, Stack, Tid};

/// So many functions above a wait may be about the waiting.
const NEAR_FUNCTIONS: usize = 3;
/// It takes this many turns to see that threads take turns.
const MIN_TURNS: u64 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(NonZeroU32);

impl SiteId {
    pub(super) fn after(last: Option<Self>) -> Self {
        Self(last.and_then(|last| last.0.checked_add(1)).unwrap_or(NonZeroU32::MIN))
    }
}

/// What the waits at a site are for. The stage `homes` decides that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    /// The thread waits for work.
    Idle,
    /// The thread waits nowhere else, so this is where it would wait for work.
    LikelyIdle,
    /// The thread is in the middle of its work.
    Working,
    #[default]
    Undecided,
}

impl Purpose {
    pub fn is_idle(self) -> bool {
        matches!(self, Self::Idle | Self::LikelyIdle)
    }
}

/// How a thread blocks, as far as that is known without a stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Manner {
    pub activity: Activity,
    pub call: Option<Call>,
    pub file: Option<FileKind>,
    pub awaits_room: bool,
    pub cause: Option<KernelCause>,
}

/// Counts of the waits at a site.
#[derive(Clone, Copy, Debug, Default)]
pub struct SiteUsage {
    pub waits: u64,
    pub ended_by_thread: u64,
    pub ended_by_interrupt: u64,
    /// Those that were ended by a thread which blocks here too.
    pub ended_by_fellow: u64,
    /// Those for which the thread had just sent something, or had woken the thread that ended them.
    pub after_asking: u64,
    pub on_tcp: u64,
    /// Those that were ended by the thread whose own wait here had ended last.
    pub ended_by_predecessor: u64,
    pub last_woken: Option<Tid>,
    /// Those in an epoll that were ended by a client, or by an answer from a server.
    pub ended_by_client: u64,
    pub ended_by_answer: u64,
}

/// The functions of the program that lead to a site.
#[derive(Clone, Debug, Default)]
pub struct Path {
    /// The hash of each one's name, from the thread's entry inward.
    functions: Vec<u64>,
    /// The number of functions, without those at the end that are only ways to sleep.
    pub depth: usize,
    /// The stack reaches the thread's entry. Otherwise the path is empty.
    pub is_known: bool,
    /// What their names and those of the runtime's say, each with the number of functions before it.
    pub intents: Vec<(usize, Intent)>,
}

impl Path {
    pub fn of(stack: &Stack) -> Self {
        let mut path = Self::without_intents(stack);
        let mut functions = 0;
        for frame in inward_frames(stack) {
            // The C library's `recv` says nothing of what is received.
            let intent =
                known_frames::intent_of(&frame.name).filter(|_| !known_frames::is_in_libc(frame));
            path.intents.extend(intent.map(|intent| (functions, intent)));
            if !is_runtime(frame) {
                functions += 1;
                if !known_frames::is_plain_sleep(&frame.name) {
                    path.depth = functions;
                }
            }
        }
        if known_frames::may_await_shutdown(stack) {
            path.intents.clear();
        }
        path
    }

    /// This is enough for [`Self::shared_with`], and much cheaper.
    pub fn without_intents(stack: &Stack) -> Self {
        let own = inward_frames(stack).filter(|frame| !is_runtime(frame));
        Self {
            functions: own.map(|frame| hash_of(&frame.name)).collect(),
            is_known: stack.whole,
            ..Self::default()
        }
    }

    /// How many functions two paths have in common before they part.
    pub fn shared_with(&self, other: &Self) -> usize {
        self.functions.iter().zip(&other.functions).take_while(|(own, other)| own == other).count()
    }

    /// Whether both lead to the same function, as two ways through one library call do.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.is_known && other.is_known && self.functions == other.functions
    }

    /// What the names just above the wait say. Those further out may be about other things.
    pub fn intent_near_end(&self) -> Option<Intent> {
        self.intent_from(self.depth.saturating_sub(NEAR_FUNCTIONS))
    }

    /// What the outermost name says, from this many functions on.
    pub fn intent_from(&self, depth: usize) -> Option<Intent> {
        self.intents.iter().find(|&&(before, _)| before >= depth).map(|&(_, intent)| intent)
    }
}

#[derive(Debug)]
pub struct WaitSite {
    pub id: SiteId,
    pub manner: Manner,
    /// All waits that have no stack, and are alike otherwise, share one site without one.
    pub stack: Option<Arc<Stack>>,
    pub path: Path,
    pub usage: SiteUsage,
    /// The lock or signal that was last awaited here.
    pub lock: Option<LockId>,
    pub purpose: Purpose,
    /// The stack shows that a language runtime keeps one of its own threads here.
    pub is_runtime_at_rest: bool,
    /// The stack shows that it asks a server for work.
    pub is_long_poll: bool,
    /// The stack shows that it waits inside the call with which it wakes others.
    pub is_waking_others: bool,
    /// The first site of its crew.
    pub crew: SiteId,
    pub(super) is_used_in_window: bool,
}

impl WaitSite {
    pub(super) fn new(id: SiteId, manner: Manner, stack: Option<&Arc<Stack>>) -> Self {
        Self {
            id,
            manner,
            stack: stack.cloned(),
            path: stack.map(|stack| Path::of(stack)).unwrap_or_default(),
            usage: SiteUsage::default(),
            lock: None,
            purpose: Purpose::Undecided,
            is_runtime_at_rest: stack.is_some_and(|stack| known_frames::is_runtime_at_rest(stack)),
            is_long_poll: stack.is_some_and(|stack| known_frames::is_long_poll(stack)),
            is_waking_others: stack.is_some_and(|stack| known_frames::wakes_waiters(stack)),
            crew: id,
            is_used_in_window: true,
        }
    }

    /// Whether clients end the waits here.
    pub fn awaits_clients(&self) -> bool {
        let is_inbound =
            self.manner.file.is_some_and(FileKind::is_inbound) && !self.manner.awaits_room;
        // Within such a call, a thread may also wait for the socket's lock. No client ends that.
        self.manner.activity == Activity::Sleep
            && (is_inbound
                || self.manner.call == Some(Call::Accept)
                || self.usage.ended_by_client > 0)
    }

    /// Whether only time ends the waits here.
    pub fn is_timer(&self) -> bool {
        let usage = &self.usage;
        let has_peer =
            self.manner.file.is_some_and(FileKind::has_peer) || usage.ended_by_answer > 0;
        let times_out = usage.ended_by_interrupt > 0 && usage.ended_by_thread == 0;
        let may_time_out = matches!(self.manner.call, Some(Call::Futex | Call::Poll));
        self.manner.call == Some(Call::Sleep)
            || (may_time_out && times_out && !has_peer && !self.awaits_clients())
    }

    /// Whether threads get past here one at a time, each let in by the one before, and no name says
    /// that they queue for a slot.
    pub fn is_passed_in_turn(&self) -> bool {
        let usage = &self.usage;
        self.purpose == Purpose::Working
            && usage.ended_by_predecessor >= MIN_TURNS
            && usage.ended_by_predecessor * 5 >= usage.ended_by_thread * 4
            && self.path.intent_near_end().is_none()
    }

    /// Whether the thread mostly blocks here right after it has made a request.
    pub fn follows_request(&self) -> bool {
        self.usage.after_asking * 2 > self.usage.waits
    }
}

fn inward_frames(stack: &Stack) -> impl Iterator<Item = &Arc<Frame>> {
    let (_, user) = split_layers(&stack.frames);
    user.iter().rev().filter(|_| stack.whole)
}

pub(super) fn hash_of(value: &impl Hash) -> u64 {
    let mut hasher = FxHasher::default();
    value.hash(&mut hasher);
    hasher.finish()
}
