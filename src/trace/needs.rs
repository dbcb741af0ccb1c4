//! What a report needs of another tool's file. The rest is not read.

use anyhow::{Result, ensure};

use crate::model::Request;

pub const NO_SAMPLES: &str = "it has no stack samples of CPU time; record with \
                              `peeka sched record -g` or `perf record -g`";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switches {
    Required,
    /// The report can do with samples of CPU time alone.
    Optional,
    Unused,
}

#[derive(Clone, Copy, Debug)]
pub struct Needs {
    pub switches: Switches,
    pub wait_stacks: bool,
    pub cpu_samples: bool,
    /// The report is about some of the CPUs.
    selects_cpus: bool,
}

impl Needs {
    pub fn of(request: &Request) -> Self {
        let wait_stacks = request.events.wait_samples;
        let cpu_samples = request.events.cpu_sample_interval.is_some();
        let switches = if !cpu_samples || request.events.switches || request.slices.is_some() {
            Switches::Required
        } else if wait_stacks || request.totals.is_some() {
            Switches::Optional
        } else {
            Switches::Unused
        };
        Self { switches, wait_stacks, cpu_samples, selects_cpus: !request.target.cpus.is_empty() }
    }

    pub fn stacks(self) -> bool {
        self.wait_stacks || self.cpu_samples
    }

    /// For a file whose samples do not tell their CPU.
    pub fn do_without_cpus(self) -> Result<()> {
        ensure!(
            !self.selects_cpus,
            "its samples do not tell their CPU; leave out --cpu, or record with --sample-cpu"
        );
        Ok(())
    }
}
