//! What peeka's BPF programs do inside the kernel, and what they leave alone.

use std::fs;
use std::os::fd::{AsFd, AsRawFd};
use std::process::Command;

use libbpf_rs::btf::types::{MemberAttr, Struct};
use libbpf_rs::query::ProgInfoIter;
use libbpf_rs::{Btf, HasSize, MapCore, MapHandle};
use memmap2::MmapOptions;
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

/// Sets or clears the mark that a hook leaves on its CPU while it runs.
fn set_in_hook(tracer: &Process, cpu: usize, in_hook: bool) {
    let maps = held_ids(tracer.pid(), "map_id").into_iter();
    let mut maps = maps.map(|id| MapHandle::from_map_id(id).unwrap());
    let states = maps.find(|map| map.name() == "cpu_states").unwrap();

    let btf = Btf::from_prog_id(held_ids(tracer.pid(), "prog_id")[0]).unwrap();
    let state: Struct<'_> = btf.type_by_name("cpu_state").unwrap();
    let mark = state.iter().find(|member| member.name == Some("in_hook".as_ref())).unwrap();
    let MemberAttr::Normal { offset: bits } = mark.attr else { panic!("it is a bit field") };
    let offset = cpu * state.size() + bits as usize / 8;

    let memory = MmapOptions::new().len(offset + 1).map_raw(states.as_fd().as_raw_fd()).unwrap();
    // SAFETY: The byte is the last of the mapping, which is writable.
    unsafe { memory.as_mut_ptr().add(offset).write_volatile(in_hook.into()) };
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
