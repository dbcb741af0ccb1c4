//! The text of perf script, ftrace and trace-cmd, and `sched script` and `sched map`.

mod gaps;
mod machine;

use super::story::{NAMES, PID, START_MICROS, Traced, What, perf_script, story};
use super::*;

type Dialect = fn(&Traced) -> String;

fn ftrace_line(event: &Traced, between: &str, fields: &str) -> String {
    let name = if event.current == 0 { "<idle>".into() } else { event.name(event.current) };
    let (time, tracepoint) = (event.time(), event.tracepoint());
    format!("{name:>16}-{:<7} {between} {time}: {tracepoint}: {fields}\n", event.current)
}

fn flags(event: &Traced) -> &'static str {
    if event.in_interrupt { "d.h2." } else { "d..2." }
}

pub fn ftrace(event: &Traced) -> String {
    ftrace_line(event, &format!("[{:03}] {}", event.cpu, flags(event)), &event.long())
}

fn ftrace_with_pids(event: &Traced) -> String {
    let pid = if event.current == 0 { "-------".into() } else { format!("{PID:7}") };
    ftrace_line(event, &format!("({pid}) [{:03}] {}", event.cpu, flags(event)), &event.long())
}

fn trace_cmd(event: &Traced) -> String {
    ftrace_line(event, &format!("[{:03}]", event.cpu), &format!("     {}", event.compact()))
}

/// Some real-time kernels have a column for lazy preemption before that of interrupts.
fn ftrace_with_lazy_flags(event: &Traced) -> String {
    let lazy = if event.in_interrupt { "d.Lh2.." } else { "d.L.2.." };
    ftrace(event).replace(flags(event), lazy)
}

const DIALECTS: [(&str, Dialect); 10] = [
    ("perf script --ns", |e| e.perf_script().replace(&e.time(), &format!("{}000", e.time()))),
    ("perf script with the plugin", |e| e.perf_script().replace(&e.long(), &e.compact())),
    ("perf script -F +pid,+period", |e| {
        let columns = |ids: String, period| format!("{ids} [{:03}] {}:{period}", e.cpu, e.time());
        let plain = columns(format!("{:5}", e.current), "");
        e.perf_script().replace(&plain, &columns(format!("{}/{}", e.pid(), e.current), "    1"))
    }),
    ("perf script with call chains", |e| {
        e.perf_script() + "\tffffffff81d2 __traceiter_sched_switch+0x45 ([kernel.kallsyms])\n\n"
    }),
    ("ftrace", ftrace),
    ("ftrace with record-tgid", ftrace_with_pids),
    ("trace-cmd report", trace_cmd),
    ("trace-cmd report of an instance", |e| format!("mine: {}", trace_cmd(e))),
    ("trace-cmd report -l", |e| ftrace_line(e, &format!("{}{}", e.cpu, flags(e)), &e.compact())),
    ("trace-cmd report -R", |e| match e.what {
        What::Switch(letters, number) => {
            ftrace(e).replace(&format!("state={letters} ==>"), &format!("state={number}"))
        }
        _ => ftrace(e),
    }),
];

fn written(dialect: Dialect, events: &[Traced]) -> String {
    events.iter().map(dialect).collect()
}

/// Some dialects tell pids, and some do not.
pub fn without_pids(mut report: Value) -> Value {
    report["tasks"].as_array_mut().unwrap().iter_mut().for_each(|task| task["pid"] = Value::Null);
    report
}

#[test]
fn awkward_names_give_the_references_rows_in_every_dialect() {
    let events = story(200);
    let plain = Sample::of(perf_script(&events));
    require_tool("python3");
    assert_as_reference(&plain, &plain, "wakeup", |_| true);
    assert_as_reference(&plain, &plain, "waking", |_| true);
    let expected = plain.lat();
    for (tid, name) in (PID as u32..).zip(NAMES) {
        assert_eq!(task(&expected, tid)["comm"], name);
    }
    for (name, dialect) in DIALECTS {
        assert_eq!(without_pids(Sample::of(written(dialect, &events)).lat()), expected, "{name}");
    }
}

#[test]
fn lines_grouped_by_cpu_read_as_in_time_order() {
    let mut events = story(200);
    let in_order = Sample::of(perf_script(&events));
    events.sort_by_key(|event| event.cpu);
    let grouped = Sample::of(perf_script(&events));
    assert_eq!(grouped.lat(), in_order.lat());
    assert_eq!(grouped.slices(), in_order.slices());
}

#[test]
fn text_from_an_editor_or_a_ticket_reads_like_the_clean_file() {
    let note = "Seen on db-7 at 03:10. I enabled sched_switch: and sched_wakeup, see below.\n\n";
    for dialect in [Traced::perf_script, ftrace, trace_cmd] {
        let clean = written(dialect, &story(60));
        let each_line = |change: fn(&str) -> String| clean.lines().map(change).collect::<String>();
        let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let variants: [(&str, Vec<u8>); 11] = [
            ("CRLF", clean.replace('\n', "\r\n").into()),
            ("CR", clean.replace('\n', "\r").into()),
            ("a BOM", format!("\u{feff}{clean}").into()),
            ("UTF-16", utf16),
            ("blank lines", format!("\n\n{}", clean.replace('\n', "\n \n")).into()),
            ("a note", format!("{note}{clean}").into()),
            ("a code fence", format!("```\n{clean}```\n").into()),
            ("no last newline", clean.trim_end().into()),
            ("quoted", each_line(|line| format!("> {line}\n")).into()),
            ("no indentation", each_line(|line| format!("{}\n", line.trim())).into()),
            ("trailing blanks", each_line(|line| format!("{line} \t\n")).into()),
        ];
        let expected = Sample::of(&clean).lat();
        for (name, variant) in variants {
            assert_eq!(Sample::of(variant).lat(), expected, "{name}");
        }
    }
}

#[test]
fn unread_lines_and_lost_events_are_counted() {
    let mut lines: Vec<_> = story(60).iter().map(ftrace).collect();
    for line in &mut lines[10..13] {
        *line = format!("{}\n", &line[..line.rfind("pid=").unwrap()]);
    }
    lines.insert(50, "CPU:1 [LOST 12 EVENTS]\n".into());
    let text = Sample::of(lines.concat());
    for report in [text.lat(), text.converted().lat()] {
        assert_eq!(report["capture"]["unread_lines"], 3);
        assert_eq!(report["capture"]["lost_events"], 12);
        assert!(notices(&report).contains("first unread line is 11"), "{report}");
    }
    assert!(text.read_by("sched lat").text().contains("3 lines unread"));
}

#[test]
fn missing_wake_events_are_named() {
    let without = |unwanted: &[What]| {
        let kept = story(60).into_iter().filter(|event| !unwanted.contains(&event.what));
        Sample::of(perf_script(&kept.collect::<Vec<_>>()))
    };
    let report = without(&[What::Wakeup]).lat();
    assert_eq!(report["capture"]["ready"], "waking");
    assert!(notices(&report).contains("only sched_waking"), "{report}");

    let switches = without(&[What::Wakeup, What::Waking]);
    let report = switches.lat();
    assert_eq!(report["capture"]["ready"], Value::Null);
    assert!(notices(&report).contains("wakeup delay is unavailable"), "{report}");
    let waited = switches.slices().into_iter().filter(|slice| !slice["wait_ns"].is_null());
    let (unknown, preempted): (Vec<_>, _) = waited.partition(|slice| slice["delay_ns"].is_null());
    assert!(!unknown.is_empty() && !preempted.is_empty());
    assert!(preempted.iter().all(|slice| slice["delay_ns"] == slice["wait_ns"]));
}

#[test]
fn a_thread_that_is_woken_during_its_first_run_lacks_no_event() {
    let unknown_if_woken_by = |current: &str| {
        let text = format!(
            "{current} [001] 10.000100: sched:sched_wakeup: comm=app pid=7 prio=120 target_cpu=001\n\
             app 7 [001] 10.000400: sched:sched_switch: prev_comm=app prev_pid=7 prev_prio=120 \
             prev_state=S ==> next_comm=swapper/1 next_pid=0 next_prio=120\n"
        );
        Sample::of(text).lat()["capture"]["unknown_slices"].clone()
    };
    assert_eq!([unknown_if_woken_by("app 7"), unknown_if_woken_by("swapper 0")], [0, 1]);
}

#[test]
fn what_is_no_capture_gets_its_cause_named() {
    let wakes: Vec<_> = story(20).into_iter().filter(|event| event.what == What::Wakeup).collect();
    let without_cpus = perf_script(&story(20)).replace("[000]", "").replace("[001]", "");
    let cases: [(Vec<u8>, &str); 9] = [
        (vec![], "empty"),
        ("Dear all,\n".into(), "not a peeka recording"),
        (b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".into(), "not a peeka recording"),
        (b"\x17\x08Dtracing7\0".into(), "cut short"),
        (b"BZh91AY&SY".into(), "bzcat"),
        (b"\x89PEEKA\r\n\x02\0\0\0".into(), "version 2"),
        (perf_script(&wakes).into(), "no sched_switch"),
        (without_cpus.into(), "needs its CPU"),
        (vec![b'x'; 2 << 20], "over 1 MiB"),
    ];
    for (contents, cause) in cases {
        let message = Sample::of(contents).read_by("sched lat").run().error(1);
        assert!(message.contains(cause) && message.contains("sample"), "{cause}: {message}");
    }
    assert!(Sample::unwritten().read_by("sched lat").run().error(1).contains("No such file"));
}

#[test]
fn an_endless_stream_of_something_else_is_refused() {
    let endless = peeka("sched lat -i -").under(["sh", "-c", r#"yes | timeout 60 "$@""#, "sh"]);
    assert!(endless.run().error(1).contains("lines have no event"));
}

#[test]
fn an_endless_stream_of_events_is_refused_in_bounded_memory() {
    require_tool("prlimit");
    // Short lines keep this quick. Their million events would take more memory than there is.
    let line = "a 1 [0] 1.0: sched:sched_switch: a:1 [120] S ==> b:2 [120]";
    let script = r#"yes "$LINE" | prlimit --data=80000000 "$@""#;
    let endless = peeka("sched lat -i -").env("LINE", line).under(["sh", "-c", script, "sh"]);
    assert_mentions(&endless.run().error(1), &["over and over"]);
}

#[test]
fn latency_format_reads_as_the_usual_one() {
    let mut events = story(200);
    for event in &mut events {
        event.micros -= START_MICROS;
    }
    let line = |event: &Traced| {
        let name = if event.current == 0 { "<idle>".into() } else { event.name(event.current) };
        let mark = [' ', '+', '!', '#', '*', '@', '$'][event.micros as usize % 7];
        let Traced { current, cpu, micros, .. } = event;
        let columns = format!("{name:>8.8}-{current:<7} {cpu:3}{} {micros:4}us", flags(event));
        format!("{columns}{mark}: {}: {}\n", event.tracepoint(), event.long())
    };
    // It cuts names to eight characters, until a switch or a wake tells them whole.
    let first_switch = events.iter().position(|event| matches!(event.what, What::Switch(..)));
    let events = &events[first_switch.unwrap()..];
    let lines: String = events.iter().map(line).collect();
    let with_counts = |counts: &str| {
        Sample::of(format!("# latency: 0 us, #{counts}, CPU#1 | (M:preempt VP:0 #P:2)\n{lines}"))
    };
    assert_same_reports(&with_counts("500/500"), &Sample::of(written(ftrace, events)));
    assert!(notices(&with_counts("500/900").lat()).contains("overwrites its oldest"));
}

#[test]
fn wakeups_tell_interrupts_from_tasks() {
    let events = story(100);
    let [timehist, with_lazy_flags] = [ftrace, ftrace_with_lazy_flags].map(|dialect| {
        Sample::of(written(dialect, &events)).read_by("sched timehist -w -M").json_lines()
    });
    assert_eq!(timehist, with_lazy_flags);
    let wakers = of_type("wakeup", timehist.clone()).into_iter();
    let wakers: Vec<_> = wakers.map(|row| json!([row["tid"], row["waker"]["tid"]])).collect();
    let wakings = events.iter().filter(|event| event.what == What::Waking);
    let expected = wakings.map(|e| json!([e.subject, (!e.in_interrupt).then_some(e.current)]));
    assert_eq!(wakers, expected.collect::<Vec<_>>());
    let migrations = events.iter().filter(|event| event.what == What::Migration);
    assert_eq!(of_type("migration", timehist).len(), migrations.count());

    let caveat = |dialect| {
        let outcome = Sample::of(written(dialect, &events)).read_by("sched timehist -w").run();
        outcome.stderr.contains("does not tell interrupts from tasks")
    };
    assert_eq!([ftrace, Traced::perf_script].map(caveat), [false, true]);
}

#[test]
fn script_prints_perfs_text_and_a_window_of_it() {
    let events = story(60);
    let recording = Sample::of(written(trace_cmd, &events)).converted();
    assert_eq!(recording.read_by("sched script").text(), perf_script(&events));
    let window = format!("{},{}", events[20].time(), events[30].time());
    let part = recording.read_by("sched script --time").arg(window).text();
    assert_eq!(part, perf_script(&events[20..=30]));

    let printed = recording.read_by("sched script --ns --header").text();
    let read_back = peeka("sched lat --per-thread --json -i -").run_with_stdin(printed).json();
    assert_eq!(read_back["tasks"], recording.lat()["tasks"]);
}

#[test]
fn map_shows_what_ran_on_each_cpu() {
    let switch = |micros, cpu, current, subject| Traced {
        micros,
        cpu,
        current,
        in_interrupt: false,
        subject,
        what: What::Switch("S", 1),
    };
    let events =
        [switch(1, 0, 0, 800), switch(2, 1, 0, 801), switch(3, 0, 800, 0), switch(4, 1, 801, 800)];
    let map = Sample::of(perf_script(&events)).read_by("sched map").text();
    let expected = "  0             time
 *A0        0.000001 secs A0 => Web Content:800
  0    1             time
  A0  *B0        0.000002 secs B0 => [ET_NET 0]:801
 *.    B0        0.000003 secs
  .   *A0        0.000004 secs
";
    assert_eq!(map, expected);
}
