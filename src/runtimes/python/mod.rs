//! Recognises CPython, and reads its frames. docs/python.md explains the method.

mod build;
mod collector;
mod frames;
#[cfg(fuzzing)]
pub mod fuzz;
mod gil;
mod kernel;
mod layout;
mod layouts;
mod lock_methods;
mod process;

use std::sync::{Arc, Once};

use self::build::PythonBuild;
use self::process::PythonProcess;
use super::interface::{KernelMap, KernelSettings, Runtime, RuntimeProcess};
use super::probe::{LockFunctions, Probe};
use crate::symbols::{Binary, LoadedBinary, Memory, Snapshot, UserStack};

/// The interpreter's function that runs Python code.
const EVALUATOR: &str = "_PyEval_EvalFrameDefault";

pub struct Python;

impl Runtime for Python {
    fn detect(&self, loaded: &LoadedBinary) -> Option<Arc<dyn RuntimeProcess>> {
        let LoadedBinary { binary, bias } = loaded.clone();
        Some(match PythonBuild::of(&binary)? {
            PythonBuild::Known { runtime, layout } => {
                let address = runtime.get().wrapping_add(bias);
                Arc::new(PythonProcess { binary, bias, address, layout })
            }
            PythonBuild::Unknown => Arc::new(Unreadable { binary, notice: Once::new() }),
        })
    }

    fn lock_functions(&self, binary: &Binary) -> LockFunctions {
        match (PythonBuild::of(binary), binary.elf()) {
            (Some(PythonBuild::Known { .. }), Some(elf)) => lock_methods::find(elf),
            _ => LockFunctions::default(),
        }
    }

    fn kernel_maps(&self) -> &[KernelMap] {
        &kernel::MAPS
    }
}

impl RuntimeProcess for PythonProcess {
    fn add_frames(&self, snapshot: &Snapshot<'_>, stack: &mut UserStack) {
        self.insert_functions(snapshot, stack);
        stack.mark_runtime(&self.binary, EVALUATOR);
    }

    fn kernel_settings(&self, _: &dyn Memory) -> Option<KernelSettings> {
        Some(kernel::settings(self))
    }

    fn global_lock_of(&self, futex: u64, memory: &dyn Memory) -> Option<u64> {
        self.gil_around(futex, memory)
    }

    fn collector_probes(&self) -> Result<Vec<Probe>, String> {
        let probes = self.probes_of_collector();
        if probes.is_empty() {
            return Err(format!(
                "in {}: it has neither the gc__start probe (--with-dtrace) nor a symbol for its \
                 collector; install its debug symbols",
                self.binary.path
            ));
        }
        Ok(probes)
    }
}

/// An interpreter of a version or a build whose structs are not known.
struct Unreadable {
    binary: Arc<Binary>,
    notice: Once,
}

impl RuntimeProcess for Unreadable {
    /// An interpreter that is in no stack goes unmentioned.
    fn add_frames(&self, _: &Snapshot<'_>, stack: &mut UserStack) {
        if stack.places.iter().any(|place| place.is_in(&self.binary)) {
            self.notice.call_once(|| {
                self.binary.notices.add_if_few(format!(
                    "Stacks in {} have native frames only: Python frames need CPython 3.10 to \
                     3.15, built with the GIL.",
                    self.binary.path
                ));
            });
        }
    }
}
