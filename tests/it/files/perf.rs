//! The files of perf and trace-cmd: made up, and recorded by the tools themselves.

use super::perf_file::PerfFile;
use super::story::{PID, perf_script, story};
use super::text::{ftrace, without_pids};
use super::*;

const PERF_RECORD: &str = "perf sched record --no-buildid --no-buildid-cache --no-bpf-event";

#[test]
fn every_form_and_field_layout_gives_the_same_table() {
    let events = story(200);
    let text = Sample::of(events.iter().map(ftrace).collect::<String>());
    let (table, rows) = (text.lat(), text.read_by("sched timehist -w -M").text());
    let forms = [(false, false, 0), (false, false, 4), (true, false, 0), (false, true, 12)];
    for (pipe, compressed, shift) in forms.into_iter().chain([(true, true, 0)]) {
        let file = Sample::of(PerfFile { pipe, compressed, shift, lost: 0 }.write(&events));
        let report = file.lat();
        assert!(tasks(&report).iter().all(|task| task["pid"] == PID), "{report}");
        assert_eq!(notices(&report), "[]");
        let piped = peeka("sched lat --per-thread --json -i -").run_with_stdin(file.bytes()).json();
        assert_eq!(piped, report);
        assert_eq!(without_pids(report)["tasks"], table["tasks"]);

        let words = |rows: &str| rows.replace("/800]", "]").replace(' ', "");
        assert_eq!(words(&file.read_by("sched timehist -w -M").text()), words(&rows));
        assert_eq!(file.read_by("sched script").text(), perf_script(&events));
    }
}

#[test]
fn perfs_losses_are_reported() {
    let report = Sample::of(PerfFile { lost: 42, ..PerfFile::default() }.write(&story(60))).lat();
    assert_eq!(report["capture"]["lost_events"], 42);
    assert_ne!(report["capture"]["unknown_slices"], 0);
}

#[test]
fn a_cut_perf_data_says_so() {
    let cut = |pipe| {
        let whole = PerfFile { pipe, ..PerfFile::default() }.write(&story(200));
        Sample::of(&whole[..whole.len() / 2 + 1])
    };
    assert!(cut(false).read_by("sched lat").run().error(1).contains("lacks its end"));
    assert!(notices(&cut(true).lat()).contains("cut short"));
}

/// Runs a shell script that has the workload in `$1` and a file to write in `$2`.
fn record(script: &str) -> (Sample, Truth) {
    let (file, truth) = (Sample::unwritten(), Sample::unwritten());
    let workload =
        format!("exec '{}' noisy 0.15 >'{}'", build("planted").display(), truth.path.display());
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh", &workload]).arg(&file.path);
    run(shell.current_dir(file.path.parent().unwrap())).success();
    (file, serde_json::from_slice(&truth.bytes()).unwrap())
}

fn text_of(script: &str, file: &Sample) -> Sample {
    Sample::of(run(Command::new("sh").args(["-c", script]).arg(&file.path)).text())
}

fn threads_of(truth: &Truth) -> impl Fn(u64) -> bool + Copy {
    |tid| truth.threads.iter().any(|thread| u64::from(thread.tid) == tid)
}

#[test]
fn what_perf_records_gives_the_references_rows() {
    let _live = live();
    require_tool("perf");
    require_tool("python3");
    for (options, to_text) in [
        (r#"-e sched:sched_wakeup -o "$2""#, r#"perf script --ns -i "$0""#),
        (r#"-z -o "$2""#, r#"perf script --ns -i "$0""#),
        (r#"--threads -o "$2""#, r#"perf script --ns -i "$0""#),
        (r#"--threads -z -o "$2""#, r#"perf script --ns -i "$0""#),
        (r#"-o - >"$2""#, r#"cat "$0" | perf script --ns -i -"#),
    ] {
        let (file, truth) = record(&format!(r#"{PERF_RECORD} {options} -- sh -c "$1""#));
        let text = text_of(to_text, &file);
        assert_as_reference(&file, &text, "wakeup", threads_of(&truth));
        assert_as_reference(&text, &text, "waking", threads_of(&truth));

        let periodic = truth.thread("pl-periodic");
        let report = file.read_by("sched lat --per-thread").pid(truth.pid).json();
        assert_eq!(tasks(&report).len(), truth.threads.len() + 1, "{report}");
        assert_eq!(task(&report, periodic.tid)["pid"], truth.pid);

        let switches_of = |script: &[u8]| {
            let own = format!(" prev_pid={} ", periodic.tid);
            let script = String::from_utf8_lossy(script);
            let lines = script.lines().filter(|line| line.contains(&own) && line.contains("=S "));
            // What follows these columns depends on perf's plugins.
            lines.map(|line| line.split_whitespace().take(5).collect()).collect::<Vec<String>>()
        };
        let ours = switches_of(file.read_by("sched script --ns").text().as_bytes());
        assert!(!ours.is_empty());
        let theirs = String::from_utf8_lossy(&text.bytes()).replace(' ', "");
        assert!(ours.iter().all(|columns| theirs.contains(columns)), "{ours:?}");
    }
}

#[test]
fn a_directory_that_lacks_a_part_is_refused() {
    let _live = live();
    require_tool("perf");
    let (directory, _) = record(&format!(r#"{PERF_RECORD} --threads -o "$2" -- sh -c "$1""#));
    let main_file = directory.path.join("data");
    assert_eq!(peeka("sched lat --per-thread -i").arg(&main_file).json(), directory.lat());
    let piped = peeka("sched lat -i -").run_with_stdin(fs::read(main_file).unwrap());
    assert_mentions(&piped.error(1), &["its directory"]);
    fs::remove_file(directory.path.join("data.0")).unwrap();
    assert_mentions(&directory.read_by("sched lat").run().error(1), &["data.0"]);
}

#[test]
fn a_mere_sample_of_the_switches_or_of_the_tasks_is_refused() {
    let _live = live();
    require_tool("perf");
    let perf = "perf record --no-buildid --no-buildid-cache --no-bpf-event --sample-cpu";
    let lat = |options: &str| {
        let script = format!(r#"{perf} {options} -e sched:sched_switch -o "$2" -- sh -c "$1""#);
        record(&script).0.read_by("sched lat").run()
    };
    for options in ["-a -F 99", "-a -c 10 --no-period"] {
        assert!(lat(options).error(1).contains("only a sample"), "{options}");
    }
    assert!(lat("-c 1").error(1).contains("only some tasks"));
    lat("-a -c 10 --period").success();
}

#[test]
fn perfs_text_of_some_tasks_or_of_time_differences_is_refused() {
    let _live = live();
    require_tool("perf");
    let perf = "perf record --no-buildid --no-buildid-cache --no-bpf-event --sample-cpu -c 1";
    let naps = "for nap in 1 2 3 4 5 6 7 8 9; do sleep 0.005; done";
    let script = format!(r#"{perf} -e sched:sched_switch -o "$2" -- sh -c "{naps}; $1""#);
    let text = text_of(r#"perf script -i "$0""#, &record(&script).0);
    assert!(text.read_by("why").run().error(1).contains("only some tasks"));

    let (whole, _) = record(&format!(r#"{PERF_RECORD} -o "$2" -- sh -c "$1""#));
    let differences = text_of(r#"perf script --deltatime -i "$0""#, &whole);
    assert!(differences.read_by("sched lat").run().error(1).contains("--deltatime"));
}

#[test]
fn a_perf_data_of_one_cpu_says_so_and_has_no_starving_threads() {
    let _live = live();
    require_tool("perf");
    let &[traced, other, ..] = &allowed_cpus()[..] else { panic!("it needs two CPUs") };
    // The sleeper leaves the traced CPU runnable, and then runs where perf does not look.
    let sleeper = format!("taskset -c {traced} taskset -c {other} sleep 0.2");
    let (file, _) =
        record(&format!(r#"{PERF_RECORD} -C {traced} -o "$2" -- sh -c "{sleeper}; $1""#));
    let report = file.read_by("sched lat --per-thread --comm taskset").json();
    assert!(notices(&report).contains("CPUs are missing"), "{report}");
    let unknown = tasks(&report).iter().map(|task| task["unknown_ns"].as_u64().unwrap()).max();
    assert!(unknown > Some(200_000_000), "{report}");
}

#[test]
fn a_tracepoint_that_perf_was_given_twice_counts_once() {
    let _live = live();
    require_tool("perf");
    let (file, truth) =
        record(&format!(r#"{PERF_RECORD} -e sched:sched_switch -o "$2" -- sh -c "$1""#));
    let tid = truth.thread("pl-periodic").tid;
    let script = text_of(r#"perf script -i "$0" -F event,trace"#, &file).bytes();
    let leaves = |line: &&str| {
        line.contains(&format!(" prev_pid={tid} "))
            || line.split_once("==>").is_some_and(|(prev, _)| prev.contains(&format!(":{tid} ")))
    };
    let in_file = String::from_utf8_lossy(&script).lines().filter(leaves).count();
    assert_ne!(in_file, 0);
    assert_eq!(2 * task(&file.lat(), tid)["switches"].as_u64().unwrap(), in_file as u64);
}

#[test]
fn perf_inside_a_pid_namespace_gives_one_row_to_each_thread() {
    let _live = live();
    require_tool("perf");
    require_tool("unshare");
    let contained = format!(r#"unshare -pf --mount-proc {PERF_RECORD} -o "$2" -- sh -c "$1""#);
    let (file, truth) = record(&contained);
    for file in [&file, &text_of(r#"perf script --ns -i "$0""#, &file)] {
        let report = file.lat();
        assert!(notices(&report).contains("PID namespace"), "{report}");
        for thread in &truth.threads {
            let named = tasks(&report).iter().filter(|task| task["comm"] == *thread.name);
            let [row] = named.collect::<Vec<_>>()[..] else { panic!("{}: {report}", thread.name) };
            assert_ne!(row["tid"], thread.tid);
            let delay = &row["delay"]["total_ns"];
            assert_within(&thread.name, delay, thread.runq_ns, thread.runq_ns / 5 + 15_000_000);
            assert_ne!(*delay, 0);
        }
    }
}

/// `trace-cmd record` sets the machine's ftrace switches, so it needs a guest.
mod guest {
    use super::*;

    #[test]
    #[ignore = "needs a guest kernel"]
    fn what_trace_cmd_records_gives_the_kernels_counts() {
        let _guest = crate::support::guest();
        let events = "-e sched_switch -e sched_waking -e sched_wakeup -e sched_wakeup_new";
        let (file, truth) = record(&format!(r#"trace-cmd record {events} -o "$2" sh -c "$1""#));
        assert_same_reports(&file, &text_of(r#"trace-cmd report -t -N -l -i "$0""#, &file));

        let delays = ["-t", "-t -N", "-t -R", "-t -l"].map(|options| {
            let report = text_of(&format!(r#"trace-cmd report {options} -i "$0""#), &file).lat();
            assert_eq!(report["capture"]["unread_lines"], 0, "{options}");
            assert_eq!(report["capture"]["ready"], "wakeup", "{options}");
            let rows = truth.threads.iter().map(|thread| {
                let (row, counted) =
                    (task(&report, thread.tid), thread.voluntary + thread.involuntary);
                assert_eq!(row["comm"], *thread.name, "{options}");
                // A thread reads its counters a little before it ends.
                assert_between(&thread.name, &row["switches"], counted, counted + 15);
                row["delay"].clone()
            });
            rows.collect::<Vec<_>>()
        });
        assert!(delays.iter().all(|each| *each == delays[0]), "{delays:#?}");
    }
}
