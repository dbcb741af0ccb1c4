//! All that is needed to read a JVM's threads and locks. It is there once its first classes are.

use super::heap::Heap;
use super::options::Options;
use super::tables::{Field, Missing, Tables};
use super::threads::ThreadLayout;
use crate::symbols::Memory;

pub const OWNABLE_CLASS: &str = "java.util.concurrent.locks.AbstractOwnableSynchronizer";

pub struct Objects {
    pub heap: Heap,
    pub threads: ThreadLayout,
    /// The handle of the object whose lock a monitor is.
    pub monitor_object: Field,
    pub monitor_owner: Field,
    /// Where a lock of `java.util.concurrent` refers to its owner.
    pub lock_owner: u64,
}

impl Objects {
    pub fn read(tables: &Tables, options: &Options, memory: &dyn Memory) -> Result<Self, Missing> {
        let heap = Heap::new(tables, options, memory)?;
        Ok(Self {
            threads: ThreadLayout::new(tables, &heap, memory)?,
            monitor_object: tables.field("ObjectMonitor::_object")?,
            monitor_owner: tables.field("ObjectMonitor::_owner")?,
            lock_owner: heap.field(OWNABLE_CLASS, "exclusiveOwnerThread", memory)?,
            heap,
        })
    }
}
