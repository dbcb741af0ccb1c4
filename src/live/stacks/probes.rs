//! Attaches bpf/collections.h to each Python process. A probe on the file alone would also stop in
//! the processes that are not targets.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use libbpf_rs::{Link, MapCore, MapFlags, UprobeOpts};
use rustc_hash::FxHashMap;

use super::python::RuntimeChange;
use crate::live::abi::{self, PeekaSkel, types};
use crate::model::Pid;
use crate::symbols::Notices;
use crate::symbols::python::{Probe, ProbeKind, Runtime};

/// The kernel takes tens of milliseconds to remove each probe.
const MAX_PROCESSES: usize = 32;

pub struct Probes {
    changes: Receiver<RuntimeChange>,
    attached: FxHashMap<Pid, Vec<Link>>,
    notices: Notices,
}

impl Probes {
    pub fn new(notices: Notices) -> (Self, Sender<RuntimeChange>) {
        let (sender, changes) = mpsc::channel();
        (Self { changes, attached: FxHashMap::default(), notices }, sender)
    }

    pub fn attach_new(&mut self, skeleton: &PeekaSkel<'_>) {
        while let Ok((pid, runtime)) = self.changes.try_recv() {
            if let Some(links) = self.attached.remove(&pid) {
                // Removing them would hold up the capture.
                thread::spawn(move || drop(links));
            }
            if let Some(Err(cause)) = runtime.map(|runtime| self.attach(skeleton, pid, &runtime)) {
                self.notices.add_if_few(format!("Garbage collections are not seen {cause}."));
            }
        }
    }

    fn attach(
        &mut self,
        skeleton: &PeekaSkel<'_>,
        pid: Pid,
        runtime: &Arc<Runtime>,
    ) -> Result<(), String> {
        let (path, probes) = (runtime.path(), runtime.collector_probes());
        if probes.is_empty() {
            return Err(format!(
                "in {path}: it has neither the gc__start probe (--with-dtrace) nor a symbol for \
                 its collector; install its debug symbols"
            ));
        }
        if self.attached.len() >= MAX_PROCESSES {
            return Err(format!("beyond {MAX_PROCESSES} processes; name fewer with --pid"));
        }
        match probes.iter().map(|probe| attach_one(skeleton, pid, probe)).collect() {
            Ok(links) => _ = self.attached.insert(pid, links),
            Err(_) if procfs::process::Process::new(pid.0).and_then(|p| p.exe()).is_err() => {}
            Err(error) => {
                return Err(format!(
                    "in {path} ({error}): probes need root and CONFIG_UPROBE_EVENTS"
                ));
            }
        }
        Ok(())
    }
}

fn attach_one(skeleton: &PeekaSkel<'_>, pid: Pid, probe: &Probe) -> libbpf_rs::Result<Link> {
    if let ProbeKind::Start(Some(generation)) = probe.kind {
        let site = types::process_address { address: probe.address, pid: pid.0.into() };
        let argument = types::probe_argument {
            offset: generation.offset.unwrap_or(0),
            register_index: generation.register_index,
            in_memory: generation.offset.is_some().into(),
        };
        let (key, value) = (abi::bytes_of(&site), abi::bytes_of(&argument));
        skeleton.maps.probe_arguments.update(key, value, MapFlags::ANY)?;
    }
    let program = match probe.kind {
        ProbeKind::Start(_) => &skeleton.progs.on_collection_start,
        ProbeKind::Done | ProbeKind::DoneOnReturn => &skeleton.progs.on_collection_done,
    };
    let options = UprobeOpts {
        ref_ctr_offset: probe.semaphore as usize,
        retprobe: probe.kind == ProbeKind::DoneOnReturn,
        ..UprobeOpts::default()
    };
    program.attach_uprobe_with_opts(pid.0, &probe.file, probe.offset as usize, options)
}
