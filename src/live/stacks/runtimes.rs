//! Tells the headers in bpf/runtimes, the probes and the watchers which processes have which runtime.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use anyhow::{Context, Result};
use libbpf_rs::skel::{OpenSkel, Skel};
use libbpf_rs::{MapCore, MapFlags, MapHandle};
use rustc_hash::{FxHashMap, FxHashSet};

use super::memory::Remote;
use super::watchers::Watchers;
use crate::live::bpf::abi::{OpenPeekaSkel, PeekaSkel};
use crate::model::{Pid, Tid};
use crate::runtimes::{Processes, RUNTIMES, RuntimeProcess};
use crate::symbols::Notices;

/// A process's new runtime, or the end of its last one.
pub type RuntimeChange = (Pid, Option<Arc<dyn RuntimeProcess>>);

/// Gives the runtimes' maps their sizes, before they are made.
pub fn size_maps(open: &mut OpenPeekaSkel<'_>) -> Result<()> {
    for wanted in RUNTIMES.iter().flat_map(|runtime| runtime.kernel_maps()) {
        let map = open.open_object_mut().maps_mut().find(|map| map.name() == wanted.name);
        map.with_context(|| no_such_map(wanted.name))?.set_max_entries(wanted.entries)?;
    }
    Ok(())
}

fn no_such_map(name: &str) -> String {
    format!("the BPF object has no map named {name}")
}

pub struct RuntimePublisher {
    maps: FxHashMap<&'static str, MapHandle>,
    /// The map in which each process has its settings.
    published: FxHashMap<Pid, &'static str>,
    /// The processes whose runtimes have yet to give their settings.
    starting: FxHashSet<Pid>,
    listener: Option<Sender<RuntimeChange>>,
    notices: Notices,
}

impl RuntimePublisher {
    pub fn new(
        skeleton: &PeekaSkel<'_>,
        listener: Option<Sender<RuntimeChange>>,
        notices: Notices,
    ) -> Result<Self> {
        let mut maps = FxHashMap::default();
        for wanted in RUNTIMES.iter().flat_map(|runtime| runtime.kernel_maps()) {
            let map = skeleton.object().maps().find(|map| map.name() == wanted.name);
            maps.insert(
                wanted.name,
                MapHandle::try_from(&map.with_context(|| no_such_map(wanted.name))?)?,
            );
        }
        Ok(Self {
            maps,
            published: FxHashMap::default(),
            starting: FxHashSet::default(),
            listener,
            notices,
        })
    }

    pub fn publish(&mut self, processes: &mut Processes, watchers: &mut Watchers) {
        for pid in processes.take_runtime_changes() {
            watchers.forget(pid);
            let runtime = processes.runtime_of(pid).cloned();
            self.starting.insert(pid);
            if let Some(listener) = &self.listener {
                // Nobody listens once the capture is dropped.
                _ = listener.send((pid, runtime));
            }
        }
        for pid in std::mem::take(&mut self.starting) {
            if let Err(error) = self.tell_kernel(pid, processes.runtime_of(pid).map(Arc::as_ref)) {
                self.notices.add(format!("Some processes have native frames only: {error}."));
            }
        }
    }

    fn tell_kernel(&mut self, pid: Pid, runtime: Option<&dyn RuntimeProcess>) -> Result<()> {
        let key = pid.0.to_ne_bytes();
        if let Some(map) = self.published.remove(&pid) {
            self.maps[map].delete(&key)?;
        }
        let Some(runtime) = runtime else { return Ok(()) };
        let memory = Remote::new(Tid(pid.0));
        if runtime.is_starting(&memory) {
            self.starting.insert(pid);
        } else if let Some(settings) = runtime.kernel_settings(&memory) {
            self.maps[settings.map].update(&key, &settings.value, MapFlags::ANY)?;
            self.published.insert(pid, settings.map);
        }
        Ok(())
    }
}
