//! Attaches bpf/collections.h to each process with a runtime. A probe on the file alone would also
//! stop in the processes that are not targets.

use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use libbpf_rs::{Link, MapCore, MapFlags, UprobeOpts};
use procfs::KernelVersion;
use procfs::process::Process;
use rustc_hash::FxHashMap;

use super::runtimes::RuntimeChange;
use crate::live::bpf::abi::{self, PeekaSkel, types};
use crate::model::Pid;
use crate::runtimes::{Probe, ProbeKind, RuntimeProcess};
use crate::symbols::Notices;

/// The kernel takes tens of milliseconds to remove each probe.
const MAX_PROCESSES: usize = 32;

/// From Linux 6.11 on x86-64, and in backports, a return probe has its target make a system call.
static SECCOMP_SEES_RETURN_PROBES: LazyLock<bool> = LazyLock::new(|| {
    let has_call = |symbols: Vec<u8>| memchr::memmem::find(&symbols, b"sys_uretprobe").is_some();
    cfg!(target_arch = "x86_64")
        && !KernelVersion::current().is_ok_and(exempts_return_probes)
        && std::fs::read("/proc/kallsyms").map_or(true, has_call)
});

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
            if let Some(Err(cause)) = runtime.map(|runtime| self.attach(skeleton, pid, &*runtime)) {
                self.notices.add_if_few(format!("Garbage collections are not seen {cause}."));
            }
        }
    }

    fn attach(
        &mut self,
        skeleton: &PeekaSkel<'_>,
        pid: Pid,
        runtime: &dyn RuntimeProcess,
    ) -> Result<(), String> {
        let probes = runtime.collector_probes()?;
        let Some(path) = probes.first().map(|probe| &probe.shown_path) else { return Ok(()) };
        if self.attached.len() >= MAX_PROCESSES {
            return Err(format!("beyond {MAX_PROCESSES} processes; name fewer with --pid"));
        }
        let needs_return = probes.iter().any(|probe| probe.kind == ProbeKind::DoneOnReturn);
        // A process may install a filter at any time, so it is not enough that it has none now.
        if needs_return && *SECCOMP_SEES_RETURN_PROBES {
            return Err(format!(
                "in {path}: on this kernel a return probe can kill a process that uses seccomp; \
                 use Linux 6.12.14, 6.13.3 or later, or a build that has static probes"
            ));
        }
        match probes.iter().map(|probe| attach_one(skeleton, pid, probe)).collect() {
            Ok(links) => _ = self.attached.insert(pid, links),
            Err(_) if Process::new(pid.0).and_then(|p| p.exe()).is_err() => {}
            Err(error) => {
                return Err(format!(
                    "in {path} ({error}): probes need root and CONFIG_UPROBE_EVENTS"
                ));
            }
        }
        Ok(())
    }
}

/// Whether seccomp lets that call pass. Short of risking a process, only the version tells.
fn exempts_return_probes(kernel: KernelVersion) -> bool {
    let version = (kernel.major, kernel.minor, kernel.patch);
    version >= (6, 13, 3) || ((6, 12, 14)..(6, 13, 0)).contains(&version)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mended_kernels_exempt_return_probes() {
        let exempts = |release: &str| exempts_return_probes(release.parse().unwrap());
        assert!(
            ["6.12.14", "6.12.48+deb13-amd64", "6.13.3", "6.14.0", "7.0.0"].map(exempts)
                == [true; 5]
        );
        assert!(
            ["5.14.0-570.el9", "6.11.0-26-generic", "6.12.13", "6.13.2"].map(exempts) == [false; 4]
        );
    }
}
