//! What `-o` writes to, with which mode, and in which format.

use std::fs::{File, Permissions};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, chown, symlink};

use nix::sys::stat::Mode;

use super::story::{perf_script, story};
use super::*;

fn input() -> Sample {
    Sample::of(perf_script(&story(30)))
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().mode() & 0o777
}

#[test]
fn events_are_private_and_a_report_keeps_the_mode_of_its_predecessor() {
    let input = input();
    for (command, new_mode, replacing_mode) in [
        ("export", 0o600, 0o600),
        ("sched script", 0o600, 0o600),
        ("sched script --json", 0o600, 0o600),
        ("sched lat", 0o644, 0o664),
    ] {
        let (new, old) = (Sample::unwritten(), Sample::of("old"));
        fs::set_permissions(&old.path, Permissions::from_mode(0o664)).unwrap();
        for file in [&new, &old] {
            let usual_umask = ["sh", "-c", r#"umask 022; exec "$@""#, "sh"];
            input.read_by(command).arg("-o").arg(&file.path).under(usual_umask).run().success();
        }
        assert_eq!([mode(&new.path), mode(&old.path)], [new_mode, replacing_mode], "{command}");
    }
}

#[test]
fn a_symlink_a_fifo_a_device_and_a_descriptor_stay_what_they_are() {
    let (input, behind) = (input(), Sample::of("old"));
    let report = input.read_by("sched lat").text();
    let lat = |to: &Path| input.read_by("sched lat -o").arg(to);
    let [link, fifo] = ["link", "fifo"].map(|name| behind.path.with_file_name(name));

    symlink("sample", &link).unwrap();
    lat(&link).run().success();
    assert!(link.is_symlink() && behind.bytes() == report.as_bytes());

    nix::unistd::mkfifo(&fifo, Mode::S_IRWXU).unwrap();
    let reader = Process::spawn(Command::new("cat").arg(&fifo));
    lat(&fifo).run().success();
    assert_eq!(reader.wait().text(), report);
    assert!(fifo.metadata().unwrap().file_type().is_fifo());

    assert_eq!(lat(Path::new("/dev/null")).text(), "");
    assert_mentions(&lat(Path::new("/dev/full")).run().error(1), &["No space"]);

    let log = Sample::of("earlier\n");
    let appending = || File::options().append(true).open(&log.path).unwrap();
    assert!(
        lat(Path::new("/dev/stdout")).command().stdout(appending()).status().unwrap().success()
    );
    assert!(
        lat(Path::new("/dev/stderr")).command().stderr(appending()).status().unwrap().success()
    );
    assert_eq!(log.bytes(), format!("earlier\n{report}{report}").as_bytes());
}

#[test]
fn a_replaced_report_keeps_its_owner_and_a_mounted_one_is_written_in_place() {
    let _live = live();
    require_tool("unshare");
    let input = input();
    let report = input.read_by("sched lat").text();
    let owned = Sample::of("old");
    chown(&owned.path, Some(1234), Some(4321)).unwrap();
    input.read_by("sched lat -o").arg(&owned.path).run().success();
    let replaced = owned.path.metadata().unwrap();
    assert_eq!((replaced.uid(), replaced.gid()), (1234, 4321));

    for restriction in ["true", "mount --rbind . . && mount -o remount,bind,ro \"$PWD\""] {
        let mounted = Sample::of("longer than the report ".repeat(1_000));
        let script = format!(
            r#"mount --bind sample sample && {restriction} && cd "$PWD" || exit 9; exec "$@""#
        );
        let lat = input.read_by("sched lat -o sample");
        let mut command = lat.under(["unshare", "-m", "sh", "-c", &script, "sh"]).command();
        let directory = mounted.path.parent().unwrap();
        run(command.current_dir(directory)).success();
        assert_eq!(mounted.bytes(), report.as_bytes(), "{restriction}");
        assert_eq!(fs::read_dir(directory).unwrap().count(), 1);
    }
}

#[test]
fn a_live_stream_can_be_followed_in_its_file() {
    let _live = live();
    let (workload, file) = (planted("sleeper", 30.0), Sample::of("old"));
    let mut tracer = peeka("sched timehist -o").arg(&file.path).pid(workload.pid()).start();
    let has_rows = || fs::read_to_string(&file.path).is_ok_and(|text| text.contains("pl-sleeper"));
    tracer.wait_until("a row", |_| has_rows());
    assert!(!tracer.has_ended());
    tracer.stop().success();
    assert!(has_rows());
    assert_eq!(fs::read_dir(file.path.parent().unwrap()).unwrap().count(), 1);
}

#[test]
fn an_extension_gets_its_format_or_the_list_of_formats() {
    let (input, directory) = (input(), scratch());
    let write = |command, name| input.read_by(command).arg("-o").arg(directory.path().join(name));
    for (command, name, formats) in [
        ("offcpu", "x.html", "table, json, folded, pprof, svg, tree, dot"),
        ("why", "x.svg", "text, json, html"),
        ("sched lat", "x.CSV", "table, json"),
        ("sched lat", "x.json.gz", "table, json"),
        ("sched map", "x.json", ".txt"),
        ("export", "x.json", ".pftrace"),
        ("sched record", "x.txt", ".data"),
    ] {
        assert_mentions(&write(command, name).run().error(2), &[formats]);
    }
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);

    for (command, name, beginning) in [
        ("sched lat", "x.json", "{"),
        ("sched lat --json", "x.csv", "{"),
        ("why", "x.html", "<!DOCTYPE"),
        ("sched timehist", "x.txt", "           time"),
        ("sched timehist", "x.before", "           time"),
    ] {
        write(command, name).run().success();
        let text = fs::read_to_string(directory.path().join(name)).unwrap();
        assert!(text.starts_with(beginning), "{name}: {text}");
    }
}
