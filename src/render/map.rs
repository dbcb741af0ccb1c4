//! What runs on each CPU, a line per switch, as `perf sched map` shows it.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::text::{Palette, Style};
use crate::analysis::cast::Actors;
use crate::model::text::{counted, printable};
use crate::model::{Cpu, Event, EventKind, Switch, Target, Thread, Tid};

const IDLE: &str = ".";
/// Any thread outside the target.
const OTHER: &str = "-";
const UNKNOWN: &str = "";

pub struct Map {
    palette: Palette,
    target: Target,
    /// The label of what each CPU runs.
    columns: BTreeMap<Cpu, String>,
    headed: bool,
    /// Each live thread's label, and the name that was last given for it.
    labels: FxHashMap<Tid, (String, String)>,
    labels_used: usize,
}

impl Map {
    /// Where the number of CPUs is not known, a column appears at its CPU's first switch.
    pub fn new(palette: Palette, target: &Target, cpus: Option<u16>) -> Self {
        let cpus = (0..cpus.unwrap_or(0)).map(Cpu).filter(|&cpu| target.has_cpu(cpu));
        Self {
            palette,
            target: target.clone(),
            columns: cpus.map(|cpu| (cpu, UNKNOWN.into())).collect(),
            headed: false,
            labels: FxHashMap::default(),
            labels_used: 0,
        }
    }

    pub fn write(&mut self, out: &mut dyn Write, event: &Event, actors: &Actors) -> io::Result<()> {
        match &event.kind {
            EventKind::Switch(switch) if self.target.has_cpu(event.cpu) => {
                self.switch(out, event, switch, actors)
            }
            EventKind::Loss { events, .. } => {
                self.columns.entry(event.cpu).and_modify(String::clear);
                let loss = format!("{} lost on CPU {}", counted(*events, "event"), event.cpu);
                self.write_row(out, event, &self.palette.paint(Style::Yellow, loss))
            }
            _ => Ok(()),
        }
    }

    fn switch(
        &mut self,
        out: &mut dyn Write,
        event: &Event,
        switch: &Switch,
        actors: &Actors,
    ) -> io::Result<()> {
        let (label, legend) = self.label(&actors.subject);
        self.headed &= self.columns.insert(event.cpu, label).is_some();
        if switch.state.is_final() {
            self.labels.remove(&switch.prev);
        }
        if actors.wanted { self.write_row(out, event, &legend) } else { Ok(()) }
    }

    /// With its legend, if the thread is new or has a new name.
    fn label(&mut self, thread: &Thread) -> (String, String) {
        if !thread.is_target() {
            return (if thread.tid == Tid::IDLE { IDLE } else { OTHER }.into(), String::new());
        }
        let known = self.labels.get(&thread.tid);
        if let Some((label, _)) = known.filter(|(_, comm)| *comm == thread.comm) {
            return (label.clone(), String::new());
        }
        let label = known.map(|(label, _)| label.clone()).unwrap_or_else(|| {
            let (number, letter) = (self.labels_used / 26, (self.labels_used % 26) as u8);
            self.labels_used += 1;
            format!("{}{number}", char::from(b'A' + letter))
        });
        self.labels.insert(thread.tid, (label.clone(), thread.comm.clone()));
        let legend = format!("{label} => {}:{}", printable(&thread.comm), thread.tid);
        (label, legend)
    }

    fn write_row(&mut self, out: &mut dyn Write, event: &Event, note: &str) -> io::Result<()> {
        if !std::mem::replace(&mut self.headed, true) {
            let cpus: String = self.columns.keys().map(|cpu| format!("  {cpu:<3}")).collect();
            writeln!(out, "{}", self.palette.paint(Style::Bold, format!("{cpus} {:>14}", "time")))?;
        }
        for (&cpu, label) in &self.columns {
            if cpu == event.cpu {
                write!(out, " {}", self.palette.paint(Style::Bold, format_args!("*{label:<3}")))?;
            } else {
                write!(out, "  {label:<3}")?;
            }
        }
        writeln!(out, " {:>14} secs{}{note}", event.time, if note.is_empty() { "" } else { " " })
    }
}
