//! What peeka's BPF programs do inside the kernel, and what they leave alone.

use std::fs;
use std::os::fd::{AsFd, AsRawFd};
use std::process::Command;
use std::time::Duration;

use libbpf_rs::btf::types::{MemberAttr, Struct};
use libbpf_rs::query::ProgInfoIter;
use libbpf_rs::{Btf, HasSize, MapCore, MapHandle};
use memmap2::{MmapMut, MmapOptions};
use procfs::KernelVersion;
use serde_json::Value;

use crate::support::*;

/// The ids of one kind of BPF object that a process holds: `prog_id` or `map_id`.
fn held_ids(pid: u32, kind: &str) -> Vec<u32> {
    let mut ids = Vec::new();
    for entry in fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap() {
        // The descriptor may have been closed meanwhile.
        let info = fs::read_to_string(entry.unwrap().path()).unwrap_or_default();
        let fields = info.lines().filter_map(|line| line.split_once(':'));
        let of_kind = fields.filter(|(name, _)| *name == kind);
        ids.extend(of_kind.map(|(_, id)| id.trim().parse::<u32>().unwrap()));
    }
    ids
}

/// The kernel keeps 15 bytes of each name.
fn program_names(pid: u32) -> Vec<String> {
    let ids = held_ids(pid, "prog_id");
    let held = ProgInfoIter::default().filter(|program| ids.contains(&program.id));
    held.map(|program| program.name.into_string().unwrap()).collect()
}

/// The size of a struct of the BPF programs, and the offset of one of its members.
fn size_and_offset(tracer: &Process, name: &str, member: &str) -> (usize, usize) {
    let btf = Btf::from_prog_id(held_ids(tracer.pid(), "prog_id")[0]).unwrap();
    let layout: Struct<'_> = btf.type_by_name(name).unwrap();
    let member = layout.iter().find(|it| it.name == Some(member.as_ref())).unwrap();
    let MemberAttr::Normal { offset: bits } = member.attr else { panic!("it is a bit field") };
    (layout.size(), bits as usize / 8)
}

/// The memory of an array that the BPF programs share with user space.
fn memory_of(tracer: &Process, array: &str) -> MmapMut {
    let maps = held_ids(tracer.pid(), "map_id").into_iter();
    let mut maps = maps.map(|id| MapHandle::from_map_id(id).unwrap());
    let map = maps.find(|map| map.name() == array).unwrap();
    let length = map.value_size() as usize * map.max_entries() as usize;
    // SAFETY: The array outlives the mapping. Its users touch only bytes that no hook is writing.
    unsafe { MmapOptions::new().len(length).map_mut(map.as_fd().as_raw_fd()).unwrap() }
}

/// Sets or clears the mark that a hook leaves on its CPU while it runs.
fn set_in_hook(tracer: &Process, cpu: usize, in_hook: bool) {
    let (size, mark) = size_and_offset(tracer, "cpu_state", "in_hook");
    memory_of(tracer, "cpu_states")[cpu * size + mark] = in_hook.into();
}

/// Leaves a sleeping thread's clock as it would be had its switch-out reached no tracer.
fn hide_switch_out(tracer: &Process, tid: u32) {
    // These are the values of bpf/abi.h.
    const PHASE_ON: u8 = 2;
    const ACTIVITY_RUNNING: u8 = 1;
    let (size, tid_at) = size_and_offset(tracer, "slot", "tid");
    let (_, clock_at) = size_and_offset(tracer, "slot", "clock");
    let mut slots = memory_of(tracer, "slots");
    let is_its = |slot: &&mut [u8]| slot[tid_at..].starts_with(&tid.to_ne_bytes());
    let clock = &mut slots.chunks_mut(size).find(is_its).unwrap()[clock_at..];
    clock[size_and_offset(tracer, "clock", "phase").1] = PHASE_ON;
    clock[size_and_offset(tracer, "clock", "activity").1] = ACTIVITY_RUNNING;
}

#[test]
fn a_run_whose_switch_out_was_hidden_is_unknown() {
    let _live = live();
    let mut echo = Process::spawn(&mut Command::new("cat"));
    let tracer = peeka("sched lat --per-thread --json").pid(echo.pid()).start();
    echo.send("\n");
    echo.wait_until("an echo", |echo| !echo.stdout().is_empty());
    Snapshot::at_rest(echo.pid());
    hide_switch_out(&tracer, echo.pid());
    std::thread::sleep(Duration::from_millis(500));

    let report = tracer.stop().json();
    let time = |key: &str| report["tasks"][0][key].as_u64().unwrap();
    assert!(time("unknown_ns") >= 500_000_000 && time("run_ns") < 250_000_000, "{report}");
    assert!(report["capture"]["unknown_slices"].as_u64().unwrap() >= 1, "{report}");
}

/// An interrupt cannot be aimed at a hook, so this leaves a CPU as an interrupted hook does.
#[test]
fn a_wake_inside_another_hook_is_counted_and_not_written() {
    let _live = live();
    let directory = scratch();
    let file = directory.path().join("peeka.data");
    let mut echo = Process::spawn(&mut Command::new("cat"));
    let echo_pid = echo.pid();
    let mut wake_once = || {
        let length = echo.stdout().len();
        Snapshot::at_rest(echo_pid);
        echo.send("\n");
        echo.wait_until("an echo", |echo| echo.stdout().len() > length);
    };
    wake_once();
    let recorder = peeka("sched record -o").arg(&file).pid(echo_pid).start();

    // No hook is under way on the CPU that runs this thread, and all the wakes happen there.
    let cpu = allowed_cpus()[0];
    pin(echo_pid, cpu);
    pin(nix::unistd::gettid().as_raw().cast_unsigned(), cpu);
    (0..3).for_each(|_| wake_once());
    set_in_hook(&recorder, cpu, true);
    (0..5).for_each(|_| wake_once());
    set_in_hook(&recorder, cpu, false);
    (0..4).for_each(|_| wake_once());
    recorder.stop().success();

    let script = peeka("sched script -i").arg(&file).text();
    let of_echo = format!("pid={echo_pid} ");
    let is_its_waking = |line: &&str| line.contains("sched_waking") && line.contains(&of_echo);
    assert_eq!(script.lines().filter(is_its_waking).count(), 3 + 4, "{script}");
    let report = peeka("sched lat -i").arg(&file).json();
    assert!(report["capture"]["lost_events"].as_u64().unwrap() >= 5, "{report}");
}

#[test]
fn kernel_locks_are_followed_without_a_hook_inside_spinlocks() {
    let _live = live();
    let directory = scratch();
    let mut command = Command::new(build("kernel_locks.c"));
    let workload = start_workload(command.current_dir(&directory));
    let tracer = peeka("locks --kernel --json -d 2").pid(workload.pid()).start();
    let programs = program_names(tracer.pid());
    let report = tracer.wait().json();

    let is_old = KernelVersion::current().unwrap() < KernelVersion::new(5, 19, 0);
    let notices = report["capture"]["notices"].to_string();
    assert_eq!(notices.contains("Kernel locks are missing"), is_old, "{report}");
    if is_old {
        return;
    }
    let of_contention: Vec<_> = programs.iter().filter(|name| name.contains("content")).collect();
    assert_eq!(of_contention, ["on_contention"]);

    let locks = report["locks"].as_array().unwrap();
    let kind_awaited_in = |function: &str| {
        let is_it = |lock: &&Value| lock["waiters"].to_string().contains(function);
        locks.iter().find(is_it).map(|lock| lock["kind"].as_str().unwrap())
    };
    // On PREEMPT_RT, the writers of a semaphore queue for a mutex inside it.
    let inode_lock = if is_preempt_rt() { "kernel_mutex" } else { "kernel_rwsem" };
    assert_eq!(kind_awaited_in("write_at_position"), Some("kernel_mutex"), "{report:#}");
    assert_eq!(kind_awaited_in("write_to_inode"), Some(inode_lock), "{report:#}");
    // The sleep that follows a wait for a lock is no such wait.
    assert_eq!(kind_awaited_in("\"rest\""), None, "{report:#}");
}

pub fn is_preempt_rt() -> bool {
    fs::read_to_string("/proc/version").unwrap().contains("PREEMPT_RT")
}
