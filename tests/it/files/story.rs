//! Made-up events on two CPUs, for writing down in each tool's way.

/// Each has broken somebody's parser.
pub const NAMES: [&str; 8] =
    ["Web Content", "[ET_NET 0]", "77", "pid-watch", "a:1", "x ==> y", "sched_switch:", "né (1)"];
/// The process of all the threads, whose tids count up from it.
pub const PID: i32 = 800;
pub const START_MICROS: u64 = 86_401_739_000;

#[derive(Clone, Copy)]
pub struct Traced {
    pub micros: u64,
    pub cpu: usize,
    /// The thread on the CPU.
    pub current: i32,
    pub in_interrupt: bool,
    pub subject: i32,
    pub what: What,
}

#[derive(Clone, Copy, PartialEq)]
pub enum What {
    /// With the letters and the number of the state that `current` leaves in.
    Switch(&'static str, u64),
    Waking,
    Wakeup,
    /// From the other CPU.
    Migration,
}

impl Traced {
    pub fn tracepoint(&self) -> &'static str {
        match self.what {
            What::Switch(..) => "sched_switch",
            What::Waking => "sched_waking",
            What::Wakeup => "sched_wakeup",
            What::Migration => "sched_migrate_task",
        }
    }

    pub fn name(&self, tid: i32) -> String {
        if tid == 0 { format!("swapper/{}", self.cpu) } else { NAMES[(tid - PID) as usize].into() }
    }

    pub fn pid(&self) -> i32 {
        if self.current == 0 { 0 } else { PID }
    }

    pub fn time(&self) -> String {
        format!("{}.{:06}", self.micros / 1_000_000, self.micros % 1_000_000)
    }

    /// The fields as the kernel prints them.
    pub fn long(&self) -> String {
        let Self { cpu, current, subject, .. } = *self;
        let (own, name) = (self.name(current), self.name(subject));
        match self.what {
            What::Switch(state, _) => format!(
                "prev_comm={own} prev_pid={current} prev_prio=120 prev_state={state} ==> \
                 next_comm={name} next_pid={subject} next_prio=120"
            ),
            What::Migration => {
                format!("comm={name} pid={subject} prio=120 orig_cpu={} dest_cpu={cpu}", 1 - cpu)
            }
            _ => format!("comm={name} pid={subject} prio=120 target_cpu={cpu:03}"),
        }
    }

    /// The fields as libtraceevent's plugin prints them.
    pub fn compact(&self) -> String {
        let task = |tid| format!("{}:{tid} [120]", self.name(tid));
        match self.what {
            What::Switch(state, _) => {
                format!("{} {state} ==> {}", task(self.current), task(self.subject))
            }
            What::Migration => self.long(),
            _ => format!("{} CPU:{:03}", task(self.subject), self.cpu),
        }
    }

    /// A line of `perf script`.
    pub fn perf_script(&self) -> String {
        let name = if self.current == 0 { "swapper".into() } else { self.name(self.current) };
        let (tid, cpu, event) = (self.current, self.cpu, format!("sched:{}", self.tracepoint()));
        format!("{name:>16} {tid:5} [{cpu:03}] {}: {event:>24}: {}\n", self.time(), self.long())
    }
}

/// About two events for each switch, always the same.
pub fn story(switches: usize) -> Vec<Traced> {
    const STATES: [(&str, u64); 5] = [("S", 1), ("S", 1), ("D", 2), ("R", 0), ("R+", 256)];
    let mut seed = 1u64;
    let mut below = |limit: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % limit
    };
    let (mut events, mut micros, mut on_cpu) = (Vec::new(), START_MICROS, [PID, 0]);
    let (mut blocked, mut last_cpu) = ([true; NAMES.len()], [0; NAMES.len()]);
    for _ in 0..switches {
        let (cpu, index) = (below(2), below(NAMES.len()));
        let mut subject = PID + index as i32;
        let cpu = if on_cpu.contains(&subject) && on_cpu[cpu] == 0 { 1 - cpu } else { cpu };
        let (current, mut whats) = (on_cpu[cpu], Vec::new());
        if on_cpu.contains(&subject) {
            subject = 0;
        } else {
            whats.extend(blocked[index].then_some(What::Waking));
            whats.extend((last_cpu[index] != cpu).then_some(What::Migration));
            whats.extend(blocked[index].then_some(What::Wakeup));
            last_cpu[index] = cpu;
        }
        let (letters, number) = if current == 0 { ("R", 0) } else { STATES[below(STATES.len())] };
        whats.push(What::Switch(letters, number));
        let in_interrupt = current == 0 || below(3) == 0;
        for what in whats {
            micros += 1 + below(90) as u64;
            events.push(Traced { micros, cpu, current, in_interrupt, subject, what });
        }
        if current != 0 {
            blocked[(current - PID) as usize] = !letters.starts_with('R');
        }
        on_cpu[cpu] = subject;
    }
    events
}

pub fn perf_script(events: &[Traced]) -> String {
    events.iter().map(Traced::perf_script).collect()
}
