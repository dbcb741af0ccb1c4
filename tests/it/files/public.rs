//! Traces from other projects, which their licences keep out of this one. Each `*.txt` and
//! `*.data` in the directory that PEEKA_TRACES names is read.

use super::*;

fn traces(extension: &str) -> Vec<Sample> {
    let directory = std::env::var_os("PEEKA_TRACES").expect("PEEKA_TRACES names a directory");
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|own| own == extension));
    let traces: Vec<_> = paths.map(|path| Sample::of(fs::read(path).unwrap())).collect();
    assert!(!traces.is_empty(), "PEEKA_TRACES has no *.{extension}");
    traces
}

#[test]
#[ignore = "needs PEEKA_TRACES"]
fn text_traces_give_the_references_counts_and_delays() {
    for trace in traces("txt") {
        assert_eq!(trace.lat()["capture"]["unread_lines"], 0);
        assert_as_reference(&trace, &trace, "wakeup", |_| true);
        assert_as_reference(&trace, &trace, "waking", |_| true);
    }
}

#[test]
#[ignore = "needs PEEKA_TRACES"]
fn perf_files_read_whole() {
    for trace in traces("data") {
        let report = trace.lat();
        assert!(!notices(&report).contains("damaged") && !notices(&report).contains("Skipped"));
        let text = Sample::of(trace.read_by("sched script --ns").text());
        assert_as_reference(&trace, &text, "wakeup", |_| true);
    }
}
