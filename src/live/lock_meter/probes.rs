//! The probes in one process, and the counts of bpf/releases.bpf.c.

use std::mem::MaybeUninit;
use std::sync::LazyLock;
use std::thread;

use anyhow::{Context, Result};
use libbpf_rs::skel::{OpenSkel, SkelBuilder};
use libbpf_rs::{Link, MapCore, MapFlags, OpenObject, ProgramAttachType, UprobeMultiOpts};
use plain::Plain;
use procfs::KernelVersion;

use self::generated::{ReleasesSkel, ReleasesSkelBuilder, types};
use super::sites::Site;
use crate::live::bpf::shared::read_global;
use crate::model::{Address, CountedKind, HeldSign, Nanos, Pid};

#[allow(clippy::all, clippy::undocumented_unsafe_blocks, unsafe_op_in_unsafe_fn)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/releases.skel.rs"));
}

// SAFETY: The struct holds only integers, so any bytes are valid.
unsafe impl Plain for types::releases {}

/// Closing such a link takes its breakpoint out at once, while a perf event's may stay for 100 ms.
/// Before Linux 6.10 these links see only a process's first thread, and only the version tells.
pub static HAS_QUICK_LINKS: LazyLock<bool> = LazyLock::new(|| {
    KernelVersion::current().is_ok_and(|kernel| (kernel.major, kernel.minor) >= (6, 10))
});

/// musl's mutex begins with its type.
const MUSL_MUTEX_FUTEX: u64 = 4;
const GLIBC_RWLOCK_FUTEX: u64 = 8;

/// What the kernel has counted of one lock.
#[derive(Clone, Copy, Debug)]
pub struct Released {
    /// This is where the lock begins.
    pub address: Address,
    /// This is where its waiters block.
    pub futex: Address,
    pub kind: CountedKind,
    pub sign: HeldSign,
    pub count: u64,
    /// This much of the count is of earlier locks at the same address.
    pub earlier_count: u64,
    /// This is the return address of its first release.
    pub caller: Address,
}

/// What one hit costs, by how the kernel executes the instruction under the probe.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProbeCosts {
    pub stepped: Nanos,
    pub emulated: Nanos,
}

pub struct Probes<'a> {
    costs: ProbeCosts,
    pid: Pid,
    skeleton: ReleasesSkel<'a>,
    links: Vec<Link>,
    is_musl: bool,
}

impl<'a> Probes<'a> {
    pub fn load(
        pid: Pid,
        storage: &'a mut MaybeUninit<OpenObject>,
        costs: ProbeCosts,
    ) -> Result<Self> {
        let mut open = ReleasesSkelBuilder::default().open(storage)?;
        if *HAS_QUICK_LINKS {
            for mut program in open.open_object_mut().progs_mut() {
                program.set_attach_type(ProgramAttachType::TraceUprobeMulti);
            }
        }
        let skeleton = open.load()?;
        Ok(Self { costs, pid, skeleton, links: Vec::new(), is_musl: false })
    }

    pub fn attach(&mut self, site: &Site) -> Result<()> {
        let programs = &self.skeleton.progs;
        let globals = self.skeleton.maps.bss_data.as_deref_mut().expect("the object has a .bss");
        let (program, cost_of_program) = match (site.kind, site.frees) {
            (CountedKind::Mutex, _) => {
                (&programs.on_mutex_release, &mut globals.cost_of_mutex_probe)
            }
            (CountedKind::RwLock, _) => {
                (&programs.on_rwlock_release, &mut globals.cost_of_rwlock_probe)
            }
            (CountedKind::RuntimeLock, false) => {
                (&programs.on_lock_object_release, &mut globals.cost_of_object_release_probe)
            }
            (CountedKind::RuntimeLock, true) => {
                (&programs.on_lock_object_free, &mut globals.cost_of_object_free_probe)
            }
        };
        let Nanos(cost) = if site.is_emulated { self.costs.emulated } else { self.costs.stepped };
        *cost_of_program = cost.max(*cost_of_program);
        let file = site.binary.elf().context("its file cannot be read")?.own_path();
        let offset = site.offset as usize;
        let link = if *HAS_QUICK_LINKS {
            let options = UprobeMultiOpts { offsets: vec![offset], ..UprobeMultiOpts::default() };
            program.attach_uprobe_multi_with_opts(self.pid.0, file, "", options)?
        } else {
            program.attach_uprobe(false, self.pid.0, file, offset)?
        };
        self.links.push(link);
        if site.kind == CountedKind::Mutex {
            self.is_musl = site.is_in_musl();
        }
        Ok(())
    }

    /// The kernel takes tens of milliseconds for each probe, so all are removed at once.
    pub fn detach_all(&mut self) {
        thread::scope(|scope| {
            for link in self.links.drain(..) {
                scope.spawn(move || drop(link));
            }
        });
    }

    pub fn set_counting(&mut self, is_counting: bool) {
        let globals = self.skeleton.maps.bss_data.as_deref_mut().expect("the object has a .bss");
        globals.is_counting = is_counting;
    }

    /// The time that the probes have cost the process so far.
    pub fn spent(&self) -> Nanos {
        Nanos(read_global(&self.globals().spent))
    }

    pub fn uncounted(&self) -> u64 {
        read_global(&self.globals().uncounted)
    }

    /// The counts are of all the time for which counting has been on.
    pub fn released(&self) -> impl Iterator<Item = Released> {
        let map = &self.skeleton.maps.releases;
        map.keys().filter_map(move |key| {
            let value = map.lookup(&key, MapFlags::ANY).ok()??;
            let mut raw = types::releases::default();
            raw.copy_from_bytes(&value).ok()?;
            Some(self.describe(u64::from_ne_bytes(key.try_into().ok()?), &raw))
        })
    }

    fn describe(&self, address: u64, raw: &types::releases) -> Released {
        use types::lock_type as Type;
        let (kind, sign, futex_offset) = match (raw.r#type, self.is_musl) {
            (Type::LOCK_MUTEX, false) => (CountedKind::Mutex, HeldSign::MutexWord, 0),
            (Type::LOCK_MUTEX, true) => (CountedKind::Mutex, HeldSign::MutexWord, MUSL_MUTEX_FUTEX),
            (Type::LOCK_RWLOCK, false) => {
                (CountedKind::RwLock, HeldSign::GlibcRwLock, GLIBC_RWLOCK_FUTEX)
            }
            (Type::LOCK_RWLOCK, true) => (CountedKind::RwLock, HeldSign::MuslRwLock, 0),
            (Type::LOCK_RUNTIME_SEMAPHORE, _) => (CountedKind::RuntimeLock, HeldSign::NoPermit, 0),
            _ => (CountedKind::RuntimeLock, HeldSign::LockedBit, 0),
        };
        Released {
            address: Address(address),
            futex: Address(address.wrapping_add(futex_offset)),
            kind,
            sign,
            count: raw.count,
            earlier_count: raw.earlier_count,
            caller: Address(raw.caller),
        }
    }

    fn globals(&self) -> &types::bss {
        self.skeleton.maps.bss_data.as_deref().expect("the object has a .bss")
    }
}
