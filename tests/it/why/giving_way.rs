//! The analysis lets the traced program have the CPU first, and does not starve.

use procfs::KernelVersion;

use super::neighbours::spinner;
use super::*;

fn has_eevdf() -> bool {
    KernelVersion::current().unwrap() >= KernelVersion::new(6, 6, 0)
}

/// Of `why` and of its command, once the former is idle or has been looked at that many times.
fn policies(wrapper: &str, looks: u32) -> Vec<String> {
    let script = format!(
        "for _ in $(seq {looks}); do
             sleep 0.05; seen=$(chrt -p $PPID); case $seen in *IDLE*) break; esac
         done; echo \"$seen\"; chrt -p $$"
    );
    let text = peeka("why -o /dev/null -- sh -c").arg(script).under(wrapper.split(' ')).text();
    text.lines().filter_map(|line| Some(line.split_once("policy: ")?.1.into())).collect()
}

#[test]
fn the_analysis_gives_way_on_a_busy_cpu_and_still_keeps_up() {
    let Some(_live) = live() else { return };
    let cpu = *allowed_cpus().last().unwrap();
    let [victim, _rival] = ["victim", "rival"].map(|name| spinner(name, cpu));
    let why = peeka("why --json -d 60").under(["taskset", "-c", &cpu.to_string()]);
    let why = why.pid(victim.pid()).start();

    let stacks = peeka("offcpu -d 1.5 --format folded").pid(why.pid()).text();
    assert!(stacks.contains("sched_yield"), "{stacks}");
    let report = why.stop().json();
    assert_eq!(report["capture"]["lost_events"], 0);
    // Peeka, which reads symbols on that CPU, may rightly be another.
    assert!(comms(&first(&report, "cpu")["culprits"]).contains(&"rival"), "{report:#}");
}

#[test]
fn spare_time_is_used_only_where_peeka_can_leave_it_and_never_by_the_command() {
    let Some(_live) = live() else { return };
    match has_eevdf() {
        true => assert_eq!(policies("env", 600), ["SCHED_IDLE", "SCHED_OTHER"]),
        false => assert_eq!(policies("env", 20), ["SCHED_OTHER"; 2]),
    }
    assert_eq!(policies("setpriv --bounding-set -sys_nice", 20), ["SCHED_OTHER"; 2]);
    assert_eq!(policies("chrt --batch 0", 20), ["SCHED_BATCH"; 2]);
}

#[test]
fn the_analysis_takes_its_priority_back_when_its_cpu_fills_up() {
    let Some(_live) = live() else { return };
    if !has_eevdf() {
        return;
    }
    let has_policy = |policy: i32| {
        move |why: &Process| {
            let stat = procfs::process::Process::new(why.pid() as i32).unwrap().stat().unwrap();
            stat.policy == Some(policy as u32)
        }
    };
    let cpu = *allowed_cpus().last().unwrap();
    let mut workers = pattern("workers");
    let why = peeka("why --json -d 600").under(["taskset", "-c", &cpu.to_string()]);
    let mut why = why.pid(workers.pid()).start();
    why.wait_until("SCHED_IDLE", has_policy(libc::SCHED_IDLE));

    let _rivals = ["one", "two"].map(|name| spinner(name, cpu));
    play(&mut workers);
    why.wait_until("its usual policy", has_policy(libc::SCHED_OTHER));
    assert_eq!(why.stop().json()["capture"]["lost_events"], 0);
}
