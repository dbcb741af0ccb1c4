//! Configures, loads and attaches the BPF programs that a request needs.

use std::io::{BufRead, BufReader, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use anyhow::{Context, Result, anyhow};
use libbpf_rs::skel::{OpenSkel, Skel, SkelBuilder};
use libbpf_rs::{ErrorKind, Iter, Link, MapCore, MapFlags, OpenObject, PrintLevel, libbpf_sys};
use plain::Plain;

use crate::live::bpf::abi::{self, OpenPeekaSkel, PeekaSkel, PeekaSkelBuilder, types};
use crate::live::bpf::kernel::Kernel;
use crate::live::bpf::shared::read_global;
use crate::live::events::polls::{self, PollCounter};
use crate::live::events::{calls, ring_sizes};
use crate::live::host::targets::{self, TargetCgroup};
use crate::live::host::{privilege, remote};
use crate::live::{Options, host, stacks};
use crate::model::{Event, Per, Ready, Request, Role, Target, Tid, Timestamp};

/// So many of the threads that are in a poll or select at a listing have their files looked at.
const LISTED_WATCH_LISTS: u32 = 1024;

/// The kernel gives at most this much of a walk at once.
const WALK_BUFFER_BYTES: usize = 32 << 10;

/// The loaded BPF object. Dropping it removes everything from the kernel.
pub struct Programs {
    // Declared first, so dropped before the storage that it borrows.
    skeleton: PeekaSkel<'static>,
    _storage: Box<MaybeUninit<OpenObject>>,
    ring_cells: Vec<u32>,
    poll_counter: Option<PollCounter>,
}

/// Which tasks a walk gives slots to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admit {
    Nobody,
    Targets,
    Everyone,
}

impl Programs {
    pub fn attach(
        request: &Request,
        options: &Options,
        kernel: &Kernel,
        cpus: usize,
    ) -> Result<Self> {
        let print = |_, message: String| eprint!("{message}");
        libbpf_rs::set_print(options.verbose.then_some((PrintLevel::Info, print)));

        let explain = |error| explain(error, kernel);
        let mut storage = Box::new(MaybeUninit::uninit());
        // SAFETY: the box keeps its address when moved, and nothing else touches it. It outlives
        // the skeleton, both here and in `Self`, which lends the skeleton only for its own life.
        let borrowed = unsafe { &mut *std::ptr::from_mut(&mut *storage) };
        let mut open = PeekaSkelBuilder::default().open(borrowed).map_err(explain)?;
        let ids = listed_ids(&request.target);
        configure_target(&mut open, request)?;
        configure_output(&mut open, request, kernel);
        stacks::configure(&mut open, request, kernel)?;
        size_maps(&mut open, request, options, cpus, ids.len())?;
        let ring_cells =
            if request.streams() { ring_sizes::ring_cells(cpus) } else { vec![1; cpus] };
        open.maps.cells.set_max_entries(ring_cells.iter().sum())?;

        let mut skeleton = open.load().map_err(explain)?;
        for id in ids {
            skeleton.maps.listed_ids.update(&id.to_ne_bytes(), &[1], MapFlags::ANY)?;
        }
        skeleton.attach().map_err(explain)?;
        let poll_counter = PollCounter::attach(&skeleton);
        Ok(Self { skeleton, _storage: storage, ring_cells, poll_counter })
    }

    /// Whether the calls of epoll that do not block are seen too.
    pub fn counts_polls(&self) -> bool {
        self.poll_counter.is_some()
    }

    pub fn take_polls(&mut self) -> Vec<Event> {
        self.poll_counter.as_mut().map_or(Vec::new(), |counter| counter.drain(&mut self.skeleton))
    }

    /// Copies what a listed target polls, so that the next listing can look at those files.
    pub fn copy_watch_list(&self, tid: Tid, listing: &types::listing) {
        let call = &listing.call;
        let shape = types::call_shape(call.shape.into());
        if shape.0 < types::call_shape::SHAPE_POLL_ARRAY.0 {
            return;
        }
        let mut list = [0; size_of::<types::words>()];
        let entries = if shape == types::call_shape::SHAPE_POLL_ARRAY { call.value } else { 1 };
        let length = list.len().min(entries as usize * size_of::<libc::pollfd>());
        let key = types::watch_list_key { address: call.address, kernel_tid: listing.kernel_tid };
        let lists = &self.skeleton.maps.listed_watch_lists;
        if remote::read(tid, call.address, &mut list[..length]).is_some() {
            // Once the map is full, further waits are listed without their files.
            _ = lists.update(abi::bytes_of(&key), &list, MapFlags::ANY);
        }
    }

    pub fn skeleton(&self) -> &PeekaSkel<'_> {
        &self.skeleton
    }

    /// The size of each CPU's ring of events.
    pub fn ring_cells(&self) -> &[u32] {
        &self.ring_cells
    }

    pub fn counters(&self) -> &types::bss {
        self.skeleton.maps.bss_data.as_deref().expect("the object has a .bss")
    }

    /// The wakes that broke into another wake's hook. Either the kernel skipped their own hook, or
    /// that could not write to the ring.
    pub fn lost_wakes(&self) -> u64 {
        let programs = &self.skeleton.progs;
        let hooks = [&programs.on_waking, &programs.on_wakeup];
        let loaded = hooks.into_iter().filter(|hook| hook.autoload());
        let skipped: u64 = loaded.map(|hook| recursion_misses(hook.as_fd())).sum();
        skipped + read_global(&self.counters().lost_nested_events)
    }

    pub fn open_window(&mut self, start: Timestamp) {
        self.window().window_start = start.0;
    }

    pub fn close_window(&mut self, end: Timestamp) {
        self.window().window_end = end.0;
    }

    pub fn set_paused(&mut self, is_paused: bool) {
        self.window().is_running = !is_paused;
    }

    fn window(&mut self) -> &mut types::data {
        self.skeleton.maps.data_data.as_deref_mut().expect("the object has a .data")
    }

    /// Walks all tasks, refreshing their slots.
    pub fn list_tasks(&mut self, admit: Admit) -> Result<Vec<types::listing>> {
        let switches = self.skeleton.maps.bss_data.as_deref_mut().expect("the object has a .bss");
        switches.listing_creates_targets = admit != Admit::Nobody;
        switches.listing_creates_others = admit == Admit::Everyone;

        let link = self.skeleton.links.list_tasks.as_ref().expect("the iterator is attached");
        walk(link)
    }

    /// The waits that the end of the window cuts, if waits are sampled.
    pub fn list_open_waits(&self) -> Result<Vec<types::sample>> {
        self.skeleton.links.list_open_waits.as_ref().map_or(Ok(Vec::new()), walk)
    }
}

/// How often the kernel has skipped a program because it was already running on that CPU.
fn recursion_misses(program: BorrowedFd<'_>) -> u64 {
    let mut info = libbpf_sys::bpf_prog_info::default();
    let mut size = size_of_val(&info) as u32;
    // SAFETY: The kernel writes at most `size` bytes to `info`, whose pointers are all null.
    let status =
        unsafe { libbpf_sys::bpf_prog_get_info_by_fd(program.as_raw_fd(), &mut info, &mut size) };
    assert_eq!(status, 0, "the owner of a loaded program can read its statistics");
    info.recursion_misses
}

fn walk<T: Plain + Default>(iterator: &Link) -> Result<Vec<T>> {
    let mut output = BufReader::with_capacity(WALK_BUFFER_BYTES, Iter::new(iterator)?);
    let (mut bytes, mut items) = (vec![0; size_of::<T>()], Vec::new());
    while !output.fill_buf().context("cannot list the tasks")?.is_empty() {
        output.read_exact(&mut bytes)?;
        items.push(abi::copy_from(&bytes));
    }
    Ok(items)
}

fn explain(error: libbpf_rs::Error, kernel: &Kernel) -> anyhow::Error {
    // The verifier refuses with EACCES, and all else with EPERM: the same kind.
    if error.kind() == ErrorKind::PermissionDenied && format!("{error:#}").contains("os error 1)") {
        return privilege::explain_refusal(kernel);
    }
    anyhow!("the kernel refused peeka's BPF programs ({error:#}); --verbose shows why")
}

/// As bpf/slots.h wants them.
fn listed_ids(target: &Target) -> Vec<i32> {
    let pids = targets::processes(target).into_iter().map(|pid| pid.0);
    pids.chain(target.tids.iter().map(|tid| -tid.0)).collect()
}

fn constants<'a>(open: &'a mut OpenPeekaSkel<'_>) -> &'a mut types::rodata {
    open.maps.rodata_data.as_deref_mut().expect("the object has a .rodata")
}

fn configure_target(open: &mut OpenPeekaSkel<'_>, request: &Request) -> Result<()> {
    let (config, target) = (constants(open), &request.target);
    config.lists_ids = target.lists_ids();
    config.follows_children = target.children || target.command;
    config.follows_command = target.command;
    config.outsider_role = if request.context { Role::Context } else { Role::Bystander } as u8;
    config.in_root_pid_namespace = host::in_root_pid_namespace();
    if let Some(name) = target.comm_bytes() {
        let mut comm = [[0; 8]; 2];
        comm.as_flattened_mut()[..name.len()].copy_from_slice(name);
        (config.filters_comm, config.target_comm) = (true, comm.map(u64::from_ne_bytes));
    }
    if let Some(TargetCgroup { key, .. }) = TargetCgroup::of(target)? {
        (config.target_hierarchy, config.target_cgroup) = (key.hierarchy.try_into()?, key.id);
    }
    Ok(())
}

fn configure_output(open: &mut OpenPeekaSkel<'_>, request: &Request, kernel: &Kernel) {
    let (config, events) = (constants(open), request.events);
    config.keeps_totals = request.totals.is_some();
    config.keeps_last_wait = request.slices.is_some() || events.wait_samples;
    config.runs_clocks = config.keeps_totals || config.keeps_last_wait;
    config.ready_at_waking = request.ready == Ready::Waking;
    config.counted_wait_max = u64::MAX;
    if let Some(totals) = &request.totals {
        config.counted_wait_min = totals.waits.start().0;
        config.counted_wait_max = totals.waits.end().0;
        if let Some((metric, per)) = totals.distribution {
            (config.kept_metric, config.distribution_per_cpu) = (metric as u8, per == Per::Cpu);
        }
    }
    if let Some(filter) = request.slices {
        config.streams_slices = true;
        (config.slice_min_wait, config.slice_min_delay) = (filter.min_wait.0, filter.min_delay.0);
    }
    config.streams = request.streams();
    config.can_pause = request.can_pause;
    assert!(events.switches || !events.calls, "a call is in the cell of its switch");
    config.streams_switches = events.switches;
    config.streams_wakeups = events.wakeups;
    config.streams_wakings = events.wakings;
    config.streams_calls = events.calls;
    config.call_shapes = calls::shapes();
    config.follows_contention = events.kernel_locks && kernel.has_contention_tracepoints();
    let follows_contention = config.follows_contention;
    config.hooks_contention_end = follows_contention && !kernel.has_known_lock_layouts();
    let hooks_contention_end = config.hooks_contention_end;
    config.switch_has_state = kernel.tracepoint_arguments("sched_switch") == Some(4);
    if events.wakings {
        config.hard_interrupt_mask = kernel.hard_interrupt_mask();
        config.preempt_count_from_rq = kernel.preempt_count_from_rq().unwrap_or(0);
        config.traces_interrupts =
            cfg!(target_arch = "x86_64") && config.preempt_count_from_rq == 0;
    }
    let traces_interrupts = config.traces_interrupts;

    let is_ready = |ready| config.runs_clocks && request.ready == ready;
    let (at_wakeup, at_waking) = (is_ready(Ready::Wakeup), is_ready(Ready::Waking));
    let has_network = || kernel.tracepoint_arguments("netif_rx").is_some();
    open.progs.on_wakeup.set_autoload(events.wakeups || at_wakeup);
    open.progs.on_waking.set_autoload(events.wakings || at_waking);
    open.progs.on_local_packet.set_autoload(events.wakings && has_network());
    open.progs.on_contention.set_autoload(follows_contention);
    open.progs.on_contention_end.set_autoload(hooks_contention_end);
    if traces_interrupts {
        load_interrupt_marks(open, kernel);
    }
    open.progs.on_migration.set_autoload(events.migrations);
    let has_kprobes = kernel.has_kprobes();
    let on_demand =
        events.polls && !has_kprobes && kernel.tracepoint_arguments("sys_enter").is_some();
    constants(open).watches_polls_on_demand = on_demand;
    open.progs.on_epoll_wait.set_autoload(events.polls && has_kprobes);
    open.progs.on_system_call.set_autoload(on_demand);
    open.progs.on_system_call.set_autoattach(false);
}

/// Loads the programs of bpf/interrupts.h that mark a CPU, for the tracepoints that the kernel has.
fn load_interrupt_marks(open: &mut OpenPeekaSkel<'_>, kernel: &Kernel) {
    let programs = &mut open.progs;
    for mark in [
        &mut programs.on_call_function_entry,
        &mut programs.on_call_function_exit,
        &mut programs.on_call_function_single_entry,
        &mut programs.on_call_function_single_exit,
        &mut programs.on_hrtimer_expire_entry,
        &mut programs.on_hrtimer_expire_exit,
        &mut programs.on_irq_handler_entry,
        &mut programs.on_irq_handler_exit,
        &mut programs.on_irq_work_entry,
        &mut programs.on_irq_work_exit,
        &mut programs.on_softirq_entry,
        &mut programs.on_softirq_exit,
    ] {
        let name = mark.name().to_string_lossy().into_owned();
        let tracepoint = name.trim_start_matches("on_");
        mark.set_autoload(kernel.tracepoint_arguments(tracepoint).is_some());
    }
}

fn size_maps(
    open: &mut OpenPeekaSkel<'_>,
    request: &Request,
    options: &Options,
    cpus: usize,
    ids: usize,
) -> Result<()> {
    let slots = options.max_tasks.next_power_of_two();
    let rows = match request.totals.as_ref().and_then(|totals| totals.distribution) {
        Some((_, Per::Thread)) => slots,
        Some((_, Per::Cpu)) => cpus as u32,
        None => 1,
    };
    constants(open).slot_count = slots;
    open.maps.slots.set_max_entries(slots)?;
    open.maps.contentions.set_max_entries(if request.events.kernel_locks { slots } else { 1 })?;
    if request.events.calls {
        open.maps.watchers.set_max_entries(slots)?;
        open.maps.told_polls.set_max_entries(polls::QUEUED_POLLS)?;
        open.maps.listed_watch_lists.set_max_entries(LISTED_WATCH_LISTS)?;
    }
    open.maps.slots_by_task.set_max_entries(slots)?;
    open.maps.distributions.set_max_entries(rows)?;
    open.maps.cpu_states.set_max_entries(cpus as u32)?;
    open.maps.listed_ids.set_max_entries(ids.max(1).try_into()?)?;
    Ok(())
}
