//! Scheduler events, one a line, as `perf script` prints them or as JSON.

use std::borrow::Cow;
use std::io::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use super::json::record;
use super::text::OrDash;
use crate::analysis::cast::Actors;
use crate::model::text::printable;
use crate::model::{Cpu, Event, EventKind, Header, Thread, Tid, WakeStage};

/// The name that the kernel has for a thread, which for the idle task includes its CPU.
pub fn kernel_name(thread: &Thread, cpu: Cpu) -> Cow<'_, str> {
    if thread.tid == Tid::IDLE { format!("swapper/{cpu}").into() } else { printable(&thread.comm) }
}

fn tracepoint(stage: WakeStage) -> &'static str {
    match stage {
        WakeStage::Waking => "sched:sched_waking",
        WakeStage::Wakeup => "sched:sched_wakeup",
        WakeStage::New => "sched:sched_wakeup_new",
    }
}

fn kinds_held(header: &Header) -> Vec<&'static str> {
    let contents = header.contents;
    let kinds = [
        (contents.switches, "switches"),
        (contents.wakings, "wakings"),
        (contents.wakeups, "wakeups"),
        (contents.migrations, "migrations"),
        (contents.calls, "calls"),
        (contents.kernel_locks, "kernel_locks"),
        (contents.collections, "collections"),
        (contents.tasks, "tasks"),
        (contents.wait_samples, "wait_stacks"),
        (contents.cpu_sample_interval.is_some(), "cpu_stacks"),
    ];
    kinds.into_iter().filter_map(|(held, kind)| held.then_some(kind)).collect()
}

/// As comments, which read back in as nothing.
pub fn write_header(out: &mut dyn Write, header: &Header) -> io::Result<()> {
    let since_epoch = header.wall_clock_offset.and_then(|by| header.start.0.checked_add_signed(by));
    let date = since_epoch.map(|nanos| UNIX_EPOCH + Duration::from_nanos(nanos));
    let lines = [
        ("host", header.host.clone()),
        ("kernel", header.kernel.clone()),
        ("cpus", header.cpus.map(|cpus| cpus.to_string())),
        ("clock", header.clock.clone()),
        ("start", Some(header.start.to_string())),
        ("date", date.map(|date| humantime::format_rfc3339_micros(date).to_string())),
        ("holds", Some(kinds_held(header).join(", "))),
    ];
    lines.iter().try_for_each(|(key, value)| {
        writeln!(out, "# {key:6} : {}", OrDash(value.as_deref().map(printable)))
    })
}

pub fn write_header_json(out: &mut dyn Write, header: &Header) -> io::Result<()> {
    let body = json!({
        "host": header.host, "kernel": header.kernel, "cpus": header.cpus, "clock": header.clock,
        "start_ns": header.start, "wall_clock_offset_ns": header.wall_clock_offset,
        "holds": kinds_held(header),
    });
    record(out, "header", body)
}

pub fn write_text(
    out: &mut dyn Write,
    event: &Event,
    Actors { current, subject, .. }: &Actors,
    nanoseconds: bool,
) -> io::Result<()> {
    let comm = match current.tid {
        Tid::IDLE => "swapper".into(),
        Tid::UNKNOWN => ":-1".into(),
        _ => printable(&current.comm),
    };
    write!(out, "{comm:>16} {:>5} [{:03}] {:>12}", current.tid, event.cpu, event.time)?;
    if nanoseconds {
        write!(out, "{:03}", event.time.0 % 1_000)?;
    }
    let (name, tid) = (kernel_name(subject, event.cpu), subject.tid);
    match &event.kind {
        EventKind::Switch(switch) => writeln!(
            out,
            ": {:>24}: prev_comm={} prev_pid={} prev_prio={} prev_state={} ==> \
             next_comm={name} next_pid={tid} next_prio={}",
            "sched:sched_switch",
            kernel_name(current, event.cpu),
            current.tid,
            switch.prev_priority,
            switch.state.letters(),
            switch.next_priority,
        ),
        EventKind::Wake(wake) => writeln!(
            out,
            ": {:>24}: comm={name} pid={tid} prio={} target_cpu={:03}",
            tracepoint(wake.stage),
            wake.priority,
            wake.target_cpu,
        ),
        EventKind::Migration(migration) => writeln!(
            out,
            ": sched:sched_migrate_task: comm={name} pid={tid} prio={} orig_cpu={} dest_cpu={}",
            migration.priority, migration.from, migration.to,
        ),
        EventKind::Loss { events, .. } => writeln!(out, ": PERF_RECORD_LOST lost {events}"),
        _ => writeln!(out),
    }
}

pub fn write_json(out: &mut dyn Write, event: &Event, actors: &Actors) -> io::Result<()> {
    let Actors { current, subject, .. } = actors;
    let (kind, mut body) = match &event.kind {
        EventKind::Switch(switch) => (
            "switch",
            json!({
                "prev": current, "prev_priority": switch.prev_priority,
                "state": switch.state.letters(),
                "next": subject, "next_priority": switch.next_priority,
            }),
        ),
        EventKind::Wake(wake) => (
            tracepoint(wake.stage).trim_start_matches("sched:sched_"),
            json!({
                "thread": subject, "priority": wake.priority, "target_cpu": wake.target_cpu,
                "current": current,
                "context": wake.context.name(),
            }),
        ),
        EventKind::Migration(migration) => (
            "migration",
            json!({
                "thread": subject, "priority": migration.priority,
                "from_cpu": migration.from, "to_cpu": migration.to, "current": current,
            }),
        ),
        EventKind::Loss { events, until } => ("loss", json!({"events": events, "until_ns": until})),
        _ => return Ok(()),
    };
    (body["time_ns"], body["cpu"]) = (json!(event.time), json!(event.cpu));
    record(out, kind, body)
}
