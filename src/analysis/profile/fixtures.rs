//! Made-up captures for the tests of profiles and their renderers.

use std::sync::Arc;

use super::{Period, Profile, Profiler, Scope, WaitFilter};
use crate::model::fixtures::Stacks;
use crate::model::{Activity, Batch, Capture, Cpu, CpuSample, Event, EventKind};
use crate::model::{Nanos, Pid, Ready, Serial, Stack, Thread, ThreadTotals, Threads};
use crate::model::{Tid, Timestamp, Totals, WaitSample, Window};

/// Stacks are written as for [`Stacks::get`]. Times are milliseconds.
#[derive(Default)]
pub struct Script {
    pub batch: Batch,
    threads: Threads,
    stacks: Stacks,
}

impl Script {
    pub fn thread(&mut self, tid: i32, comm: &str) {
        self.process_thread(1, tid, comm);
    }

    pub fn process_thread(&mut self, pid: i32, tid: i32, comm: &str) {
        let (tid, pid, in_kernel) = (Tid(tid), Some(Pid(pid)), comm.starts_with("kworker"));
        let thread = Thread { comm: comm.into(), tid, pid, in_kernel, ..Thread::default() };
        let thread = Arc::new(thread);
        self.threads.update(&thread);
        self.event(EventKind::Thread(thread));
    }

    pub fn exit(&mut self, tid: i32) {
        self.event(EventKind::Exit(Tid(tid)));
    }

    /// A wait that was sampled exactly, with its part of the totals.
    pub fn wait(&mut self, tid: i32, stack: &str, activity: Activity, millis: u64) {
        let sample = self.wait_sample(tid, stack, activity, millis);
        self.event(EventKind::WaitSample(sample));
        self.unsampled(tid, activity, millis);
    }

    pub fn open_wait(&mut self, tid: i32, stack: &str, millis: u64) {
        let sample = self.wait_sample(tid, stack, Activity::Sleep, millis);
        self.event(EventKind::WaitSample(WaitSample { open: true, ..sample }));
        self.unsampled(tid, Activity::Sleep, millis);
    }

    /// A short sleep that stands for others, and adds nothing to the totals.
    pub fn estimate(&mut self, tid: i32, stack: &str, millis: u64, weight: u64) {
        let sample = self.wait_sample(tid, stack, Activity::Sleep, millis);
        self.event(EventKind::WaitSample(WaitSample { weight: Nanos::millis(weight), ..sample }));
    }

    pub fn unsampled(&mut self, tid: i32, activity: Activity, millis: u64) {
        let mut totals = Totals::default();
        totals.time[activity] = Nanos::millis(millis);
        let thread = Arc::clone(self.threads.get(Tid(tid)));
        self.batch.threads.push(ThreadTotals { serial: Serial(tid as u64), thread, totals });
    }

    pub fn run(&mut self, tid: i32, stack: &str, samples: u64) {
        let sample = CpuSample { tid: Tid(tid), stack: Some(self.stack(stack)) };
        (0..samples).for_each(|_| self.event(EventKind::CpuSample(sample.clone())));
    }

    pub fn profiler(&self, scope: Scope) -> Profiler {
        let mut profiler = Profiler::new(scope);
        profiler.add(&self.batch);
        profiler
    }

    pub fn off_cpu(&self) -> Profile {
        self.profile(false, true)
    }

    pub fn on_cpu(&self) -> Profile {
        self.profile(true, false)
    }

    pub fn wall(&self) -> Profile {
        self.profile(true, true)
    }

    pub fn stack(&mut self, text: &str) -> Arc<Stack> {
        self.stacks.get(text)
    }

    fn profile(&self, running: bool, waiting: bool) -> Profile {
        let period = running.then_some(Period::Time(Nanos::millis(10)));
        let waits = waiting.then(WaitFilter::default);
        self.profiler(Scope { period, waits, ..Scope::default() }).profile(false)
    }

    fn wait_sample(&mut self, tid: i32, stack: &str, doing: Activity, millis: u64) -> WaitSample {
        let length = Nanos::millis(millis);
        let blocked = if doing.is_blocked() { length } else { Nanos::ZERO };
        WaitSample {
            tid: Tid(tid),
            stack: Some(self.stack(stack)),
            blocked_as: if doing.is_blocked() { doing } else { Activity::Sleep },
            blocked,
            queued_as: if doing.is_queued() { doing } else { Activity::Runnable },
            queued: length - blocked,
            weight: length,
            open: false,
        }
    }

    fn event(&mut self, kind: EventKind) {
        self.batch.events.push(Event { time: Timestamp(0), cpu: Cpu(0), kind });
    }
}

/// Two seconds, with nothing lost.
pub fn capture() -> Capture {
    let window = Window::new(Timestamp(100_000_000_000), Timestamp(102_000_000_000));
    Capture { source: "live", window, ready: Some(Ready::Wakeup), ..Capture::default() }
}

/// Three tellers queue behind an auditor who writes to disk with the lock held.
pub fn bank() -> Script {
    let syscall = "k:do_syscall_64 < k:entry_SYSCALL_64_after_hwframe";
    let entry = "c:start_thread < c:clone3";
    let futex = format!("k:futex_wait < k:do_futex < {syscall}");
    let lock = "c:__lll_lock_wait < c:pthread_mutex_lock";
    let mut script = Script::default();
    for tid in 2..5 {
        script.thread(tid, &format!("teller-{}", tid - 2));
        let stack = format!("{futex} < {lock} < read_balance < serve < {entry}");
        script.wait(tid, &stack, Activity::Sleep, 1400);
        script.wait(tid, &stack, Activity::Runnable, 100);
        script.run(tid, &format!("format_reply < serve < {entry}"), 50);
    }
    script.thread(5, "auditor");
    let disk = format!("k:io_schedule < k:ext4_sync_file < {syscall}");
    script.wait(5, &format!("{disk} < c:fsync < commit < audit < {entry}"), Activity::Io, 1600);
    script.run(5, &format!("checksum < commit < audit < {entry}"), 30);
    script.unsampled(5, Activity::Runnable, 100);
    script.thread(1, "bank");
    script.open_wait(1, &format!("{futex} < c:pthread_join < main < c:__libc_start_main"), 2000);
    script
}
