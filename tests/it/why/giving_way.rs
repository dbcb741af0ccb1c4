//! The analysis lets the traced program have the CPU first, and does not starve.

use super::neighbours::spinner;
use super::*;

#[test]
fn the_analysis_gives_way_on_a_busy_cpu_and_still_keeps_up() {
    let _live = live();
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
