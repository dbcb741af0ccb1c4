//! The note in which a recording remembers its target.

use std::path::PathBuf;

use super::fields::{Field, Input, Output, fields};
use crate::model::{ContainerFilter, Target};

/// Its kind, among those of `records.rs`.
pub const TARGET: u8 = 7;

fields!(Target { pids, tids, children, command, comm, cgroup, cpus, container }..Target::default());
fields!(ContainerFilter { pod, container });

impl Field for PathBuf {
    fn put(&self, output: &mut Output) {
        self.to_string_lossy().into_owned().put(output);
    }

    fn take(input: &mut Input) -> Option<Self> {
        input.take::<String>().map(Self::from)
    }
}
