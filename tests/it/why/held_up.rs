//! What is behind a stuck lock, a page fault or a stopped process.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::*;

fn command(scenario: &str, directory: &TempDir) -> Command {
    let mut command = Command::new(build("held_up.c"));
    command.arg(scenario).current_dir(directory);
    command
}

/// Starts a scenario in a cgroup that has this limit.
fn limited(scenario: &str, directory: &TempDir, cgroup: &Cgroup, setting: &str) -> Process {
    fs::write(cgroup.path().join(setting), "8M").unwrap();
    let mut process = start_held(&mut command(scenario, directory));
    cgroup.add(process.pid());
    process.send("\n");
    process.wait_for_line("ready");
    process
}

/// The finding of a kind whose worst hit thread is the scenario's.
#[track_caller]
fn finding_of<'a>(report: &'a Value, kind: &str, scenario: &str) -> &'a Value {
    let is_it =
        |finding: &&Value| finding["kind"] == kind && finding["victims"][0]["comm"] == scenario;
    items(&report["findings"])
        .iter()
        .find(is_it)
        .unwrap_or_else(|| panic!("no {kind} for {scenario}: {report:#}"))
}

/// Starting peeka is slow in a guest, so one capture has all of these.
#[test]
fn stops_spins_file_locks_and_kernel_waits_are_named() {
    let _live = live();
    let directory = scratch();
    let scenarios = ["signalled", "traced", "grace_period", "spawner", "file_locker", "spinner"];
    let workloads = scenarios.map(|scenario| start_workload(&mut command(scenario, &directory)));
    let seconds = if in_guest() { 3 } else { 1 };
    let report = workloads
        .iter()
        .fold(peeka(&format!("why -d {seconds}")), |why, it| why.pid(it.pid()))
        .json();

    for (kind, scenario, key, culprit) in [
        ("stopped", "signalled", "stopped:signal", "stopper"),
        ("stopped", "traced", "stopped:tracer", "debugger"),
    ] {
        let finding = finding_of(&report, kind, scenario);
        assert_eq!((&finding["key"], comms(&finding["culprits"])), (&key.into(), vec![culprit]));
    }
    let file_lock = finding_of(&report, "lock", "file_locker");
    assert_eq!(
        file_lock["lock"].as_str(),
        directory.path().canonicalize().unwrap().join("state.lock").to_str()
    );
    assert_eq!(comms(&file_lock["culprits"]), ["cron"]);
    assert_eq!(finding_of(&report, "kernel", "spawner")["function"], "vfork");
    assert_mentions(
        finding_of(&report, "kernel", "grace_period")["function"].as_str().unwrap(),
        &["synchronize_rcu"],
    );
    assert_eq!(finding_of(&report, "spin", "spinner")["key"], "spin:spinner");
}

#[test]
fn each_freezer_is_named_with_who_thaws() {
    let _live = live();
    let directory = scratch();
    let unified = ["/sys/fs/cgroup/unified", "/sys/fs/cgroup"]
        .into_iter()
        .find(|root| Path::new(root).join("cgroup.controllers").exists());
    let version_1 = Some("/sys/fs/cgroup/freezer").filter(|root| Path::new(root).exists());
    let freezers =
        [(unified, "cgroup.freeze", "1", "0"), (version_1, "freezer.state", "FROZEN", "THAWED")];
    assert!(unified.or(version_1).is_some());
    for (root, file, frozen, thawed) in freezers {
        let Some(cgroup) = root.map(|root| Cgroup::under(root, "frozen")) else { continue };
        let ticker = start_workload(&mut command("ticker", &directory));
        cgroup.add(ticker.pid());
        let why = peeka("why --json -d 60").pid(ticker.pid()).start();
        for state in [thawed, frozen, thawed] {
            fs::write(cgroup.path().join(file), state).unwrap();
            std::thread::sleep(Duration::from_millis(300));
        }
        let report = why.stop().json();
        let finding = finding_of(&report, "stopped", "ticker");
        assert_eq!(
            (&finding["cause"], &finding["culprits"][0]["pid"]),
            (&"freezer".into(), &std::process::id().into())
        );
        assert_between("the time frozen", &finding["cost_ns"], 200e6, 600e6);
    }
}

#[test]
fn a_memory_limit_that_is_too_small_is_not_the_disk() {
    let _live = live();
    let directory = scratch();
    let (root, setting) = match Path::new("/sys/fs/cgroup/memory").exists() {
        true => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
        false => ("/sys/fs/cgroup", "memory.max"),
    };
    let cgroup = Cgroup::under(root, "thrashing");
    let thrasher = limited("thrasher", &directory, &cgroup, setting);
    let report = peeka("why -d 1").pid(thrasher.pid()).json();
    let limit = &first(&report, "memory")["limit"];
    assert_eq!((&limit["setting"], &limit["limit_bytes"]), (&setting.into(), &(8 << 20).into()));
    assert!(cgroup.path().ends_with(&limit["cgroup"].as_str().unwrap()[1..]), "{limit}");
    assert!(
        items(&report["findings"]).iter().all(|finding| finding["kind"] != "disk"),
        "{report:#}"
    );
}

#[test]
#[ignore = "for guest kernels"]
fn memory_high_throttles_in_a_guest() {
    let _guest = guest();
    let directory = scratch();
    fs::write("/sys/fs/cgroup/cgroup.subtree_control", "+memory").unwrap();
    let cgroup = Cgroup::under("/sys/fs/cgroup", "growing");
    let grower = limited("grower", &directory, &cgroup, "memory.high");
    let report = peeka("why -d 5").pid(grower.pid()).json();
    let finding = finding_of(&report, "memory", "grower");
    assert_eq!([&finding["cause"], &finding["limit"]["setting"]], ["memory_high", "memory.high"]);
}

#[test]
#[ignore = "for guest kernels"]
fn memory_in_swap_is_told_from_dirty_pages_in_a_guest() {
    let _guest = guest();
    let directory = scratch();
    let (swap, disk) = ("/dev/nvme0n1", "/dev/nvme1n1");
    let run = |tool| assert!(Command::new(tool).arg(swap).output().unwrap().status.success());
    run("mkswap");
    run("swapon");
    let usual_ratio = fs::read("/proc/sys/vm/dirty_ratio").unwrap();
    fs::write("/proc/sys/vm/dirty_bytes", "2000000").unwrap();
    fs::write("/sys/fs/cgroup/cgroup.subtree_control", "+memory").unwrap();
    let cgroup = Cgroup::under("/sys/fs/cgroup", "swapping");
    let swapper = limited("swapper", &directory, &cgroup, "memory.max");
    let dirtier = start_workload(command("dirtier", &directory).env("DISK", disk));
    let report = peeka("why -d 3").pid(swapper.pid()).pid(dirtier.pid()).json();
    drop((swapper, dirtier));
    fs::write("/proc/sys/vm/dirty_ratio", usual_ratio).unwrap();
    run("swapoff");

    let memory = finding_of(&report, "memory", "swapper");
    assert!(memory["cause"] == "swap" || memory["cause"] == "reclaim", "{memory:#}");
    assert_eq!(memory["limit"]["setting"], "memory.max", "{memory:#}");
    assert_eq!(finding_of(&report, "disk", "dirtier")["dirty_throttling"], true);
}
