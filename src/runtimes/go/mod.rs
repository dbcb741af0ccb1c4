//! Recognises Go, and samples its goroutines. docs/go.md explains the method.
//!
//! The native unwinder reads the stacks of Go's threads. But a goroutine that waits has no thread,
//! so a [`reader::Reader`] looks at the runtime's list of goroutines many times a second.

mod all_goroutines;
mod code;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod goroutine;
mod holders;
mod layout;
mod network;
mod pauses;
mod program;
mod reader;
mod reading;
mod roles;
#[cfg(any(test, fuzzing))]
mod saved;
mod sections;
mod selection;
mod stack;
mod sweep;
#[cfg(test)]
mod tests;
mod types;
mod waits;
mod watcher;

use std::sync::{Arc, Mutex, Weak};

use self::holders::Search;
use self::watcher::{GoroutineWatcher, SharedReader};
use super::interface::{KernelMap, KernelSettings, Runtime, RuntimeProcess};
use super::watch::Watcher;
use crate::model::{Contents, Pid};
use crate::symbols::{LoadedBinary, Memory, Place, Snapshot, UserStack};

/// The map of bpf/runtimes/go.h.
const PROCESSES_MAP: KernelMap = KernelMap { name: "go_processes", entries: 4096 };

pub struct Go;

impl Runtime for Go {
    fn detect(&self, loaded: &LoadedBinary) -> Option<Arc<dyn RuntimeProcess>> {
        loaded.binary.elf()?.section(".go.buildinfo")?;
        Some(Arc::new(GoProcess { loaded: loaded.clone(), reader: Mutex::default() }))
    }

    fn kernel_maps(&self) -> &[KernelMap] {
        &[PROCESSES_MAP]
    }
}

struct GoProcess {
    loaded: LoadedBinary,
    /// It lives as long as the process's watcher.
    reader: Mutex<Weak<SharedReader>>,
}

impl RuntimeProcess for GoProcess {
    /// The stack needs nothing more, but may be that of a goroutine that computes under a lock.
    fn add_frames(&self, snapshot: &Snapshot<'_>, stack: &mut UserStack) {
        let Some(shared) = self.reader.lock().expect("no holder panics").upgrade() else { return };
        let mut reader = shared.lock().expect("no holder panics");
        let Some(reader) = reader.as_mut().filter(|reader| reader.seeks_holders() && stack.whole)
        else {
            return;
        };
        let mut calls = Vec::new();
        for (place, &sp) in stack.places.iter().zip(&stack.stack_pointers) {
            match place {
                Place::File(_, at) if place.is_in(&self.loaded.binary) => {
                    calls.push((at.get(), sp))
                }
                _ => {}
            }
        }
        reader.add_thread_sample(&calls, &Search::new(snapshot.memory, snapshot.live_memory));
    }

    fn kernel_settings(&self, _memory: &dyn Memory) -> Option<KernelSettings> {
        Some(KernelSettings { map: PROCESSES_MAP.name, value: vec![1] })
    }

    fn watcher(&self, pid: Pid, wanted: &Contents) -> Option<Box<dyn Watcher>> {
        let mut current = self.reader.lock().expect("no holder panics");
        // A child has its parent's goroutines in memory until it calls exec, and runs none of them.
        if !wanted.tasks || current.strong_count() > 0 {
            return None;
        }
        let reader = Arc::new(SharedReader::default());
        *current = Arc::downgrade(&reader);
        Some(Box::new(GoroutineWatcher::new(pid, self.loaded.clone(), reader)))
    }
}
