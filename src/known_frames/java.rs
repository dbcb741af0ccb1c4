//! What the functions of a JVM and of Java's library mean.

use super::brief::split_layers;
use super::libc::is_in_libc;
use crate::model::{Frame, Layer, Stack};

pub fn is_in_jvm(frame: &Frame) -> bool {
    frame.module.ends_with("/libjvm.so")
}

/// Whether a Java thread waits on a condvar of the JVM. That only parks it, whatever it waits for.
pub fn is_parked(stack: &Stack) -> bool {
    let (_, user) = split_layers(&stack.frames);
    let (in_libc, callers) =
        user.split_at(user.iter().take_while(|frame| is_in_libc(frame)).count());
    in_libc.iter().any(|frame| frame.name.contains("pthread_cond_"))
        && callers.first().is_some_and(|frame| is_in_jvm(frame) && frame.layer == Layer::Runtime)
}

/// The JVM's functions in which a Java thread waits for a safepoint or a collection to end.
const PAUSES: [&str; 4] = [
    "SafepointSynchronize::block",
    "VMThread::execute",
    "VMThread::wait_until_executed",
    "GCLocker::stall_until_clear",
];

pub fn awaits_end_of_pause(stack: &Stack) -> bool {
    let mut in_jvm =
        stack.frames.iter().filter(|frame| frame.layer == Layer::Runtime && is_in_jvm(frame));
    in_jvm.any(|frame| PAUSES.contains(&&*frame.name))
}
