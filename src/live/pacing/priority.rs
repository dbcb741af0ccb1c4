//! Sets the priority of peeka's own threads.
//!
//! A priority is always set with SCHED_RESET_ON_FORK, so a command that peeka starts does not
//! inherit it. Neither does a new thread of peeka's own, until the priority is set again.

use std::fs;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use crate::live::host;
use crate::model::Tid;

/// The priority of `--realtime` is above most programs' threads, and below the kernel's interrupt
/// threads.
const REQUESTED_REAL_TIME: libc::c_int = 49;
/// This priority preempts no real-time thread.
const LOWEST_REAL_TIME: libc::c_int = 1;
const BEST_NICE: libc::c_int = -20;
/// To the scheduler's system calls, this id means the thread that makes the call.
const CALLING_THREAD: Tid = Tid(0);

/// Whether peeka was started with the usual priority. If the user chose another, it stays.
static IS_OURS_TO_SET: LazyLock<bool> = LazyLock::new(has_usual_priority);

fn has_usual_priority() -> bool {
    // SAFETY: neither call touches memory.
    let (policy, nice) =
        unsafe { (libc::sched_getscheduler(0), libc::getpriority(libc::PRIO_PROCESS, 0)) };
    policy & !libc::SCHED_RESET_ON_FORK == libc::SCHED_OTHER && nice == 0
}

/// The priorities among which peeka chooses by itself, from the lowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Usual,
    /// The best nice value wins against the threads of peeka's own session or cgroup.
    Nice,
    /// The lowest real-time priority also wins against those of other groups.
    RealTime,
}

/// Gives all of peeka's threads a level, or the nearest below it that the system permits.
pub fn set_level(level: Level) {
    if !*IS_OURS_TO_SET {
        return;
    }
    let is_real_time = level == Level::RealTime && is_real_time_safe();
    for thread in own_threads() {
        if is_real_time && set_policy_alone(thread, libc::SCHED_RR, LOWEST_REAL_TIME).is_ok() {
            continue;
        }
        if set_policy_alone(thread, libc::SCHED_OTHER, 0).is_err() {
            continue;
        }
        if level == Level::Usual {
            _ = set_nice(thread, 0);
        } else if set_nice(thread, BEST_NICE).is_err() {
            // Without any privilege this fails too, and peeka makes do with its fair share.
            _ = set_nice(thread, best_unprivileged_nice());
        }
    }
}

/// Lets the calling thread run as soon as it wakes, if the system permits. It must do little work.
pub fn make_thread_punctual() {
    if has_usual_priority() && is_real_time_safe() {
        _ = set_policy_alone(CALLING_THREAD, libc::SCHED_RR, LOWEST_REAL_TIME);
    }
}

/// Applies `--realtime` to this thread, and to those that it starts.
pub fn enter_real_time() -> Result<()> {
    explain_refusal(set_policy(CALLING_THREAD, libc::SCHED_FIFO, REQUESTED_REAL_TIME))
}

/// Whatever this thread starts from now on, such as the traced command, is scheduled as usual.
pub fn stop_passing_on_real_time() -> Result<()> {
    explain_refusal(set_policy_alone(CALLING_THREAD, libc::SCHED_FIFO, REQUESTED_REAL_TIME))
}

fn explain_refusal(result: nix::Result<()>) -> Result<()> {
    result.context("--realtime needs CAP_SYS_NICE, in a cgroup that allows real-time threads")
}

/// A real-time thread is killed when it exceeds RLIMIT_RTTIME, and would escape a CPU quota.
fn is_real_time_safe() -> bool {
    let has_no_time_limit =
        getrlimit(Resource::RLIMIT_RTTIME).is_ok_and(|(soft, _)| soft == RLIM_INFINITY);
    has_no_time_limit && has_cpu_quota() == Some(false)
}

/// The standard library counts fewer CPUs than peeka may run on if a quota limits it.
fn has_cpu_quota() -> Option<bool> {
    let allowed = sched_getaffinity(nix::unistd::Pid::from_raw(0)).ok()?;
    let allowed_cpus = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true));
    Some(std::thread::available_parallelism().ok()?.get() < allowed_cpus.count())
}

/// RLIMIT_NICE counts down from 20.
fn best_unprivileged_nice() -> libc::c_int {
    let (limit, _) = getrlimit(Resource::RLIMIT_NICE).unwrap_or_default();
    20 - limit.clamp(20, 40) as libc::c_int
}

fn own_threads() -> Vec<Tid> {
    // The ids in another namespace's /proc would name other threads here.
    let directory = host::check_proc().ok().and_then(|()| fs::read_dir("/proc/self/task").ok());
    let Some(directory) = directory else { return vec![CALLING_THREAD] };
    let id_of = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
    directory.flatten().filter_map(id_of).map(Tid).collect()
}

/// Sets a policy that the thread does not pass on.
fn set_policy_alone(thread: Tid, policy: libc::c_int, priority: libc::c_int) -> nix::Result<()> {
    set_policy(thread, policy | libc::SCHED_RESET_ON_FORK, priority)
}

fn set_policy(Tid(thread): Tid, policy: libc::c_int, priority: libc::c_int) -> nix::Result<()> {
    let parameters = libc::sched_param { sched_priority: priority };
    // SAFETY: the parameters are valid for the call.
    Errno::result(unsafe { libc::sched_setscheduler(thread, policy, &parameters) }).map(drop)
}

fn set_nice(Tid(thread): Tid, nice: libc::c_int) -> nix::Result<()> {
    // SAFETY: the call touches no memory.
    Errno::result(unsafe { libc::setpriority(libc::PRIO_PROCESS, thread.cast_unsigned(), nice) })
        .map(drop)
}
