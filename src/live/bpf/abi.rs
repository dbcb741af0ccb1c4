//! The skeleton, and the translation of its types (bpf/abi.h) into the model's.

use plain::Plain;

use crate::account::{Clock, Phase};
use crate::model::{Activity, Metric, Role, State, Timestamp, WakeContext};

#[allow(clippy::all, clippy::undocumented_unsafe_blocks, unsafe_op_in_unsafe_fn)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/peeka.skel.rs"));
}

pub use generated::{OpenPeekaSkel, PeekaSkel, PeekaSkelBuilder, types};

macro_rules! plain {
    ($($name:ident),*) => {$(
        // SAFETY: the structs of bpf/abi.h hold only integers, so any bytes are valid.
        unsafe impl Plain for types::$name {}
    )*};
}
plain!(call, call_event, file_use, file_name, polls, watch_list_key);
plain!(slot, cpu_state, distribution, carry, event, words, identity, listing, record_head, sample);
plain!(object_copy, collection, process_address, probe_argument);

/// The enums that both sides number alike.
macro_rules! same_order {
    ($($ours:expr => $theirs:expr,)*) => {
        const _: () = { $(assert!($ours as u32 == $theirs.0);)* };
    };
}
same_order! {
    Activity::Unknown => types::activity::ACTIVITY_UNKNOWN,
    Activity::Running => types::activity::ACTIVITY_RUNNING,
    Activity::Runnable => types::activity::ACTIVITY_RUNNABLE,
    Activity::Throttled => types::activity::ACTIVITY_THROTTLED,
    Activity::Sleep => types::activity::ACTIVITY_SLEEP,
    Activity::Io => types::activity::ACTIVITY_IO,
    Activity::Uninterruptible => types::activity::ACTIVITY_UNINTERRUPTIBLE,
    State::Runnable => types::state::STATE_RUNNABLE,
    State::Preempted => types::state::STATE_PREEMPTED,
    State::Throttled => types::state::STATE_THROTTLED,
    State::Sleeping => types::state::STATE_SLEEPING,
    State::Uninterruptible => types::state::STATE_UNINTERRUPTIBLE,
    State::IoWait => types::state::STATE_IO_WAIT,
    State::Idle => types::state::STATE_IDLE,
    State::Stopped => types::state::STATE_STOPPED,
    State::Traced => types::state::STATE_TRACED,
    State::Parked => types::state::STATE_PARKED,
    State::Dead => types::state::STATE_DEAD,
    State::Zombie => types::state::STATE_ZOMBIE,
    Role::Target => types::role::ROLE_TARGET,
    Role::Context => types::role::ROLE_CONTEXT,
    Role::Bystander => types::role::ROLE_BYSTANDER,
    Metric::Delay => types::metric::METRIC_DELAY,
    Metric::Wait => types::metric::METRIC_WAIT,
    Metric::Run => types::metric::METRIC_RUN,
    WakeContext::Task => types::wake_context::CONTEXT_TASK,
    WakeContext::HardIrq => types::wake_context::CONTEXT_HARD_IRQ,
    WakeContext::SoftIrq => types::wake_context::CONTEXT_SOFT_IRQ,
    WakeContext::Unknown => types::wake_context::CONTEXT_UNKNOWN,
    WakeContext::Kill => types::wake_context::CONTEXT_KILL,
    WakeContext::Thaw => types::wake_context::CONTEXT_THAW,
}

pub fn activity(code: u8) -> Activity {
    Activity::ALL[usize::from(code)]
}

pub fn state(code: u8) -> State {
    State::ALL[usize::from(code)]
}

pub fn role(code: u8) -> Role {
    [Role::Target, Role::Context, Role::Bystander][usize::from(code)]
}

pub fn wake_context(code: u8) -> WakeContext {
    use WakeContext::{HardIrq, Kill, SoftIrq, Task, Thaw, Unknown};
    [Task, HardIrq, SoftIrq, Unknown, Kill, Thaw][usize::from(code)]
}

/// The kernel's clock of a task, as far as its open interval depends on it; `None` once it has
/// ended.
pub fn clock(raw: &types::clock, start: Timestamp) -> Option<Clock> {
    let since = Timestamp(raw.since);
    let mut clock = match types::phase(raw.phase.into()) {
        types::phase::PHASE_UNSEEN => Clock::new(Phase::Unseen, start, activity(raw.listed)),
        types::phase::PHASE_NEW => Clock::created(since),
        types::phase::PHASE_ON => Clock::new(Phase::On, since, Activity::Running),
        types::phase::PHASE_OFF => Clock::new(Phase::Off, since, activity(raw.activity)),
        _ => return None,
    };
    if raw.woken_off_cpu != 0 {
        clock.wake(Timestamp(raw.woken), raw.woken_throttled != 0);
    }
    Some(clock)
}

/// A struct from exactly its bytes, however they are aligned.
pub fn copy_from<T: Plain + Default>(bytes: &[u8]) -> T {
    let mut value = T::default();
    value.copy_from_bytes(bytes).expect("the kernel writes whole structs");
    value
}

/// A cell as the struct that it really holds, which has the same size.
#[inline(always)]
pub fn cell_as<T: Plain + Default>(cell: &types::event) -> T {
    copy_from(bytes_of(cell))
}

/// The cell that follows an event with words.
pub fn words(cell: types::event) -> [u64; 4] {
    // SAFETY: the sizes are equal, and a cell has no implicit padding.
    unsafe { std::mem::transmute(cell) }
}

pub fn bytes_of<T: Plain>(value: &T) -> &[u8] {
    // SAFETY: the shared structs have no implicit padding, so every byte is initialised.
    unsafe { plain::as_bytes(value) }
}
