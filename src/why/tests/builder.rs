//! Builds the events of a capture, step by step.

use std::sync::Arc;

use crate::model::*;
use crate::why::report::Report;
use crate::why::{Analyzer, Scope, SingleWaits};

/// Threads are numbered from 1 and named `t1`, `t2`. Each begins running on the CPU of its number.
pub struct TraceBuilder {
    pub events: Vec<Event>,
    now: Timestamp,
    cpus: Vec<u16>,
    stacks: fixtures::Stacks,
}

/// A futex that looks like a glibc mutex, or like a semaphore.
pub fn futex(address: u64, layout: Layout, owner: Option<i32>) -> Futex {
    let (operation, value) = if layout == Layout::Mutex {
        (FutexOperation::Wait, 2)
    } else {
        (FutexOperation::WaitBitset, 0)
    };
    let (address, layout, owner) = (Address(address), Some(layout), owner.map(Tid));
    Futex { pid: Pid(1), address, operation, value, shared: false, timed: false, layout, owner }
}

/// The socket with this inode number. A connected one has just sent a request.
pub fn socket(kind: FileKind, number: u64) -> FileUse {
    let turn =
        (kind == FileKind::Connected).then(|| Turn { awaits_answer: true, ..Turn::default() });
    FileUse { inode: Inode { device: 0, number }, kind, turn, ..FileUse::default() }
}

impl TraceBuilder {
    pub fn new(threads: u16) -> Self {
        let mut trace = Self {
            events: Vec::new(),
            now: Timestamp(0),
            cpus: (0..=threads).collect(),
            stacks: Default::default(),
        };
        for tid in 1..=threads.into() {
            let thread = Thread {
                comm: format!("t{tid}"),
                tid: Tid(tid),
                pid: Some(Pid(1)),
                ..Thread::default()
            };
            trace.describe(thread).list_on_cpu(tid);
        }
        trace.pass(1);
        trace
    }

    pub fn describe(&mut self, thread: Thread) -> &mut Self {
        self.push(thread.tid.0, EventKind::Thread(Arc::new(thread)))
    }

    /// Creates a process of one thread, with the tid of one that has exited, and queues it.
    pub fn fork(&mut self, tid: i32, comm: &str) -> &mut Self {
        let (comm, pid, parent) = (comm.into(), Some(Pid(tid)), Some(Pid(1)));
        self.describe(Thread { comm, tid: Tid(tid), pid, parent, ..Thread::default() });
        self.wake_stage(WakeStage::New, tid, 1)
    }

    pub fn exit(&mut self, tid: i32) -> &mut Self {
        self.switch(tid, State::Dead, 0)
    }

    pub fn pass(&mut self, millis: u64) -> &mut Self {
        self.pass_micros(1000 * millis)
    }

    pub fn pass_micros(&mut self, micros: u64) -> &mut Self {
        self.now = self.now + Nanos::micros(micros);
        self
    }

    pub fn sample(&mut self, tid: i32, stack: &Arc<Stack>) -> &mut Self {
        let sample = CpuSample { tid: Tid(tid), stack: Some(Arc::clone(stack)) };
        self.push(tid, EventKind::CpuSample(sample))
    }

    /// The stack of the sleep that has just ended, which stands for `weight` of its like.
    pub fn sample_wait(&mut self, tid: i32, stack: &Arc<Stack>, weight: Nanos) -> &mut Self {
        let sample = WaitSample {
            tid: Tid(tid),
            stack: Some(Arc::clone(stack)),
            blocked_as: Activity::Sleep,
            blocked: Nanos::ZERO,
            queued_as: Activity::Runnable,
            queued: Nanos::ZERO,
            weight,
            open: false,
        };
        self.push(tid, EventKind::WaitSample(sample))
    }

    /// The stack of the wait that has just ended, or that is under way at the end.
    pub fn at(&mut self, tid: i32, stack: &str) -> &mut Self {
        let stack = self.stacks.get(stack);
        self.sample_wait(tid, &stack, Nanos::ZERO)
    }

    /// The thread runs on under a stack, and is sampled every 10 ms.
    pub fn compute(&mut self, tid: i32, millis: u64, stack: &str) -> &mut Self {
        let stack = self.stacks.get(stack);
        for _ in 0..millis / 10 {
            self.pass(5).sample(tid, &stack).pass(5);
        }
        self.pass(millis % 10)
    }

    /// A whole timed sleep.
    pub fn nap(&mut self, tid: i32, millis: u64, stack: &str) -> &mut Self {
        self.sleep(tid).pass(millis).wake(tid, 0).at(tid, stack)
    }

    pub fn block_on(&mut self, tid: i32, call: Call, file: FileUse) -> &mut Self {
        let blocking = Blocking { file: Some(file), ..Blocking::new(Tid(tid), call) };
        self.push(tid, EventKind::Blocking(blocking)).switch(tid, State::Sleeping, 0)
    }

    pub fn name(&mut self, file: FileUse, name: &str) -> &mut Self {
        let name = FileName { inode: file.inode, name: name.into(), device: None };
        self.push(1, EventKind::FileName(Arc::new(name)))
    }

    /// A packet from another machine wakes the thread.
    pub fn deliver(&mut self, tid: i32, socket: FileUse, arrival: Option<Arrival>) -> &mut Self {
        let readiness =
            Readiness { tid: Tid(tid), inode: socket.inode, kind: socket.kind, arrival };
        self.push(tid, EventKind::Readiness(readiness)).wake(tid, 0)
    }

    pub fn observe(&mut self, observation: Observation) -> &mut Self {
        self.push(1, EventKind::Observation(Arc::new(observation)))
    }

    /// Makes a thread the only one of a process outside the target.
    pub fn outsider(&mut self, tid: i32, comm: &str) -> &mut Self {
        let (comm, pid) = (comm.into(), Some(Pid(tid)));
        self.describe(Thread { comm, tid: Tid(tid), pid, role: Role::Context, ..Thread::default() })
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn sleep(&mut self, tid: i32) -> &mut Self {
        self.block(tid, Call::Sleep, None)
    }

    pub fn wait(&mut self, tid: i32, futex: Futex) -> &mut Self {
        self.block(tid, Call::Futex, Some(futex))
    }

    pub fn block(&mut self, tid: i32, call: Call, futex: Option<Futex>) -> &mut Self {
        self.enter_call(tid, call, futex).switch(tid, State::Sleeping, 0)
    }

    /// Tells in what the thread blocks at its next switch.
    pub fn enter_call(&mut self, tid: i32, call: Call, futex: Option<Futex>) -> &mut Self {
        self.push(tid, EventKind::Blocking(Blocking { futex, ..Blocking::new(Tid(tid), call) }))
    }

    /// Another thread, or with 0 a timer, wakes the thread. It stays on the run queue.
    pub fn queue(&mut self, tid: i32, by: i32) -> &mut Self {
        self.wake_stage(WakeStage::Waking, tid, by).wake_stage(WakeStage::Wakeup, tid, by)
    }

    pub fn wake_stage(&mut self, stage: WakeStage, tid: i32, by: i32) -> &mut Self {
        let wake = Wake {
            stage,
            tid: Tid(tid),
            priority: Priority(120),
            target_cpu: Cpu(self.cpus[tid as usize]),
            throttled: false,
            current: Tid(by),
            context: if by == 0 { WakeContext::HardIrq } else { WakeContext::Task },
        };
        self.push(tid, EventKind::Wake(wake))
    }

    /// The same, and it runs at once.
    pub fn wake(&mut self, tid: i32, by: i32) -> &mut Self {
        self.queue(tid, by).switch(0, State::Runnable, tid)
    }

    pub fn migrate(&mut self, tid: i32, to: u16) -> &mut Self {
        let from = Cpu(std::mem::replace(&mut self.cpus[tid as usize], to));
        self.push(
            tid,
            EventKind::Migration(Migration {
                tid: Tid(tid),
                priority: Priority(120),
                from,
                to: Cpu(to),
                current: Tid(0),
            }),
        )
    }

    pub fn switch(&mut self, prev: i32, state: State, next: i32) -> &mut Self {
        let priority = Priority(120);
        let switch = Switch {
            prev: Tid(prev),
            prev_priority: priority,
            state,
            next: Tid(next),
            next_priority: priority,
        };
        self.push(prev.max(next), EventKind::Switch(switch))
    }

    pub fn list_on_cpu(&mut self, tid: i32) -> &mut Self {
        self.push(tid, EventKind::Listed { tid: Tid(tid), activity: Activity::Running })
    }

    pub fn lose_events(&mut self) -> &mut Self {
        self.push(1, EventKind::Loss { events: 1, until: self.now })
    }

    /// After a loss, the thread is found to have done nothing else since its switch at `since`.
    pub fn recover(&mut self, tid: i32, activity: Activity, since: Timestamp) -> &mut Self {
        let recovery = Recovery { tid: Tid(tid), activity, since, since_switch: true };
        self.push(tid, EventKind::Recovery(recovery))
    }

    /// A run of the garbage collector starts or ends.
    pub fn collection(&mut self, tid: i32, starts: bool) -> &mut Self {
        self.push(
            tid,
            EventKind::Collection(Collection { tid: Tid(tid), starts, generation: Some(2) }),
        )
    }

    pub fn report(&self) -> Report {
        self.picking(SingleWaits::None)
    }

    pub fn picking(&self, single_waits: SingleWaits) -> Report {
        let mut analyzer = Self::analyzer(single_waits);
        analyzer.add(&self.events);
        analyzer.take_window(self.now)
    }

    /// An analyzer for built events, whose target is process 1.
    pub fn analyzer(single_waits: SingleWaits) -> Analyzer {
        let target = Target { pids: vec![Pid(1)], ..Target::default() };
        let scope = Scope { single_waits, target, ..Scope::default() };
        let contents = Contents { exact_states: true, ..scope.request().events };
        Analyzer::new(&Header { contents, ..Header::default() }, scope)
    }

    pub fn push(&mut self, tid: i32, kind: EventKind) -> &mut Self {
        self.events.push(Event { time: self.now, cpu: Cpu(self.cpus[tid as usize]), kind });
        self
    }
}
