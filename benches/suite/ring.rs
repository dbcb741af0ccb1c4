//! Drives tests/workloads/ring.c: threads on one CPU that do nothing but switch.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::machine::AwayFromRing;
use crate::spread::Spread;
use crate::support::build;

const BURSTS: usize = 31;
const BURST_NS: f64 = 1.5e6;

/// Some hops of the token.
pub struct Burst {
    nanos: f64,
    pub switches: f64,
    /// The nanoseconds that some fixed work took just afterwards. A virtual CPU's speed drifts.
    pace: f64,
}

/// The cost of a switch, as a multiple of the pace.
pub struct Sample {
    pub cost: f64,
    pub pace: f64,
}

pub struct Ring {
    threads: u64,
    child: Child,
    answers: BufReader<ChildStdout>,
    _away: AwayFromRing,
}

impl Ring {
    pub fn start(threads: u64) -> Self {
        // Pipes take two descriptors a thread.
        let link = if threads <= 2_000 { "pipe" } else { "sem" };
        let mut command = Command::new(build("ring.c"));
        command.args([&threads.to_string(), link]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut greeting = String::new();
        BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut greeting).unwrap();
        assert!(greeting.starts_with("ready"), "the ring did not start: {greeting}");
        let answers = BufReader::new(child.stdout.take().unwrap());
        Self { threads, child, answers, _away: AwayFromRing::enter() }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn pass(&mut self, hops: u64) -> Burst {
        writeln!(self.child.stdin.as_mut().unwrap(), "{hops}").unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        let numbers: Vec<f64> = answer.split_whitespace().map(|n| n.parse().unwrap()).collect();
        let [nanos, switches, pace] = numbers.try_into().expect("the ring ended early");
        Burst { nanos, switches, pace }
    }

    /// The median of short bursts, most of which miss any disturbance.
    pub fn sample(&mut self) -> Sample {
        // After two laps a tracer has met every thread.
        let warm_up = (2 * self.threads).max(2_000);
        let hops = (BURST_NS * warm_up as f64 / self.pass(warm_up).nanos).ceil() as u64;
        let bursts: Vec<Burst> = (0..BURSTS).map(|_| self.pass(hops)).collect();
        let median = |of: fn(&Burst) -> f64| bursts.iter().map(of).collect::<Spread>().median;
        Sample {
            cost: median(|burst| burst.nanos / burst.switches / burst.pace),
            pace: median(|burst| burst.pace),
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // Waiting closes its stdin, which ends it.
        self.child.wait().unwrap();
    }
}
