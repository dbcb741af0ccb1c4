//! Recognises HotSpot, the JVM of OpenJDK, and reads its frames, threads, locks and pauses.
//! docs/java.md explains the method.

mod architecture;
mod classes;
mod code_cache;
mod compiled;
mod counters;
mod fields;
mod frame;
#[cfg(fuzzing)]
pub mod fuzz;
mod heap;
mod identities;
mod inlining;
mod instructions;
mod kernel;
mod methods;
mod note;
mod numbers;
mod objects;
mod options;
mod pauses;
mod process;
mod safepoints;
#[cfg(any(fuzzing, all(test, target_arch = "x86_64")))]
mod saved;
mod tables;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
mod threads;
mod vm;
mod waits;
mod walk;
mod watcher;

use std::sync::Arc;

use self::process::JavaProcess;
use self::tables::Missing;
use self::waits::JavaThreads;
use self::watcher::JavaWatcher;
use super::interface::{KernelMap, KernelSettings, Runtime, RuntimeProcess};
use super::threads::ThreadReader;
use super::watch::Watcher;
use crate::model::{Contents, Pid};
use crate::symbols::{Cursor, LoadedBinary, Memory, Place, Process, Snapshot, Step, UserStack};

const LIBRARY: &str = "libjvm.so";
/// The JVM's function that calls Java code.
const CALLER_OF_JAVA: &str = "JavaCalls::call_helper";

pub struct HotSpot;

impl Runtime for HotSpot {
    fn detect(&self, loaded: &LoadedBinary) -> Option<Arc<dyn RuntimeProcess>> {
        if loaded.binary.file_name() != LIBRARY {
            return None;
        }
        let shared = Arc::new(JavaProcess::new(loaded.clone()));
        Some(Arc::new(shared))
    }

    fn kernel_maps(&self) -> &[KernelMap] {
        &kernel::MAPS
    }
}

/// Its watcher and the reader of its threads share the process.
impl RuntimeProcess for Arc<JavaProcess> {
    fn walk(
        &self,
        at: &Cursor,
        snapshot: &Snapshot<'_>,
        _: &Process,
        stack: &mut UserStack,
    ) -> Option<Step> {
        self.vm(snapshot.live_memory)?.walk(at, snapshot, stack)
    }

    /// The stacks of the JVM's own threads, such as its collectors and compilers, stay native.
    fn add_frames(&self, snapshot: &Snapshot<'_>, stack: &mut UserStack) {
        let binary = &self.library.binary;
        if stack.places.iter().any(|place| matches!(place, Place::Managed(_))) {
            stack.mark_runtime(binary, CALLER_OF_JAVA);
        } else if stack.places.iter().any(|place| matches!(place, Place::Anonymous(..)))
            && let Some(Missing(what)) = self.missing()
            && snapshot.live_memory.word(self.library.bias).is_some()
        {
            binary.notices.add_if_few(format!(
                "Stacks in {} have native frames only: Java frames need HotSpot 17 or later, and \
                 this JVM does not tell of {what}.",
                binary.path
            ));
        }
    }

    fn remembers_names(&self) -> bool {
        true
    }

    fn watcher(&self, pid: Pid, wanted: &Contents) -> Option<Box<dyn Watcher>> {
        let is_needed = wanted.wait_samples || wanted.collections;
        is_needed.then(|| Box::new(JavaWatcher::new(Arc::clone(self), pid, *wanted)) as _)
    }

    fn thread_reader(&self) -> Option<Box<dyn ThreadReader>> {
        Some(Box::new(JavaThreads::new(Arc::clone(self))))
    }

    fn is_starting(&self, memory: &dyn Memory) -> bool {
        self.vm(memory).is_none_or(|vm| !vm.has_started(memory))
    }

    fn kernel_settings(&self, memory: &dyn Memory) -> Option<KernelSettings> {
        kernel::settings(self.objects(memory)?, &self.variables, memory)
    }
}
