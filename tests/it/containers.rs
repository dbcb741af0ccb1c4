//! PID namespaces and cgroups, as container runtimes use them.

use std::collections::BTreeSet;
use std::process::Command;

use crate::support::*;

/// The ids of a process's threads in one of its PID namespaces, counted outwards from its own.
fn ids_in_namespace(pid: u32, outwards: usize) -> BTreeSet<u32> {
    let threads = procfs::process::Process::new(pid.cast_signed()).unwrap().tasks().unwrap();
    let ids = threads.map(|thread| thread.unwrap().status().unwrap().nspid.unwrap());
    ids.map(|ids| ids[ids.len() - 1 - outwards].cast_unsigned()).collect()
}

#[test]
fn ids_are_those_of_the_namespace_that_peeka_runs_in() {
    let _live = live();
    let nest = ["--pid", "--fork", "--kill-child", "--mount-proc"];
    let mut command = Command::new("unshare");
    command.args(nest).arg("unshare").args(nest).arg(build("patterns.c")).arg("workers");
    let mut container = start_workload(&mut command);
    let [_, workers] = container.descendants()[..] else { panic!("no nested workload") };
    let in_between = ids_in_namespace(workers, 1);

    // nsenter passes on no signal, so these captures last until `cat` has no more input.
    let lat = peeka("sched lat --per-thread --json");
    let enter = ["nsenter", "--pid", "--target", &container.descendants()[0].to_string()];
    let inside = lat.clone().under(enter).under(["unshare", "--mount-proc"]);
    let outside = lat.pid(workers).args(["--", "cat"]).start();
    let by_pid = inside.clone().pid(*in_between.first().unwrap()).args(["--", "cat"]).start();
    let everything = inside.args(["--all", "--", "cat"]).start();
    container.send("\n");
    container.wait_for_line("done");

    let [outside, by_pid, everything] = [outside, by_pid, everything].map(|p| p.wait().json());
    assert_eq!(tids(&outside), ids_in_namespace(workers, 2));
    assert_eq!(tids(&by_pid), ids_in_namespace(workers, 1));
    assert_eq!(tids(&by_pid).len(), 5);
    assert!(tasks(&by_pid).iter().all(|task| task["pid"] == *in_between.first().unwrap()));
    assert!(tasks(&by_pid).iter().all(|task| task["switches"] != 0));

    assert!(tids(&everything).is_superset(&tids(&by_pid)));
    for task in tasks(&everything) {
        let name = task["comm"].as_str().unwrap();
        let ours = ["pt-", "patterns", "unshare", "peeka", "cat"];
        assert!(ours.iter().any(|start| name.starts_with(start)), "{task} is from outside");
    }
}

#[test]
fn cgroups_are_shown_by_unit_name_or_short_container_id() {
    let _live = live();
    let slice = Cgroup::new("units");
    let container = slice.child(&format!("docker-{}.scope", "0123456789abcdef".repeat(4)));
    let service = slice.child("shop.service");
    let mut workloads = [pattern("workers"), pattern("workers")];
    container.add(workloads[0].pid());
    service.add(workloads[1].pid());

    let tracer = peeka("sched lat -d 100 --by cgroup --cgroup").arg(slice.path()).start();
    workloads.iter_mut().for_each(|workload| _ = play(workload));
    let table = tracer.stop().text();
    assert!(table.contains("shop.service") && table.contains("0123456789ab"), "{table}");
    assert!(!table.contains("0123456789abc"), "{table}");
}

#[test]
fn a_container_says_that_it_sees_only_itself_and_trusts_no_foreign_proc() {
    let _live = live();
    let contained = |words| peeka(words).under(["unshare", "--pid", "--fork"]);
    let report = contained("sched lat --all -- sleep 0.01").json();
    assert_eq!(tids(&report), [1, 2].into());
    assert_mentions(&report["capture"]["notices"].to_string(), &["PID namespace", "--pid=host"]);
    assert_mentions(&contained("sched lat --pid 1").run().error(1), &["/proc", "--mount-proc"]);
}

#[test]
fn a_time_namespace_does_not_shift_the_window() {
    let _live = live();
    let shifted = ["unshare", "--time", "--fork", "--monotonic", "86400"];
    let report = peeka("sched lat -- sleep 0.05").under(shifted).json();
    let sleep = task_named(&report, "sleep");
    assert_between("switches", &sleep["switches"], 1, 1_000);
    assert_between("run", &sleep["run_ns"], 0, 10e9);
}
