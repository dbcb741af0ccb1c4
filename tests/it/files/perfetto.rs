//! Perfetto traces as input: peeka's own, and those in the forms that Perfetto writes.

use super::perf_file::PerfFile;
use super::story::{Traced, What, story};
use super::text::{ftrace, without_pids};
use super::*;

fn text_of(events: &[Traced]) -> Sample {
    Sample::of(events.iter().map(ftrace).collect::<String>())
}

/// The trace as Perfetto's own library writes it in the compact form.
pub fn compacted(trace: &Sample, option: &str) -> Sample {
    let compact = Sample::unwritten();
    let mut script = perfetto_script("tests/perfetto_compact.py");
    run(script.arg(&trace.path).arg(&compact.path).arg(option)).success();
    compact
}

#[test]
fn an_export_reads_back_as_its_source() {
    let mut events = story(1_200);
    // Times in microseconds are often the same on two CPUs, and their order must survive.
    for event in &mut events {
        event.micros -= event.micros % 100;
    }
    for unwanted in [None, Some(What::Waking), Some(What::Wakeup)] {
        let kept = events.iter().filter(|event| Some(event.what) != unwanted);
        let text = text_of(&kept.copied().collect::<Vec<_>>());
        assert_same_reports(&text.exported(), &text);
    }
    let with_pids = Sample::of(PerfFile::default().write(&story(200)));
    assert_same_reports(&with_pids.exported(), &with_pids);
    assert_eq!(with_pids.exported().lat()["capture"]["source"], "perfetto");
}

#[test]
fn the_export_of_a_recording_has_the_delays_and_processes_of_its_text() {
    for scenario in ["convoy", "noisy", "fsync"] {
        let path = in_project(&format!("tests/fixtures/scenarios/{scenario}.peeka"));
        let recording = Sample::of(fs::read(path).unwrap());
        let text = Sample::of(recording.read_by("sched script --ns -a").text());
        let (exported, recorded) = (recording.exported().lat(), recording.lat());
        for row in tasks(&recorded).iter().filter(|row| row["switches"] != 0) {
            let tid = row["tid"].as_u64().unwrap() as u32;
            assert_eq!(row["pid"], task(&exported, tid)["pid"], "{scenario}");
        }
        assert_eq!(without_pids(exported)["tasks"], text.lat()["tasks"], "{scenario}");
    }
}

#[test]
fn the_compact_form_reads_as_the_whole_one_once_each_cpu_has_switched() {
    let text = text_of(&story(1_200));
    let later_rows = |file: &Sample| {
        let rows = file.read_by("sched timehist -w -M --time 86401.745,86402").json_lines();
        rows.into_iter().filter(|row| row["type"] != "capture").collect::<Vec<_>>()
    };
    let expected = later_rows(&text);
    assert!(expected.len() > 1_000);
    for option in ["plain", "zlib"] {
        let compact = compacted(&text.exported(), option);
        assert_eq!(later_rows(&compact), expected, "{option}");
        assert_eq!(notices(&compact.lat()), "[]");
    }
}

#[test]
fn losses_and_a_cut_are_reported() {
    let lossy = Sample::of(PerfFile { lost: 5, ..PerfFile::default() }.write(&story(60)));
    assert_eq!(lossy.exported().lat()["capture"]["lost_events"], 1);

    let whole = text_of(&story(1_200)).exported();
    let report = compacted(&whole, "drop").lat();
    assert_eq!(report["capture"]["lost_events"], 2);
    assert_ne!(report["capture"]["unknown_slices"], 0);

    let bytes = whole.bytes();
    assert!(notices(&Sample::of(&bytes[..bytes.len() - 9]).lat()).contains("cut short"));
}

#[test]
fn no_output_replaces_a_trace_that_perfetto_has_recorded() {
    let text = text_of(&story(60));
    let recorded = compacted(&text.exported(), "plain");
    for command in ["export -o", "sched lat -o"] {
        let message = text.read_by(command).arg(&recorded.path).run().error(2);
        assert_mentions(&message, &["holds a capture"]);
    }
}
