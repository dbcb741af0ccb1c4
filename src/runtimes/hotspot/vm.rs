//! A JVM that can run code, with all that is needed to read it.

use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use super::objects::Objects;
use super::options::Options;
use super::tables::{Exports, Field, Missing, Tables};
use super::walk::FrameReader;
use crate::symbols::{Cursor, Memory, Snapshot, Step, UserStack};

pub struct Vm {
    pub tables: Tables,
    options: Options,
    thread_count: Field,
    objects: OnceLock<Result<Objects, Missing>>,
    /// Where there may be generated code.
    code: Vec<Range<u64>>,
    frames: Mutex<FrameReader>,
}

pub enum Unreadable {
    /// It has yet to run any Java code.
    Starting,
    Lacks(Missing),
}

impl From<Missing> for Unreadable {
    fn from(missing: Missing) -> Self {
        Self::Lacks(missing)
    }
}

impl Vm {
    pub fn read(exports: Exports<'_>, memory: &dyn Memory) -> Result<Self, Unreadable> {
        let tables = Tables::read(exports, memory)?;
        // Its first thread is listed once its code cache, its heap and its stubs are in place.
        let thread_count = tables.field("Threads::_number_of_threads")?;
        if thread_count.value(memory).unwrap_or(0) == 0 {
            return Err(Unreadable::Starting);
        }
        let options = Options::read(&tables, memory)?;
        let frames =
            FrameReader::new(&tables, options.is_on("DebugNonSafepoints", memory), memory)?;
        Ok(Self {
            tables,
            options,
            thread_count,
            objects: OnceLock::new(),
            code: frames.code.reserved(),
            frames: Mutex::new(frames),
        })
    }

    /// It starts further threads once its own classes and its counters are there.
    pub fn has_started(&self, memory: &dyn Memory) -> bool {
        self.objects.get().is_some()
            || self.thread_count.value(memory).is_some_and(|count| count > 1)
    }

    /// The JVM must have started.
    pub fn objects(&self, memory: &dyn Memory) -> Result<&Objects, Missing> {
        let objects =
            self.objects.get_or_init(|| Objects::read(&self.tables, &self.options, memory));
        objects.as_ref().map_err(Missing::clone)
    }

    pub fn is_generated(&self, address: u64) -> bool {
        self.code.iter().any(|code| code.contains(&address))
    }

    #[cfg(all(test, target_arch = "x86_64"))]
    pub fn forget_code(&self, memory: &dyn Memory) {
        *self.frames.lock().unwrap() = FrameReader::new(&self.tables, false, memory).unwrap();
    }

    /// `None` unless the cursor is in generated code.
    pub fn walk(
        &self,
        at: &Cursor,
        snapshot: &Snapshot<'_>,
        stack: &mut UserStack,
    ) -> Option<Step> {
        if !self.is_generated(at.registers.pc) {
            return None;
        }
        Some(self.frames.lock().expect("no holder panics").walk(at, snapshot, stack))
    }
}
