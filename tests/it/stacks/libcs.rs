//! Stacks are whole and true on every C library. musl has neither unwind tables nor frame pointers.

use std::collections::BTreeSet;
use std::process::Command;

use super::unwinding::awkward_frames;
use super::{MS, Report};
use crate::support::*;

#[test]
fn awkward_frames_are_whole() {
    let _live = live();
    for libc in Libc::all() {
        let report = awkward_frames(libc, &[]);
        assert_eq!(report.notices(), "[]", "on {libc:?}");
        for row in report.rows("pause_briefly < recurse") {
            assert_eq!(row.stack.iter().filter(|name| *name == "recurse").count(), 501);
        }
        let has_inner_names = report.stacks.iter().any(|row| row.has("awkward < start_thread"));
        match libc {
            Libc::NewestGlibc => assert!(!has_inner_names),
            Libc::NewestGlibcWithDebugSymbols => assert!(has_inner_names),
            _ => {}
        }
    }
}

/// In musl's functions the register still holds the program's frame pointer. Following it from
/// there would skip the function that called them.
#[test]
fn a_programs_frame_pointers_hide_no_caller() {
    let _live = live();
    let report = awkward_frames(Libc::MuslDynamic, &["-fno-omit-frame-pointer"]);
    report.assert_waits("usleep < pause_briefly < inlined", 40 * MS);
}

#[test]
fn a_program_without_tables_of_its_own_is_whole() {
    let _live = live();
    let flags = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-Os"];
    let report = Report::of_command([Libc::MuslStatic.build_with("nap.c", &flags), "50".into()]);
    report.assert_waits("usleep < take_nap < main", 50 * MS);
}

#[test]
fn a_stripped_static_program_has_as_many_frames() {
    let _live = live();
    let depth_of_nap = |flags: &[&str]| {
        let program = Libc::MuslStatic.build_with("nap.c", flags);
        let report = Report::of(peeka("offcpu --user-only --").args([program, "50".into()]));
        let nap = report.stacks.iter().max_by_key(|row| row.total_ns).unwrap();
        assert!(nap.whole, "{nap:?}");
        nap.stack.len()
    };
    assert_eq!(depth_of_nap(&["-s"]), depth_of_nap(&["-g0"]));
}

#[test]
fn functions_that_never_return_are_crossed() {
    let _live = live();
    for libc in Libc::all() {
        let report = Report::of_command([libc.build("frames.c"), "farewell".into()]);
        report.assert_waits("pause_briefly < at_thread_exit", 20 * MS);
        report.assert_waits("pause_briefly < at_process_exit", 20 * MS);
        assert!(report.rows("at_process_exit").iter().all(|row| row.has("exit < farewell < main")));
    }
}

#[test]
fn threads_that_hung_on_any_primitive_are_whole() {
    let _live = live();
    for libc in Libc::all() {
        let workload = start_workload(Command::new(libc.build("planted")).args(["zoo", "30"]));
        let report = Report::of(peeka("offcpu -d 0.2").pid(workload.pid()));
        report.assert_whole();
        for function in ["zoo_mutex", "zoo_timed", "zoo_recursive", "zoo_sem", "zoo_barrier"] {
            report.assert_waits(function, 100 * MS);
        }
    }
}

/// The program's own frames in each stack of `frames busy`, from the outermost.
const BUSY_CHAINS: [&[&str]; 4] = [
    &["busy", "formats"],
    &["busy", "sorts", "compare"],
    &["busy", "allocates"],
    &["busy", "reads_clock"],
];

/// Samples fall on every instruction of the library, with old return addresses all over the stack.
#[test]
fn running_threads_are_whole_and_have_no_invented_caller() {
    let _live = live();
    for libc in Libc::all() {
        let workload = start_workload(Command::new(libc.build("frames.c")).arg("busy"));
        let top = peeka("top --user-only -i 0.2ms -d 0.4 --format folded").pid(workload.pid());
        let folded = top.text();
        assert!(folded.lines().count() > 10, "on {libc:?}:\n{folded}");
        let mut roots = BTreeSet::new();
        for line in folded.lines() {
            let (stack, _samples) = line.rsplit_once(' ').unwrap();
            let is_own = |name: &&str| BUSY_CHAINS.iter().any(|chain| chain.contains(name));
            let own: Vec<&str> = stack.split(';').filter(is_own).collect();
            let is_true = BUSY_CHAINS.iter().any(|chain| chain.starts_with(&own));
            assert!(is_true && stack.contains(";main;busy"), "on {libc:?}: {line}");
            let (below_main, _) = stack.split_once(";main;").unwrap();
            roots.insert(below_main);
        }
        assert_eq!(roots.len(), 1, "on {libc:?}: {roots:?}");
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_frame_that_cannot_be_left_ends_the_stack_and_is_reported() {
    let _live = live();
    let program = build_with("frames.c", &["-fno-omit-frame-pointer"]);
    let report = Report::of_command([program, "opaque".into()]);
    for row in report.rows("pause_briefly < opaque") {
        assert!(!row.whole && row.stack.last().unwrap() == "opaque", "{row:?}");
    }
    assert!(report.notices().contains("cut short in"), "{}", report.notices());
}
