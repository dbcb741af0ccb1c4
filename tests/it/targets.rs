//! Which threads a live report covers.

use std::collections::BTreeSet;
use std::process::Command;

use crate::support::*;

const LAT: &str = "sched lat --per-thread --json -d 100";

fn child_of(wakes: &Process) -> u32 {
    wakes.stdout().trim().parse().unwrap()
}

#[test]
fn a_pid_covers_later_threads_and_a_tid_or_name_only_its_own() {
    let _live = live();
    let mut workers = pattern("workers");
    let one = Snapshot::at_rest(workers.pid()).tids_named("pt-early")[0];
    let by_pid = peeka(LAT).pid(workers.pid()).start();
    let by_tid = peeka(LAT).arg("--tid").arg(one.to_string()).start();
    let by_name = peeka(LAT).args(["--comm", "pt-late"]).start();
    let kernel = play(&mut workers);

    assert_eq!(kernel.0.len(), 5);
    let by_pid = by_pid.stop().json();
    assert_eq!(tids(&by_pid), kernel.0.keys().copied().collect());
    kernel.assert_switches_match(&by_pid);
    assert_eq!(tids(&by_tid.stop().json()), [one].into());
    assert_eq!(Vec::from_iter(tids(&by_name.stop().json())), kernel.tids_named("pt-late"));
}

#[test]
fn threads_of_one_name_merge_unless_asked_apart() {
    let _live = live();
    let mut workers = pattern("workers");
    let tracer = peeka("sched lat -d 100").pid(workers.pid()).start();
    play(&mut workers);
    let table = tracer.stop().text();
    assert!(table.contains("pt-early:(3)"), "{table}");
}

#[test]
fn children_are_covered_only_when_asked_for() {
    let _live = live();
    let mut wakes = pattern("wakes");
    let alone = peeka(LAT).pid(wakes.pid()).start();
    let family = peeka(LAT).pid(wakes.pid()).arg("--children").start();
    play(&mut wakes);
    assert_eq!(tids(&alone.stop().json()), [wakes.pid()].into());
    assert_eq!(tids(&family.stop().json()), [wakes.pid(), child_of(&wakes)].into());
}

#[test]
fn every_report_on_a_parent_says_that_its_children_are_left_out() {
    let _live = live();
    let wakes = pattern("wakes");
    let notice = "The target has 1 child process that is not traced; add --children";
    let report = |words: &str| peeka(words).args(["-d", ".05s"]).pid(wakes.pid());
    for command in ["why", "locks", "offcpu", "top", "stat", "sched lat", "sched timehist"] {
        assert_mentions(&report(command).arg("--json").text(), &[notice]);
    }
    let text = report("why").text();
    assert!(text.lines().nth(1).unwrap().starts_with(notice), "{text}");

    assert!(!report("sched lat --children").text().contains("--children"));
    let both = format!("{} {}", wakes.pid(), child_of(&wakes));
    let listed = peeka("sched lat --per-thread -d .05s -p").arg(both).json();
    assert_eq!(tids(&listed), [wakes.pid(), child_of(&wakes)].into());
    assert!(!listed.to_string().contains("--children"), "{listed}");
}

#[test]
fn a_child_that_comes_and_goes_within_the_capture_is_noticed() {
    let _live = live();
    let script = "echo ready >&2; read -r go; env true; echo done >&2; read -r end";
    let mut shell = start_workload(Command::new("sh").args(["-c", script]));
    let tracer = peeka(LAT).pid(shell.pid()).start();
    shell.send("\n");
    shell.wait_for_line("done");
    assert_mentions(&tracer.stop().text(), &["ran child processes", "--children"]);
}

#[test]
fn a_cgroup_covers_the_woken_thread_and_not_its_waker() {
    let _live = live();
    let (target, other) = (Cgroup::new("woken"), Cgroup::new("waker"));
    let nested = target.child("nested");
    let mut wakes = pattern("wakes");
    let woken = child_of(&wakes);
    nested.add(woken);
    other.add(wakes.pid());

    let before = Snapshot::at_rest(woken);
    let tracer = peeka(LAT).arg("--cgroup").arg(target.path()).start();
    play(&mut wakes);
    let sleeps = Snapshot::at_rest(woken).since(&before).switches();
    let report = tracer.stop().json();

    assert!(sleeps > 500, "it slept only {sleeps} times");
    assert_eq!(tids(&report), [woken].into());
    let least = sleeps - unknown_slices(&report, sleeps);
    assert_between("delays", &task(&report, woken)["delay"]["count"], least, sleeps);
}

#[test]
fn a_cpu_list_keeps_only_the_slices_on_those_cpus() {
    let _live = live();
    let mut naps = pattern("naps");
    let tracer = peeka("sched timehist --json --cpu 0").pid(naps.pid()).start();
    play(&mut naps);
    let mut rows = tracer.stop().json_lines();
    rows.pop();
    assert!(rows.len() > 500, "{} rows", rows.len());
    assert!(rows.iter().all(|row| row["cpu"] == 0));
}

#[test]
fn a_command_is_traced_from_its_start_with_its_descendants() {
    let _live = live();
    let script = format!("'{}' sleeper 0.2 >&2; true", build("planted").display());
    let outcome = peeka("sched lat --per-thread --json --").args(["sh", "-c", &script]).run();
    let truth = outcome.stderr.lines().find(|line| line.starts_with('{')).unwrap();
    let truth: Truth = serde_json::from_str(truth).unwrap();
    let report = outcome.json();

    let names: BTreeSet<_> = tasks(&report).iter().map(|t| t["comm"].as_str().unwrap()).collect();
    assert_eq!(names, ["pl-main", "pl-sleeper", "sh"].into());
    let sleeps = &task(&report, truth.thread("pl-sleeper").tid)["voluntary"];
    assert_between("sleeps", sleeps, 20 - unknown_slices(&report, 20), 25);
}
