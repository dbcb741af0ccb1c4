//! Names come from the file that the process has mapped, whatever becomes of either.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSection};

use super::{MS, Report};
use crate::support::*;

/// Runs a script, in which `$1` and so on are the paths.
fn of_script(script: &str, paths: &[&Path]) -> Report {
    Report::of(peeka("offcpu -- sh -ec").args([script, "sh"]).args(paths))
}

fn copy_into(directory: &Path, program: &Path) -> PathBuf {
    let copy = directory.join(program.file_name().unwrap());
    fs::copy(program, &copy).unwrap();
    copy
}

fn library() -> PathBuf {
    build_with("nap.c", &["-shared", "-fPIC"])
}

#[test]
fn a_program_that_is_gone_with_its_file() {
    let _live = live();
    let directory = scratch();
    let program = directory.path().join("nap");
    of_script(r#"cp "$2" "$1"; "$1" 200; rm "$1"; sleep 0.1"#, &[&program, &build("nap.c")])
        .assert_waits("take_nap < main", 200 * MS);
}

#[test]
fn programs_that_live_for_milliseconds() {
    let _live = live();
    let report = of_script(r#"for i in $(seq 50); do "$1" 1; done"#, &[&build("nap.c")]);
    report.assert_waits("usleep < take_nap < main", 50 * MS);
}

#[test]
fn one_process_before_and_after_exec() {
    let _live = live();
    // Both are at the same addresses.
    let [first, second] =
        ["-DNAP=first_nap", "-DNAP=second_nap"].map(|name| build_with("nap.c", &[name, "-no-pie"]));
    let report = of_script(r#""$1" 30; exec "$2" 60"#, &[&first, &second]);
    report.assert_waits("first_nap < main", 30 * MS);
    report.assert_waits("second_nap < main", 60 * MS);
}

#[test]
fn a_program_that_is_overwritten_between_runs() {
    let _live = live();
    let directory = scratch();
    let program = directory.path().join("nap");
    let (old, new) = (build("nap.c"), build_with("nap.c", &["-DNAP=new_nap"]));
    let script = r#"cp "$2" "$1"; "$1" 50; sleep 0.5; cp "$3" "$1"; "$1" 80"#;
    let report = of_script(script, &[&program, &old, &new]);
    report.assert_waits("take_nap < main", 50 * MS);
    report.assert_waits("new_nap < main", 80 * MS);
}

#[test]
fn a_library_that_is_loaded_later() {
    let _live = live();
    let report = Report::of_command([build("frames.c"), "library".into(), library()]);
    report.assert_waits("take_nap < nap_in_library < loads_library < main", 100 * MS);
}

#[test]
fn two_programs_at_one_path_in_two_mount_namespaces() {
    let _live = live();
    let directory = scratch();
    let path = copy_into(directory.path(), &build_with("nap.c", &["-DNAP=host_nap"]));
    let [red, blue] = ["-DNAP=red_nap", "-DNAP=blue_nap"].map(|name| build_with("nap.c", &[name]));
    let script = r#"for own in "$2" "$3"; do
        unshare --mount --pid --fork sh -ec 'mount --bind "$1" "$2"; "$2" 300' sh "$own" "$1" &
    done; wait"#;
    let report = of_script(script, &[&path, &red, &blue]);
    report.assert_waits("red_nap < main", 300 * MS);
    report.assert_waits("blue_nap < main", 300 * MS);
    assert!(!report.stacks.iter().any(|row| row.has("host_nap")));
}

#[test]
fn a_program_that_is_started_from_an_overlay() {
    let _live = live();
    let directory = scratch();
    let script = r#"cd "$1"; mkdir -p top bottom merged
        mount -t tmpfs none top; mount -t tmpfs none bottom; cp "$2" bottom/planted
        for xino in off on; do
            mount -t overlay -o lowerdir=top:bottom,xino=$xino none merged
            merged/planted sleeper 1 >/dev/null
            umount -l merged
        done"#;
    let offcpu = peeka("offcpu -- unshare --mount sh -ec").args([script, "sh"]);
    let report = Report::of(offcpu.arg(directory.path()).arg(build("planted")));
    let report = report.of_threads("pl-sleeper");
    let named = report.rows("main").into_iter().map(|row| row.pid);
    assert_eq!(named.collect::<HashSet<_>>().len(), 2, "{}", report.listing(|_| true));
    assert!(!report.notices().contains("planted"), "{}", report.notices());
}

#[test]
fn a_stripped_function_is_an_offset_until_its_debug_file_is_there() {
    let _live = live();
    let directory = scratch();
    let program = copy_into(directory.path(), &build("nap.c"));
    let split = "objcopy --only-keep-debug --compress-debug-sections nap nap.debug
        objcopy --strip-all --add-gnu-debuglink=nap.debug nap";
    run(Command::new("sh").args(["-ec", split]).current_dir(&directory)).success();
    let report = || Report::of_command([program.clone(), "50".into()]);
    report().assert_waits("usleep < take_nap < main", 50 * MS);

    // The debug file of another build must not lend its names.
    let other = build_with("nap.c", &["-DNAP=other_nap"]);
    fs::copy(other, directory.path().join("nap.debug")).unwrap();
    let stripped = report();
    stripped.assert_waits("usleep", 50 * MS);
    let stack = &stripped.rows("usleep")[0].stack;
    let caller = stack.iter().skip_while(|name| *name != "usleep").nth(1).unwrap();
    assert!(caller.starts_with("nap+0x"), "{stack:?}");
}

#[test]
fn offsets_carry_the_name_under_which_a_program_was_run() {
    let _live = live();
    let directory = scratch();
    copy_into(directory.path(), &build_with("nap.c", &["-s"]));
    // The first is gone at once. The second is in another directory, and too long for a task's name.
    let script = r#"cd "$1"; mkdir -p bin; ln -sf nap brief; ln -sf ../nap bin/longer-than-any-comm
        printf '#!%s/nap 100\n' "$1" >script; chmod +x script
        ./brief 2; bin/longer-than-any-comm 300; ./script"#;
    let report = of_script(script, &[directory.path()]);
    for (comm, name) in
        [("brief", "brief"), ("longer-than-any", "longer-than-any-comm"), ("script", "nap")]
    {
        let of_program = report.of_threads(comm);
        let stack = &of_program.rows("usleep")[0].stack;
        let caller = stack.iter().skip_while(|name| *name != "usleep").nth(1).unwrap();
        assert!(caller.starts_with(&format!("{name}+0x")), "{stack:?}");
    }
}

#[test]
fn libc_without_its_debug_file_has_whole_stacks_and_no_nearest_names() {
    let _live = live();
    let hide = r#"[ ! -d /usr/lib/debug ] || mount -t tmpfs none /usr/lib/debug; exec "$@""#;
    let offcpu = peeka("offcpu --").args([build("frames.c"), "awkward".into()]);
    let report = Report::of(offcpu.under(["unshare", "--mount", "sh", "-ec", hide, "sh"]));
    report.assert_whole();
    let in_thread = report.rows("awkward").into_iter().find(|row| !row.has("main")).unwrap();
    let entry = &in_thread.stack[in_thread.stack.len() - 2..];
    assert!(entry.iter().all(|name| name.starts_with("libc.so.6+0x")), "{entry:?}");
}

#[test]
fn a_library_that_is_truncated_in_use() {
    let _live = live();
    let directory = scratch();
    let paths: [&Path; _] = [&library(), &directory.path().join("nap.so"), &build("frames.c")];
    let report = of_script(r#"cp "$1" "$2"; exec "$3" truncate "$2""#, &paths);
    report.assert_waits("pause_briefly < truncates_library < main", 20 * MS);
    assert!(report.time_in("usleep") >= 140 * MS);
}

/// The loader reads none of these sections, so every copy still runs.
#[test]
fn damaged_programs_cost_only_their_own_frames() {
    let _live = live();
    let directory = scratch();
    let sound = fs::read(build("nap.c")).unwrap();
    let elf = object::File::parse(&*sound).unwrap();
    let is_table = |name: &str| {
        name.starts_with(".debug_")
            || [".eh_frame", ".symtab", ".strtab", ".shstrtab"].contains(&name)
    };
    let tables = elf.sections().filter(|section| is_table(section.name().unwrap()));
    let mut places: Vec<_> = tables.map(|section| section.file_range().unwrap()).collect();
    let section_headers = 64 * elf.sections().count() as u64;
    places.push((sound.len() as u64 - section_headers, section_headers));

    let mut random = 1u64;
    let mut below = |bound: u64| {
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (random >> 33) % bound
    };
    const COPIES: usize = 200;
    for (copy, (start, size)) in places.into_iter().cycle().take(COPIES).enumerate() {
        let mut damaged = sound.clone();
        for _ in 0..=size / 16 {
            damaged[(start + below(size)) as usize] = below(256) as u8;
        }
        fs::write(directory.path().join(copy.to_string()), damaged).unwrap();
    }
    let report =
        of_script(r#"cd "$1"; chmod +x *; for p in *; do ./$p 2; done"#, &[directory.path()]);
    assert!(report.time_in("usleep") >= COPIES as u64 * 2 * MS);
    assert!(report.notices().contains("may lack frames or names"), "{}", report.notices());
}
