//! The times for which a CPU was in use before its perf events were open.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use crate::model::{Cpu, Nanos};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GapCause {
    CameOnline,
    TargetArrived,
}

/// Its clones share one tally, whose size does not grow with the number of gaps.
#[derive(Clone, Default)]
pub struct Gaps {
    by_cause: Arc<Mutex<BTreeMap<GapCause, Tally>>>,
}

#[derive(Default)]
struct Tally {
    cpus: BTreeSet<Cpu>,
    time: Nanos,
}

impl Gaps {
    pub fn add(&self, cause: GapCause, cpu: Cpu, length: Nanos) {
        let mut by_cause = self.by_cause.lock().expect("no holder panics");
        let tally = by_cause.entry(cause).or_default();
        tally.cpus.insert(cpu);
        tally.time += length;
    }

    pub fn notices(&self) -> Vec<String> {
        let by_cause = self.by_cause.lock().expect("no holder panics");
        by_cause.iter().map(|(&cause, tally)| tally.notice(cause)).collect()
    }
}

impl Tally {
    fn notice(&self, cause: GapCause) -> String {
        let numbers: Vec<_> = self.cpus.iter().map(Cpu::to_string).collect();
        let noun = if numbers.len() == 1 { "CPU" } else { "CPUs" };
        let cpus = format!("{noun} {}", numbers.join(", "));
        let time = self.time;
        match cause {
            GapCause::CameOnline => format!(
                "{cpus} came online during the capture. Up to {time} there has no on-CPU \
                 samples, and a process that ended in that time may lack stacks."
            ),
            GapCause::TargetArrived => format!(
                "The target moved to {cpus} during the capture. Up to {time} there has no on-CPU \
                 samples."
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gaps_of_one_cause_share_a_notice() {
        let gaps = Gaps::default();
        assert_eq!(gaps.notices(), [""; 0]);
        for cpu in [3, 1, 3] {
            gaps.add(GapCause::CameOnline, Cpu(cpu), Nanos::millis(10));
        }
        gaps.add(GapCause::TargetArrived, Cpu(2), Nanos::millis(5));
        let [online, moved] = gaps.notices().try_into().unwrap();
        assert!(online.starts_with("CPUs 1, 3 came online"), "{online}");
        assert!(online.contains(&Nanos::millis(30).to_string()), "{online}");
        assert!(moved.starts_with("The target moved to CPU 2 "), "{moved}");
    }
}
