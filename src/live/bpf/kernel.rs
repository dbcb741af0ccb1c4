//! What the running kernel offers, read from its BTF.

use anyhow::{Context, Result};
use libbpf_rs::btf::types::{DataSec, FuncProto, Ptr, Struct, Typedef};
use libbpf_rs::btf::{Btf, BtfType, ReferencesType};

pub const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";

pub struct Kernel {
    btf: Btf<'static>,
}

impl Kernel {
    pub fn has_contention_tracepoints(&self) -> bool {
        self.tracepoint_arguments("contention_begin").is_some()
    }

    pub fn probe() -> Result<Self> {
        let btf = Btf::from_path(BTF_PATH).ok().with_context(|| {
            format!(
                "this kernel has no readable BTF ({BTF_PATH}); use Linux 5.10 or later built \
                 with CONFIG_DEBUG_INFO_BTF=y, and mount /sys"
            )
        })?;
        Ok(Self { btf })
    }

    /// The number of arguments of a tracepoint; `None` if there is no such tracepoint.
    pub fn tracepoint_arguments(&self, name: &str) -> Option<usize> {
        let typedef: Typedef<'_> = self.btf.type_by_name(&format!("btf_trace_{name}"))?;
        let pointer = Ptr::try_from(typedef.referenced_type()).ok()?;
        // The first parameter is the tracer's own data.
        FuncProto::try_from(pointer.referenced_type()).ok()?.iter().count().checked_sub(1)
    }

    pub fn has_kprobes(&self) -> bool {
        self.btf.type_by_name::<Struct<'_>>("trace_kprobe").is_some()
    }

    /// Before Linux 5.11, BPF maps count against RLIMIT_MEMLOCK.
    pub fn counts_maps_as_locked(&self) -> bool {
        self.btf.type_by_name::<Struct<'_>>("bpf_map_memory").is_some()
    }

    /// Whether reserving space in a BPF ring buffer takes a lock that may sleep. It does on
    /// PREEMPT_RT, where a `spinlock_t` is a mutex, until Linux 6.12 and its backports.
    pub fn ring_buffers_may_sleep(&self) -> bool {
        let Some(ring) = self.btf.type_by_name::<Struct<'_>>("bpf_ringbuf") else { return false };
        let Some(member) = ring.iter().find(|member| member.name == Some("spinlock".as_ref()))
        else {
            return false;
        };
        let Some(lock) = self.btf.type_by_id::<BtfType<'_>>(member.ty) else { return false };
        let lock = lock.skip_mods_and_typedefs();
        // One that spins wraps a raw spinlock, named `rlock`.
        lock.name() == Some("spinlock".as_ref()) && self.member_offset(&lock, "rlock").is_none()
    }

    /// Whether bpf/kernel_locks.h can find the waiters of this kernel's sleeping locks.
    pub fn has_known_lock_layouts(&self) -> bool {
        let lists_waiters = |lock, waiter| {
            (self.has_member(lock, "wait_list") || self.has_member(lock, "first_waiter"))
                && self.has_member(waiter, "list")
                && self.has_member(waiter, "task")
        };
        let mutexes_are_known = if self.has_member("mutex", "rtmutex") {
            self.has_member("rwbase_rt", "readers") && self.has_member("rt_mutex_base", "owner")
        } else {
            lists_waiters("mutex", "mutex_waiter") && lists_waiters("rw_semaphore", "rwsem_waiter")
        };
        mutexes_are_known && lists_waiters("semaphore", "semaphore_waiter")
    }

    fn has_member(&self, struct_name: &str, member: &str) -> bool {
        let owner = self.btf.type_by_name::<Struct<'_>>(struct_name);
        owner.is_some_and(|owner| self.member_offset(&owner, member).is_some())
    }

    pub fn has_quotas(&self) -> bool {
        self.has_member("cfs_rq", "throttle_count")
    }

    /// The bits of the preempt count that count hard interrupts and NMIs. They moved up a byte
    /// when the kernel began to count the disabling of interrupts there.
    pub fn hard_interrupt_mask(&self) -> u32 {
        if self.per_cpu_offset("local_interrupt_disable_state").is_some() {
            0xff00_0000
        } else {
            0x00ff_0000
        }
    }

    /// On x86, how far a CPU's preempt count lies from its run queue.
    pub fn preempt_count_from_rq(&self) -> Option<i64> {
        let count = self.per_cpu_offset("__preempt_count").or_else(|| {
            let hot: Struct<'_> = self.btf.type_by_name("pcpu_hot")?;
            Some(self.per_cpu_offset("pcpu_hot")? + self.member_offset(&hot, "preempt_count")?)
        })?;
        Some(count - self.per_cpu_offset("runqueues")?)
    }

    fn per_cpu_offset(&self, name: &str) -> Option<i64> {
        let section: DataSec<'_> = self.btf.type_by_name(".data..percpu")?;
        let is_named = |id| {
            self.btf.type_by_id::<BtfType<'_>>(id).is_some_and(|t| t.name() == Some(name.as_ref()))
        };
        section.iter().find(|variable| is_named(variable.ty)).map(|variable| variable.offset.into())
    }

    /// Looks inside anonymous members too.
    fn member_offset(&self, owner: &BtfType<'_>, name: &str) -> Option<i64> {
        use libbpf_rs::btf::types::{Composite, MemberAttr};
        Composite::try_from(*owner).ok()?.iter().find_map(|member| {
            let MemberAttr::Normal { offset: bits } = member.attr else { return None };
            let inside = match member.name {
                Some(found) => (found == name).then_some(0)?,
                None => self.member_offset(&self.btf.type_by_id(member.ty)?, name)?,
            };
            Some(i64::from(bits / 8) + inside)
        })
    }
}
