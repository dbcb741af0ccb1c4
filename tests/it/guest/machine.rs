//! Peeka under settings that are the whole machine's.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::cpus::SECOND_CPU;
use super::{assert_waits_in, notices, stacks_of};
use crate::doctor::check;
use crate::privileges::{maps_are_locked_memory, to_trace};
use crate::support::*;

/// Puts the old value back when dropped.
struct Setting(&'static str, String);

impl Setting {
    fn set(path: &'static str, value: &str) -> Self {
        let old = fs::read_to_string(path).unwrap();
        fs::write(path, value).unwrap();
        Self(path, old)
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        fs::write(self.0, &self.1).unwrap();
    }
}

#[test]
#[ignore = "for guest kernels"]
fn cpus_go_offline_before_and_during_a_capture() {
    let _guest = guest();
    let mut workers = pattern("workers");
    let recorder = peeka("sched record -g -o -").pid(workers.pid());
    let during = recorder.clone().start();
    let offline = Setting::set(SECOND_CPU, "0");
    let before = recorder.start();
    let kernel = play(&mut workers);
    let during = during.stop();
    drop(offline);

    for (recorded, saw_it_return) in [(during, false), (before.stop(), true)] {
        let recorded = recorded.success();
        let has_gap = recorded.stderr.contains("CPU 1 came online");
        assert_eq!(has_gap, saw_it_return, "{}", recorded.stderr);
        let read = |command| peeka(command).run_with_stdin(&recorded.stdout_bytes).json();
        kernel.assert_switches_match(&read("sched lat --per-thread --json -i -"));
        assert_waits_in(&read("offcpu --json -i -"), "pt-late", &["usleep"]);
    }
}

#[test]
#[ignore = "for guest kernels"]
fn hidden_kernel_addresses_cost_only_kernel_frames() {
    let _guest = guest();
    let _hidden = Setting::set("/proc/sys/kernel/kptr_restrict", "2");
    let sleeper = planted("sleeper", 60.0);
    let report = peeka("offcpu -d 0.3").pid(sleeper.pid()).json();
    assert_waits_in(&report, "pl-sleeper", &["sleep_ten_ms < sleeper_loop"]);
    assert!(!stacks_of(&report, "pl-sleeper").concat().contains("schedule"));
    assert_mentions(&notices(&report), &["kptr_restrict"]);
}

#[test]
#[ignore = "for guest kernels"]
fn each_need_beyond_two_capabilities_is_named() {
    let _guest = guest();
    let sleeper = planted("sleeper", 60.0);
    let offcpu = peeka("offcpu -d 0.3").pid(sleeper.pid());
    let with = |more: &[&str]| offcpu.clone().by_nobody(&[&to_trace(), more].concat());
    if maps_are_locked_memory() {
        let message = offcpu.clone().by_nobody(&["bpf", "perfmon"]).run().error(1);
        assert_mentions(&message, &["ulimit -l", "CAP_SYS_RESOURCE"]);
        // Debian's 5.10 has this level, and lets only CAP_SYS_ADMIN past it.
        let _closed = Setting::set("/proc/sys/kernel/perf_event_paranoid", "3");
        assert_mentions(&with(&[]).run().error(1), &["perf_event_paranoid"]);
    }

    let _open = Setting::set("/proc/sys/kernel/perf_event_paranoid", "2");
    assert_mentions(&notices(&with(&[]).json()), &["CAP_SYS_PTRACE", "CAP_SYSLOG"]);
    let report = with(&["sys_ptrace", "syslog"]).json();
    assert_waits_in(&report, "pl-sleeper", &["do_nanosleep", "sleep_ten_ms < sleeper_loop"]);
    assert_eq!(notices(&report), "[]");
}

/// What stacks need, and these too.
fn to_take_stacks<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&to_trace(), &["sys_ptrace", "syslog"][..], more].concat()
}

#[test]
#[ignore = "for guest kernels"]
fn private_and_deleted_programs_each_need_one_more_capability() {
    let _guest = guest();
    let _open = Setting::set("/proc/sys/kernel/perf_event_paranoid", "2");
    let directory = scratch();
    let sleepers = ["private", "deleted"].map(|name| {
        let program = directory.path().join(name);
        fs::copy(build("planted"), &program).unwrap();
        fs::set_permissions(&program, Permissions::from_mode(0o700)).unwrap();
        start_workload(Command::new(program).args(["sleeper", "300"]))
    });
    fs::remove_file(directory.path().join("deleted")).unwrap();
    let offcpu = sleepers.iter().fold(peeka("offcpu -d 0.3"), |peeka, each| peeka.pid(each.pid()));

    for (more, unnamed) in [
        (&[][..], [true, true]),
        (&["dac_read_search"], [false, true]),
        (&["dac_read_search", "checkpoint_restore"], [false, false]),
    ] {
        let report = offcpu.clone().by_nobody(&to_take_stacks(more)).json();
        let notices = notices(&report);
        assert_eq!(["private", "deleted"].map(|name| notices.contains(name)), unnamed, "{notices}");
        let named = stacks_of(&report, "pl-sleeper").concat().contains("sleep_ten_ms");
        assert_eq!(named, !unnamed[0], "{report}");
    }
}

#[test]
#[ignore = "for guest kernels"]
fn why_names_a_lock_and_its_holder_without_root() {
    let _guest = guest();
    let _open = Setting::set("/proc/sys/kernel/perf_event_paranoid", "2");
    let convoy = planted("convoy", 300.0);
    let report = peeka("why -d 1").pid(convoy.pid()).by_nobody(&to_take_stacks(&[])).json();
    let finding = &report["findings"][0];
    assert_eq!(
        [&finding["lock"], &finding["culprits"][0]["comm"]],
        ["g_account_lock", "pl-holder"]
    );
}

#[test]
#[ignore = "for guest kernels"]
fn a_cgroup_namespace_names_its_own_groups_and_no_others() {
    let _guest = guest();
    let container = Cgroup::new("container");
    let service = container.child("shop.service");
    let [inside, outside] = [(); 2].map(|()| planted("sleeper", 300.0));
    service.add(inside.pid());
    let join = r#"echo $$ >"$0/cgroup.procs" && exec /usr/bin/unshare --cgroup --mount "$@""#;
    let remount = r#"umount /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && exec "$@""#;
    let lat = peeka("sched lat --by cgroup -d 0.3").pid(inside.pid()).pid(outside.pid());
    let lat = lat.under(["sh", "-c", join]).under([container.path()]);
    let table = lat.under(["sh", "-c", remount, "sh"]).text();
    assert_mentions(&table, &["shop.service", "<unknown cgroup>"]);
}

/// Nothing undoes lockdown, so scripts/guest/run runs this last.
#[test]
#[ignore = "for guest kernels"]
fn lockdown_is_named() {
    let _guest = guest();
    fs::write("/sys/kernel/security/lockdown", "confidentiality").unwrap();
    assert_mentions(&peeka("sched lat").run().error(1), &["lockdown=integrity"]);
    let report = peeka("doctor --json").run().exits_with(1).stdout;
    assert_eq!(check(&serde_json::from_str(&report).unwrap(), "lockdown").0, "failed");
}
