//! A made-up machine that schedules as a kernel does, and knows what really happened.

use std::collections::VecDeque;

pub const CPUS: usize = 3;
/// Their tids count up from 1. The first two are pinned to the CPU on which they begin.
pub const THREADS: usize = 8;
const PINNED: usize = 2;
const IDLE: usize = 0;

/// A seeded source of numbers.
pub struct Dice(u64);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % limit
    }
}

#[derive(Clone)]
pub struct Line {
    pub cpu: usize,
    pub is_switch: bool,
    pub text: String,
}

/// A run or a delay, in nanoseconds. One that is under way ends at `u64::MAX`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

#[derive(Clone, Default)]
pub struct Thread {
    pub runs: Vec<Span>,
    pub delays: Vec<Span>,
    is_awake: bool,
    cpu: usize,
}

pub struct Machine {
    /// In ftrace's form.
    pub lines: Vec<Line>,
    /// By tid.
    pub threads: Vec<Thread>,
    now: u64,
    /// Without sched_wakeup, as from `perf sched record`, delays begin at sched_waking.
    has_wakeups: bool,
    running: [usize; CPUS],
    queues: [VecDeque<usize>; CPUS],
}

impl Machine {
    pub fn run(dice: &mut Dice, steps: usize) -> Self {
        let thread = |tid| Thread { cpu: tid % CPUS, ..Thread::default() };
        let mut machine = Self {
            lines: Vec::new(),
            threads: (0..=THREADS).map(thread).collect(),
            now: 1_000_000_000,
            has_wakeups: dice.below(2) == 0,
            running: [IDLE; CPUS],
            queues: Default::default(),
        };
        for _ in 0..steps {
            machine.now += 1_000 * dice.below(800) as u64;
            let (cpu, tid) = (dice.below(CPUS), 1 + dice.below(THREADS));
            match dice.below(5) {
                0..=2 if !machine.threads[tid].is_awake => machine.wake(cpu, tid, dice.below(CPUS)),
                3 if !machine.queues[cpu].is_empty() => machine.switch(cpu, "R"),
                4 if machine.running[cpu] != IDLE => machine.block(cpu),
                _ => {}
            }
        }
        machine
    }

    /// The waker's CPU has all the events of a wake.
    fn wake(&mut self, cpu: usize, tid: usize, wanted_cpu: usize) {
        let fields = |target| format!("comm=t{tid} pid={tid} prio=120 target_cpu={target:03}");
        let last_cpu = self.threads[tid].cpu;
        let target = if tid <= PINNED { last_cpu } else { wanted_cpu };
        self.log(cpu, "sched_waking", &fields(last_cpu));
        let mut ready = self.now;
        if target != last_cpu {
            self.migrate(cpu, tid, target);
        }
        if self.has_wakeups {
            self.log(cpu, "sched_wakeup", &fields(target));
            ready = self.now;
        }
        self.threads[tid].is_awake = true;
        self.enqueue(tid, ready);
        if self.running[target] == IDLE {
            self.switch(target, "R");
        }
    }

    /// A CPU that runs out of work takes a queued thread from another.
    fn block(&mut self, cpu: usize) {
        let movable = self.queues.iter().flatten().copied().find(|&tid| tid > PINNED);
        if let Some(tid) = movable.filter(|_| self.queues[cpu].is_empty()) {
            self.queues[self.threads[tid].cpu].retain(|&queued| queued != tid);
            self.migrate(cpu, tid, cpu);
            self.queues[cpu].push_back(tid);
        }
        self.threads[self.running[cpu]].is_awake = false;
        self.switch(cpu, "S");
    }

    fn migrate(&mut self, cpu: usize, tid: usize, to: usize) {
        let from = std::mem::replace(&mut self.threads[tid].cpu, to);
        let fields = format!("comm=t{tid} pid={tid} prio=120 orig_cpu={from} dest_cpu={to}");
        self.log(cpu, "sched_migrate_task", &fields);
    }

    fn switch(&mut self, cpu: usize, state: &str) {
        let prev = self.running[cpu];
        let next = self.queues[cpu].pop_front().unwrap_or(IDLE);
        let fields = format!(
            "prev_comm=t{prev} prev_pid={prev} prev_prio=120 prev_state={state} ==> \
             next_comm=t{next} next_pid={next} next_prio=120"
        );
        self.log(cpu, "sched_switch", &fields);
        self.running[cpu] = next;
        if prev != IDLE {
            self.threads[prev].runs.last_mut().unwrap().end = self.now;
            if state == "R" {
                self.enqueue(prev, self.now);
            }
        }
        if next != IDLE {
            self.threads[next].delays.last_mut().unwrap().end = self.now;
            self.threads[next].runs.push(Span { start: self.now, end: u64::MAX });
        }
    }

    fn enqueue(&mut self, tid: usize, ready: u64) {
        self.threads[tid].delays.push(Span { start: ready, end: u64::MAX });
        self.queues[self.threads[tid].cpu].push_back(tid);
    }

    fn log(&mut self, cpu: usize, event: &str, fields: &str) {
        self.now += 2_000;
        let current = self.running[cpu];
        let (seconds, micros) = (self.now / 1_000_000_000, self.now / 1_000 % 1_000_000);
        let text =
            format!("t{current}-{current} [{cpu:03}] {seconds}.{micros:06}: {event}: {fields}\n");
        self.lines.push(Line { cpu, is_switch: event == "sched_switch", text });
    }
}
