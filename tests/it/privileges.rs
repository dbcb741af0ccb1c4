//! The least that each command needs, and the files that root writes for a user.

use std::fs;
use std::os::unix::fs::{MetadataExt, lchown, symlink};
use std::path::Path;

use procfs::KernelVersion;

use crate::support::*;

const USER: u32 = 1234;
const STRANGER: u32 = 4321;

/// Before Linux 5.11, BPF maps count as locked memory, whose limit must be raised.
pub fn maps_are_locked_memory() -> bool {
    KernelVersion::current().unwrap() < KernelVersion::new(5, 11, 0)
}

pub fn to_trace() -> Vec<&'static str> {
    let raise = maps_are_locked_memory().then_some("sys_resource");
    ["bpf", "perfmon"].into_iter().chain(raise).collect()
}

#[test]
fn sched_needs_only_cap_bpf_and_cap_perfmon() {
    let _live = live();
    let mut workers = pattern("workers");
    let commands = ["sched lat --per-thread --json -d 100", "sched record -o -"];
    let start = |command| peeka(command).by_nobody(&to_trace()).pid(workers.pid()).start();
    let [lat, record] = commands.map(start);
    let kernel = play(&mut workers);
    kernel.assert_switches_match(&lat.stop().json());

    let recording = record.stop().success().stdout_bytes;
    let replay = peeka("sched lat --per-thread --json -i -").by_nobody(&[]);
    kernel.assert_switches_match(&replay.run_with_stdin(recording).json());
}

#[test]
fn what_is_missing_for_realtime_for_counters_and_under_seccomp_is_named() {
    let _live = live();
    let busy = planted("cpusplit", 60.0);
    let realtime = peeka("sched lat -d 10ms --realtime").pid(busy.pid());
    assert_mentions(&realtime.by_nobody(&to_trace()).run().error(1), &["CAP_SYS_NICE"]);

    let stat = peeka("stat -d 0.1 -e task-clock").pid(busy.pid());
    assert_mentions(&stat.clone().by_nobody(&[]).run().error(1), &["CAP_PERFMON"]);
    assert_between(
        "CPU time",
        &stat.by_nobody(&["perfmon"]).json()["counts"][0]["count"],
        1e6,
        2e9,
    );

    let filtered = peeka("sched lat -d 10ms").pid(busy.pid()).under([build("without_bpf.c")]);
    assert_mentions(&filtered.run().error(1), &["seccomp", "bpf(2)"]);
}

fn under_sudo(command: &str, output: &Path) -> Outcome {
    let id = USER.to_string();
    peeka(command).arg("-o").arg(output).env("SUDO_UID", &id).env("SUDO_GID", &id).run()
}

#[test]
fn files_written_under_sudo_belong_to_the_user() {
    let _live = live();
    let directory = scratch();
    let (report, recording) = (directory.path().join("report"), directory.path().join("data"));
    under_sudo("sched lat -d 10ms --tid 1", &report).success();
    under_sudo("sched record -d 10ms --tid 1", &recording).success();
    for file in [&report, &recording].map(|path| path.metadata().unwrap()) {
        assert_eq!((file.uid(), file.gid()), (USER, USER));
    }
    assert_eq!(recording.metadata().unwrap().mode() & 0o077, 0, "a recording is private");
}

#[test]
fn only_a_strangers_symlink_is_refused_wherever_it_lies() {
    let _live = live();
    let directory = scratch();
    let at = |name: &str| directory.path().join(name);
    fs::create_dir(at("private")).unwrap();
    fs::write(at("private/precious"), "kept").unwrap();
    let links = [
        ("to-file", "private/precious", STRANGER),
        ("to-nothing", "private/new", STRANGER),
        ("to-directory", "private", STRANGER),
        ("to-link", "to-file", USER),
        ("own", "private/precious", USER),
    ];
    for (name, destination, owner) in links {
        symlink(destination, at(name)).unwrap();
        lchown(at(name), Some(owner), None).unwrap();
    }

    for path in ["to-file", "to-nothing", "to-directory/precious", "to-directory/new", "to-link"] {
        for command in ["sched lat -d 10ms", "sched record -d 10ms"] {
            assert_mentions(&under_sudo(command, &at(path)).error(1), &["symlink", "another user"]);
        }
    }
    assert_eq!(fs::read_dir(at("private")).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(at("private/precious")).unwrap(), "kept");

    under_sudo("sched lat -d 10ms --tid 1", &at("own")).success();
    assert!(fs::read_to_string(at("private/precious")).unwrap().contains("TOTAL"));
    let through_proc = under_sudo("sched lat -d 10ms --tid 1", "/proc/self/fd/1".as_ref());
    assert!(through_proc.text().contains("TOTAL"));
}
