//! Predicts the CPUs on which a target will run. A sampling timer interrupts whatever runs on its
//! CPU, so the others get none until the target turns up there.

use std::collections::BTreeSet;

use nix::errno::Errno;
use nix::sched::{CpuSet, sched_getaffinity};

use crate::live::host::parse_cpu_list;
use crate::model::{Cpu, Target, Tid};

/// The CPUs that are set aside to run without a timer tick.
const NOHZ_FULL: &str = "/sys/devices/system/cpu/nohz_full";

/// `threads` are the target's present ones, and `cpus` all that the machine could have.
pub fn expected_cpus(target: &Target, threads: &[Tid], cpus: &[Cpu]) -> BTreeSet<Cpu> {
    let mut allowed = BTreeSet::new();
    for &tid in threads {
        allowed.extend(cpus_allowed_to(tid, cpus));
        if allowed.len() == cpus.len() {
            break;
        }
    }
    let nohz_full = parse_cpu_list(&std::fs::read_to_string(NOHZ_FULL).unwrap_or_default());
    allowed.extend(cpus_of_newcomers(target, cpus, &nohz_full));
    allowed
}

fn cpus_allowed_to(tid: Tid, cpus: &[Cpu]) -> Vec<Cpu> {
    let holds = |mask: &CpuSet, cpu: Cpu| mask.is_set(cpu.0.into()).unwrap_or(false);
    match sched_getaffinity(nix::unistd::Pid::from_raw(tid.0)) {
        Ok(mask) => cpus.iter().copied().filter(|&cpu| holds(&mask, cpu)).collect(),
        Err(Errno::ESRCH) => Vec::new(),
        // The machine has more CPUs than a mask holds.
        Err(_) => cpus.to_vec(),
    }
}

/// Where the threads may run that join a target without inheriting from one of its present ones.
fn cpus_of_newcomers(target: &Target, cpus: &[Cpu], nohz_full: &BTreeSet<Cpu>) -> Vec<Cpu> {
    let takes_newcomers =
        !target.lists_ids() || target.command || target.comm.is_some() || target.names_cgroup();
    if !takes_newcomers {
        return Vec::new();
    }
    cpus.iter().copied().filter(|cpu| !nohz_full.contains(cpu)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Pid;

    #[test]
    fn newcomers_are_expected_on_all_but_the_nohz_full_cpus() {
        let newcomers =
            |target: &Target| cpus_of_newcomers(target, &[0, 1, 2].map(Cpu), &[Cpu(1)].into());
        let command = Target { command: true, ..Target::default() };
        let name = Target { comm: Some("worker".into()), ..Target::default() };
        let process = Target { pids: vec![Pid(7)], children: true, ..Target::default() };
        assert_eq!(newcomers(&command), [Cpu(0), Cpu(2)]);
        assert_eq!(newcomers(&name), [Cpu(0), Cpu(2)]);
        assert_eq!(newcomers(&process), []);
    }
}
