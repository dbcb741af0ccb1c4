//! `peeka export`, read by Perfetto's own schema.

use super::perf_file::PerfFile;
use super::story::{NAMES, PID, What, story};
use super::*;

/// The packets of the exported trace.
fn exported(file: &Sample) -> Vec<Value> {
    // scripts/python-env makes it.
    let python = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../test-venv/bin/python");
    assert!(python.exists(), "it needs Perfetto's Python package; `make test` installs that");
    let trace = Sample::unwritten();
    file.read_by("export -o").arg(&trace.path).run().success();
    let mut decoder = Command::new(python);
    let decoded = run(decoder.arg(in_project("tests/perfetto_json.py")).arg(&trace.path)).json();
    decoded["packet"].as_array().unwrap().clone()
}

fn all<'a>(packets: &'a [Value], pointer: &'a str) -> impl Iterator<Item = (&'a Value, &'a Value)> {
    packets.iter().flat_map(move |packet| {
        let items = packet.pointer(pointer).and_then(Value::as_array);
        items.into_iter().flatten().map(move |item| (packet, item))
    })
}

#[test]
fn switches_wakeups_and_threads_arrive_in_perfettos_schema() {
    let events = story(1_200);
    let packets = exported(&Sample::of(PerfFile::default().write(&events)));

    let mut ours: Vec<_> = all(&packets, "/ftrace_events/event")
        .map(|(packet, event)| (packet["ftrace_events"]["cpu"].clone(), event.clone()))
        .collect();
    ours.sort_by_key(|(_, event)| event["timestamp"].to_string());
    let expected = events.iter().filter(|event| event.what != What::Wakeup).map(|e| {
        let (comm, pid, cpu) = (e.name(e.subject), e.subject, e.cpu);
        let mut event = json!({"timestamp": (e.micros * 1_000).to_string(), "pid": e.current});
        event[e.tracepoint()] = match e.what {
            What::Switch(_, state) => json!({
                "prev_comm": e.name(e.current), "prev_pid": e.current, "prev_prio": 120,
                "prev_state": if state == 256 { 2048 } else { state }.to_string(),
                "next_comm": comm, "next_pid": pid, "next_prio": 120,
            }),
            What::Migration => {
                json!({"comm": comm, "pid": pid, "prio": 120, "orig_cpu": 1 - cpu, "dest_cpu": cpu})
            }
            _ => {
                event["common_flags"] = json!(8 * u8::from(e.in_interrupt));
                json!({"comm": comm, "pid": pid, "prio": 120, "target_cpu": cpu})
            }
        };
        (json!(cpu), event)
    });
    let expected: Vec<_> = expected.collect();
    ours.iter().zip(&expected).for_each(|(ours, expected)| assert_eq!(ours, expected));
    assert_eq!(ours.len(), expected.len());

    let has = |pointer, wanted: Value| all(&packets, pointer).any(|(_, item)| *item == wanted);
    assert!(has("/process_tree/processes", json!({"pid": PID, "cmdline": [NAMES[0]]})));
    for (tid, name) in (PID..).zip(NAMES).skip(1) {
        assert!(has("/process_tree/threads", json!({"tid": tid, "name": name, "tgid": PID})));
    }
}

#[test]
fn a_loss_is_marked() {
    let file = Sample::of(PerfFile { lost: 5, ..PerfFile::default() }.write(&story(60)));
    let packets = exported(&file);
    let lossy = packets.iter().filter(|packet| packet["ftrace_events"]["lost_events"] == true);
    assert_eq!(lossy.map(|packet| &packet["ftrace_events"]["cpu"]).collect::<Vec<_>>(), [1]);
}
