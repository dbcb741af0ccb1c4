//! The rows of timehist, in perf's layout or as JSON lines.

use std::io::{self, Write};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::json;

use super::json;
use crate::analysis::timeline::Row;
use crate::known_frames::Brief;
use crate::model::text::{counted, printable};
use crate::model::{Cpu, Nanos, Priority, Stack, Thread, Tid, Timestamp, WakeContext};

const LABEL_WIDTH: usize = 30;
/// The labels of exited threads are dropped when there may be this many.
const STALE_LABELS: usize = 1 << 10;

pub trait Rows {
    fn write(
        &mut self,
        out: &mut dyn Write,
        time: Timestamp,
        cpu: Cpu,
        row: &Row<'_>,
    ) -> io::Result<()>;
}

/// `comm[tid/pid]`, without spaces, so that sort and awk count the columns alike in every row.
pub fn label(thread: &Thread) -> String {
    let comm = printable(&thread.comm).replace(char::is_whitespace, "_");
    match thread.pid {
        _ if !thread.tid.is_thread() => comm,
        Some(pid) if pid.0 != thread.tid.0 => format!("{comm}[{}/{pid}]", thread.tid),
        _ => format!("{comm}[{}]", thread.tid),
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Columns {
    pub state: bool,
    pub next: bool,
    pub priority: bool,
    /// The most frames of a stack.
    pub frames: usize,
}

/// There may be millions of rows, so slices bypass `std::fmt`, which would take most of the time.
pub struct TextRows {
    columns: Columns,
    labels: FxHashMap<Tid, (Arc<Thread>, String)>,
    crowded_at: usize,
    line: Vec<u8>,
}

impl TextRows {
    pub fn begin(out: &mut dyn Write, columns: Columns) -> io::Result<Self> {
        let lines = [
            [
                "           time    cpu  task name                     ",
                "  prio    ",
                "  wait time  sch delay   run time",
                "  state",
            ],
            [
                "                        [tid/pid]                     ",
                "          ",
                "     (msec)     (msec)     (msec)",
                "",
            ],
            [
                "--------------- ------  ------------------------------",
                "  --------",
                "  ---------  ---------  ---------",
                "  -----",
            ],
        ];
        for [task, priority, times, state] in lines {
            let if_shown = |shown, text| if shown { text } else { "" };
            writeln!(
                out,
                "{task}{}{times}{}",
                if_shown(columns.priority, priority),
                if_shown(columns.state, state)
            )?;
        }
        Ok(Self {
            columns,
            labels: FxHashMap::default(),
            crowded_at: STALE_LABELS,
            line: Vec::new(),
        })
    }

    fn push_label(&mut self, thread: &Arc<Thread>) {
        if self.labels.len() >= self.crowded_at {
            // Nobody else holds a thread that has exited.
            self.labels.retain(|_, (thread, _)| Arc::strong_count(thread) > 1);
            self.crowded_at = 2 * self.labels.len() + STALE_LABELS;
        }
        let padded = || (Arc::clone(thread), format!("{:LABEL_WIDTH$}", label(thread)));
        let cached = self.labels.entry(thread.tid).or_insert_with(padded);
        if !Arc::ptr_eq(&cached.0, thread) {
            *cached = padded();
        }
        self.line.extend_from_slice(cached.1.as_bytes());
    }

    /// Leaf first, as perf writes a call chain.
    fn push_stack(&mut self, stack: &Stack) -> io::Result<()> {
        let Brief { kernel, mut calls } = Brief::of(&stack.frames);
        calls.truncate(self.columns.frames);
        let kernel = kernel.map(|name| format!("[{name}] ")).unwrap_or_default();
        write!(self.line, "  {}{}", printable(&kernel), printable(&calls.join(" <- ")))
    }

    /// Fills the columns of a slice with blanks, before the text of another kind of row.
    fn push_remark(&mut self, remark: std::fmt::Arguments<'_>) -> io::Result<()> {
        let width =
            35 + 10 * usize::from(self.columns.priority) + 7 * usize::from(self.columns.state);
        write!(self.line, "{:width$}{remark}", "")
    }
}

impl Rows for TextRows {
    fn write(
        &mut self,
        out: &mut dyn Write,
        time: Timestamp,
        cpu: Cpu,
        row: &Row<'_>,
    ) -> io::Result<()> {
        self.line.clear();
        push_decimal::<6, 15>(&mut self.line, time.0 / 1_000);
        let digits = [1000, 100, 10, 1].map(|place| b'0' + (cpu.0 / place % 10) as u8);
        self.line.extend_from_slice(&[
            b' ', b'[', digits[0], digits[1], digits[2], digits[3], b']', b' ', b' ',
        ]);
        match row {
            Row::Slice { thread, next, slice, stack, .. } => {
                self.push_label(thread);
                if self.columns.priority {
                    write!(self.line, "  {:<8}", slice.priority)?;
                }
                for time in [slice.wait, slice.delay, slice.run] {
                    self.line.push(b' ');
                    match time {
                        Some(time) => push_decimal::<3, 10>(&mut self.line, time.0 / 1_000),
                        None => self.line.extend_from_slice(b"         -"),
                    }
                }
                if self.columns.state {
                    write!(self.line, "  {:>5}", slice.state.letters())?;
                }
                if self.columns.next {
                    write!(self.line, "  next: {}", label(next))?;
                }
                if let Some(stack) = stack {
                    self.push_stack(stack)?;
                }
            }
            Row::Wake { thread, waker, context } => {
                match waker {
                    Some(waker) => self.push_label(waker),
                    None => write!(
                        self.line,
                        "{:LABEL_WIDTH$}",
                        format!("<{}>", interrupt_name(*context))
                    )?,
                }
                self.push_remark(format_args!("awakened: {}", label(thread)))?;
            }
            Row::Migration { thread, mover, migration } => {
                self.push_label(mover);
                self.push_remark(format_args!(
                    "migrated: {} cpu {} => {}",
                    label(thread),
                    migration.from,
                    migration.to
                ))?;
            }
            Row::Loss { events } => write!(self.line, "<lost> ({})", counted(*events, "event"))?,
        }
        self.line.push(b'\n');
        out.write_all(&self.line)
    }
}

fn interrupt_name(context: WakeContext) -> &'static str {
    context.name().filter(|_| context.is_interrupt()).unwrap_or("interrupt")
}

/// Appends `value` with a point before its last `DECIMALS` digits, right-aligned.
fn push_decimal<const DECIMALS: u32, const WIDTH: usize>(line: &mut Vec<u8>, value: u64) {
    let unit = 10u64.pow(DECIMALS);
    let (mut whole, mut fraction, decimals) = (value / unit, value % unit, DECIMALS as usize);
    if value >= 10u64.pow(WIDTH as u32 - 1) {
        return line.extend(format!("{whole}.{fraction:0decimals$}").bytes());
    }
    line.extend_from_slice(&[b' '; WIDTH]);
    let Some(text) = line.last_chunk_mut::<WIDTH>() else { return };
    let (before, after) = text.split_at_mut(WIDTH - decimals - 1);
    after[0] = b'.';
    for digit in after[1..].iter_mut().rev() {
        (*digit, fraction) = (b'0' + (fraction % 10) as u8, fraction / 10);
    }
    for digit in before.iter_mut().rev() {
        (*digit, whole) = (b'0' + (whole % 10) as u8, whole / 10);
        if whole == 0 {
            break;
        }
    }
}

pub struct JsonRows;

impl Rows for JsonRows {
    fn write(
        &mut self,
        out: &mut dyn Write,
        time: Timestamp,
        cpu: Cpu,
        row: &Row<'_>,
    ) -> io::Result<()> {
        #[derive(Serialize)]
        struct About<'a, T> {
            time_ns: Timestamp,
            cpu: Cpu,
            #[serde(flatten)]
            thread: &'a Thread,
            #[serde(flatten)]
            details: T,
        }
        #[derive(Serialize)]
        struct Times<'a> {
            wait_ns: Option<Nanos>,
            delay_ns: Option<Nanos>,
            run_ns: Option<Nanos>,
            state: &'a str,
            priority: Priority,
            next: &'a Thread,
            #[serde(skip_serializing_if = "Option::is_none")]
            stack: Option<Vec<&'a str>>,
        }
        match row {
            Row::Slice { thread, next, slice, stack, .. } => {
                let (wait_ns, delay_ns, run_ns) = (slice.wait, slice.delay, slice.run);
                let details = Times {
                    wait_ns,
                    delay_ns,
                    run_ns,
                    state: slice.state.letters(),
                    priority: slice.priority,
                    next,
                    stack: stack.as_ref().map(|s| s.frames.iter().map(|f| &*f.name).collect()),
                };
                json::record(out, "slice", About { time_ns: time, cpu, thread, details })
            }
            Row::Wake { thread, waker, context } => {
                let context =
                    if waker.is_some() { context.name() } else { Some(interrupt_name(*context)) };
                let details = json!({"waker": waker, "context": context});
                json::record(out, "wakeup", About { time_ns: time, cpu, thread, details })
            }
            Row::Migration { thread, migration, .. } => {
                let details = json!({"from_cpu": migration.from, "to_cpu": migration.to});
                json::record(out, "migration", About { time_ns: time, cpu, thread, details })
            }
            Row::Loss { events } => {
                json::record(out, "loss", json!({"time_ns": time, "cpu": cpu, "events": events}))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_are_padded_and_never_cut() {
        for (value, text) in
            [(0, "     0.000"), (1_234, "     1.234"), (u64::MAX, "18446744073709551.615")]
        {
            let mut line = Vec::new();
            push_decimal::<3, 10>(&mut line, value);
            assert_eq!(line, text.as_bytes());
        }
    }

    #[test]
    fn labels_of_exited_threads_are_dropped() {
        let columns = Columns { state: false, next: false, priority: false, frames: 0 };
        let mut rows = TextRows::begin(&mut io::sink(), columns).unwrap();
        (1..10_000).for_each(|tid| rows.push_label(&Arc::new(Thread::unnamed(Tid(tid)))));
        assert!(rows.labels.len() <= STALE_LABELS, "{} labels", rows.labels.len());
    }
}
