//! `-o` never destroys a capture.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::symlink;

use flate2::write::GzEncoder;

use super::perf_file::PerfFile;
use super::story::{perf_script, story};
use super::*;

const REPORTS: [&str; 5] = ["why", "export", "sched lat", "sched map", "sched timehist"];

fn trace(switches: usize) -> Sample {
    Sample::of(perf_script(&story(switches)))
}

#[test]
fn no_report_replaces_a_capture_of_any_kind() {
    let input = trace(10);
    let perf_data = PerfFile::default().write(&story(10));
    let mut gzipped = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzipped.write_all(&perf_data).unwrap();
    let binary = [input.converted().bytes(), perf_data, gzipped.finish().unwrap()];

    let refuses = |command: &str, capture: &[u8]| {
        let kept = Sample::of(capture);
        let error = input.read_by(command).arg("-o").arg(&kept.path).run().error(2);
        assert_mentions(&error, &["a capture", "another name"]);
        assert_eq!(kept.bytes(), capture, "{command}");
    };
    for capture in &binary {
        REPORTS.iter().for_each(|command| refuses(command, capture));
        refuses("sched script", capture);
    }
    REPORTS.iter().for_each(|command| refuses(command, &input.bytes()));
}

#[test]
fn a_report_replaces_an_earlier_report() {
    let (input, report) = (trace(50), Sample::unwritten());
    for command in REPORTS.into_iter().chain(["offcpu --format pprof", "sched script --json"]) {
        input.read_by(command).arg("-o").arg(&report.path).run().success();
        assert_eq!(report.bytes(), input.read_by(command).run().stdout_bytes, "{command}");
    }
}

#[test]
fn the_input_is_recognised_behind_links_and_descriptors() {
    let input = trace(10);
    let before = input.bytes();
    let [hard, soft] = ["hard", "soft"].map(|name| input.path.with_file_name(name));
    fs::hard_link(&input.path, &hard).unwrap();
    symlink("sample", &soft).unwrap();

    let assert_refused = |command: &mut Command| {
        let output = command.output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{command:?}");
        assert_mentions(&String::from_utf8_lossy(&output.stderr), &["is the input"]);
        assert_eq!(input.bytes(), before, "{command:?}");
    };
    // Only its being the input keeps `sched script` from moving a text trace aside.
    for name in [&input.path, &hard, &soft] {
        assert_refused(&mut input.read_by("sched script -o").arg(name).command());
    }
    for name in [input.path.as_path(), Path::new("/dev/stdin")] {
        let mut command = peeka("sched script -i - -o").arg(name).command();
        assert_refused(command.stdin(File::open(&input.path).unwrap()));
    }
    for words in ["sched lat", "sched record -o -"] {
        let without_emptying = File::options().write(true).open(&input.path).unwrap();
        assert_refused(input.read_by(words).command().stdout(without_emptying));
    }
}

#[test]
fn every_predecessor_of_a_recording_is_kept_and_each_move_is_stated() {
    let directory = scratch();
    let read = |name: &str| fs::read(directory.path().join(name)).unwrap();
    let record = |flags: &str| {
        let mut command = peeka("sched record -o d.data").args(flags.split(' ')).command();
        run(command.current_dir(&directory)).success().stderr
    };
    let original = trace(300).converted().bytes();
    fs::write(directory.path().join("d.data"), &original).unwrap();

    assert_mentions(&record("-i d.data --time ,86401.76"), &[r#"moved "d.data" to "d.data.old""#]);
    let trimmed = read("d.data");
    assert_mentions(&record("-i d.data --time ,86401.75"), &[r#""d.data.old" to "d.data.old.1""#]);
    let trimmed_twice = read("d.data");
    assert_mentions(&record("-i d.data.old"), &[r#"moved "d.data" to "d.data.old.2""#]);

    let kept = ["d.data.old.1", "d.data.old", "d.data.old.2"].map(read);
    assert_eq!(kept, [original, trimmed, trimmed_twice]);
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 4);
}

#[test]
fn script_moves_an_earlier_text_trace_aside() {
    let (input, earlier) = (trace(10), trace(20));
    let before = earlier.bytes();
    let stderr = input.read_by("sched script -o").arg(&earlier.path).run().success().stderr;
    assert_mentions(&stderr, &["moved", "sample.old"]);
    assert_eq!(fs::read(earlier.path.with_added_extension("old")).unwrap(), before);
    assert_eq!(earlier.bytes(), input.read_by("sched script").run().stdout_bytes);
}

#[test]
fn a_report_does_not_replace_a_recording_made_during_its_capture() {
    let _live = live();
    let (recording, place) = (trace(10).converted(), Sample::unwritten());
    let lat = peeka("sched lat -o").arg(&place.path);
    let both = lat.clone().args(["-d", "0.1", "--record"]).arg(&place.path);
    assert_mentions(&both.run().error(2), &["the same file"]);

    let copying = lat.args(["--", "cp"]).arg(&recording.path).arg(&place.path);
    assert_mentions(&copying.run().error(2), &["holds a capture"]);
    assert_eq!(place.bytes(), recording.bytes());
}
