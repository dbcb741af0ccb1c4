//! `peeka export`, read by Perfetto's own schema.

use std::collections::BTreeMap;

use super::perf_file::PerfFile;
use super::story::{NAMES, PID, What, story};
use super::*;

/// The packets of the exported trace.
fn exported(file: &Sample) -> Vec<Value> {
    let trace = file.exported();
    let decoded = run(perfetto_script("tests/perfetto_json.py").arg(&trace.path)).json();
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
    let expected = events.iter().map(|e| {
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

/// The items of one kind of interned data, by their ids.
fn interned(packets: &[Value], kind: &str) -> BTreeMap<String, Value> {
    let pointer = format!("/interned_data/{kind}");
    all(packets, &pointer).map(|(_, item)| (item["iid"].to_string(), item.clone())).collect()
}

fn scenario(name: &str) -> Sample {
    Sample::of(fs::read(in_project(&format!("tests/fixtures/scenarios/{name}.peeka"))).unwrap())
}

#[test]
fn samples_have_the_stacks_that_top_counts() {
    let file = scenario("noisy");
    let packets = exported(&file);
    let [callstacks, frames, names] =
        ["callstacks", "frames", "function_names"].map(|kind| interned(&packets, kind));
    let name_of = |frame: &Value| {
        let name = &names[&frames[&frame.to_string()]["function_name_id"].to_string()];
        name["str"].as_str().unwrap()
    };
    let mut ours = BTreeMap::<String, u64>::new();
    for packet in packets.iter().filter(|packet| packet["perf_sample"].is_object()) {
        let callstack = &callstacks[&packet["perf_sample"]["callstack_iid"].to_string()];
        let path: Vec<_> = callstack["frame_ids"].as_array().unwrap().iter().map(name_of).collect();
        *ours.entry(path.join(";")).or_default() += 1;
    }

    let mut expected = BTreeMap::new();
    for line in peeka("top --format folded --input").arg(&file.path).text().lines() {
        let (path, count) = line.split_once(';').unwrap().1.rsplit_once(' ').unwrap();
        *expected.entry(path.to_owned()).or_default() += count.parse::<u64>().unwrap();
    }
    assert!(!expected.is_empty());
    assert_eq!(ours, expected);
}

#[test]
fn waits_and_findings_are_those_of_the_reports() {
    let file = scenario("convoy");
    let packets = exported(&file);
    let stacks = interned(&packets, "debug_annotation_string_values");
    let is_in = |event: &Value, function: &str| {
        let details = event["debug_annotations"].as_array().unwrap();
        let stack = details.iter().find(|detail| detail["name"] == "stack").unwrap();
        stacks[&stack["string_value_iid"].to_string()]["str"].as_str().unwrap().contains(function)
    };

    let slices = packets.iter().filter(|packet| packet["track_event"].is_object());
    let slices: Vec<_> = slices.collect();
    let time = |packet: &Value| packet["timestamp"].as_str().unwrap().parse::<u64>().unwrap();
    let mut waited = 0;
    let mut findings = Vec::new();
    for [begin, end] in slices.as_chunks().0 {
        let event = &begin["track_event"];
        if event["categories"][0] == "finding" {
            findings.push(event["name"].clone());
        } else if is_in(event, "read_balance") {
            waited += time(end) - time(begin);
        }
    }
    let why = file.read_by("why").json();
    let summaries = why["findings"].as_array().unwrap().iter().map(|it| it["summary"].clone());
    assert!(!findings.is_empty());
    assert_eq!(findings, summaries.collect::<Vec<_>>());

    let folded = file.read_by("offcpu --format folded").text();
    let lines = folded.lines().filter(|line| line.contains(";read_balance;"));
    let micros: u64 =
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum();
    assert_close("waits in read_balance", waited / 1_000, micros, 0.02);
}
