//! Threads that the kernel holds up: `memory`, `stopped`, `kernel`, `spin` and stolen time.

use super::*;
use crate::model::{
    Bytes, Call, EventKind, MemoryLimit, Nanos, Observation, Pid, State, Stolen, Tid,
};
use crate::model::{Cpu, Priority, Wake, WakeContext, WakeStage};

/// Thread 1 is in an uninterruptible wait under these kernel functions, ten times.
fn uninterruptible(call: Call, state: State, kernel: &str) -> TraceBuilder {
    let mut trace = TraceBuilder::new(1);
    for _ in 0..10 {
        trace.enter_call(1, call, None).switch(1, state, 0).pass(10).wake(1, 0);
        trace.at(1, &format!("{kernel} < look_up < main"));
    }
    trace
}

fn limit_hit(refaults: u64) -> Observation {
    Observation::MemoryLimit(MemoryLimit {
        pid: Pid(1),
        cgroup: "/shop".into(),
        setting: "memory.max".into(),
        limit: Bytes(24 << 20),
        hits: 100,
        refaults: Some(refaults),
    })
}

#[test]
fn page_faults_name_a_limit_only_if_evicted_pages_come_back() {
    let faults =
        || uninterruptible(Call::Fault, State::IoWait, "k:filemap_fault < k:handle_mm_fault");
    let subject = |refaults| {
        faults().observe(limit_hit(refaults)).report().findings[0].summary.subject.clone()
    };
    assert_eq!(kinds(&faults().report()), ["memory"]);
    assert_eq!([subject(10), subject(0)], ["/shop (limit 24 MiB)", ""]);
}

#[test]
fn reads_are_the_disks_fault_unless_the_cache_is_too_small() {
    let reads = || uninterruptible(Call::Read, State::IoWait, "k:filemap_read");
    assert_eq!(kinds(&reads().observe(limit_hit(0)).report()), ["disk"]);
    assert_eq!(kinds(&reads().observe(limit_hit(10)).report()), ["memory", "disk"]);
}

#[test]
fn dirty_throttling_and_memory_high_are_told_apart() {
    let said = |state, kernel| verdict(&uninterruptible(Call::Write, state, kernel).report());
    assert!(
        said(State::IoWait, "k:balance_dirty_pages")
            .starts_with("DISK: t1 throttled for dirty pages")
    );
    assert!(
        said(State::Uninterruptible, "k:__mem_cgroup_handle_over_high")
            .starts_with("MEMORY: t1 throttled above")
    );
}

#[test]
fn another_uninterruptible_wait_is_named_by_a_function_that_means_something() {
    let rcu = "k:schedule_timeout < k:wait_for_common < k:synchronize_rcu < k:packet_release";
    let report = uninterruptible(Call::Other, State::Uninterruptible, rcu).report();
    assert!(verdict(&report).starts_with("KERNEL synchronize_rcu: t1 waited 100 ms"), "{report:?}");
    let report = uninterruptible(Call::Child, State::Uninterruptible, "k:kernel_clone").report();
    assert_eq!(report.findings[0].key.to_string(), "kernel:vfork");
}

#[test]
fn a_stop_is_laid_to_whoever_ends_it() {
    for (call, state, key) in [
        (Call::Sleep, State::Stopped, "stopped:signal"),
        (Call::Sleep, State::Traced, "stopped:tracer"),
        (Call::Frozen, State::Sleeping, "stopped:freezer"),
    ] {
        let mut trace = TraceBuilder::new(2);
        trace
            .outsider(2, "manager")
            .enter_call(1, call, None)
            .switch(1, state, 0)
            .pass(150)
            .wake(1, 2);
        let report = trace.report();
        assert_eq!((kinds(&report), &*report.findings[0].key.to_string()), (vec!["stopped"], key));
        assert_eq!(millis(&report.findings[0].culprits), [(2, 150)]);
    }
}

#[test]
fn a_sleeper_is_frozen_only_from_when_its_process_last_ran() {
    let mut trace = TraceBuilder::new(3);
    trace.outsider(3, "manager").sleep(1).pass(400).sleep(2).pass(100);
    let thaw = Wake {
        stage: WakeStage::Waking,
        tid: Tid(1),
        priority: Priority(120),
        target_cpu: Cpu(1),
        throttled: false,
        current: Tid(3),
        context: WakeContext::Thaw,
    };
    trace.push(1, EventKind::Wake(thaw)).wake_stage(WakeStage::Wakeup, 1, 3).switch(
        0,
        State::Runnable,
        1,
    );
    assert_eq!(millis(&trace.report().findings[0].loss.victims), [(1, 100)]);
}

#[test]
fn spinning_is_named_and_computing_is_not_spinning() {
    let findings = |stack| kinds(&TraceBuilder::new(1).compute(1, 500, stack).report()).join(" ");
    assert_eq!(findings("c:pthread_spin_lock < read_cache < main"), "spin busy");
    assert_eq!(findings("k:do_sched_yield < c:sched_yield < await_flag < main"), "spin busy");
    assert_eq!(findings("spin_wheel < main"), "busy");
}

#[test]
fn stolen_time_is_no_running_time() {
    let report = |millis| {
        let stolen = Stolen {
            tid: Tid(1),
            by_hypervisor: Nanos::millis(millis),
            by_interrupts: Nanos::ZERO,
        };
        TraceBuilder::new(1).pass(99).push(1, EventKind::Stolen(stolen)).sleep(1).report()
    };
    assert!(verdict(&report(40)).starts_with("CPU taken by the hypervisor: t1 lost 40.0 ms"));
    let times: Vec<_> = report(5).groups[0].parts.iter().map(|part| part.time).collect();
    assert_eq!((times, kinds(&report(5)).len()), (vec![Nanos::millis(95), Nanos::millis(5)], 0));
}
