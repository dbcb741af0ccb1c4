//! Reads the text of `perf script`, ftrace and `trace-cmd report`.

mod body;
mod call_chains;
mod columns;
mod line;
mod samples;

use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::flaws::Flaws;
use super::import::{HOW_TO_RECORD, Raw, RawKind};
use super::input::Input;
use super::needs::{NO_SAMPLES, Needs, Switches};
use super::sampling::Unit;
use super::unsorted::{Collector, Reader};
use call_chains::CallChains;
use line::Line;

const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_TEXT_BYTES: u64 = 4 << 30;
/// A trace has some event within so many lines and bytes, even after a viewer's whole source.
const MAX_LINES_WITHOUT_EVENT: u64 = 1 << 20;
const MAX_BYTES_WITHOUT_EVENT: u64 = 64 << 20;
/// Other kinds of event are looked for only after so many bytes without one that is read.
const BYTES_BEFORE_ANY_EVENT_COUNTS: u64 = 64 << 10;

const TOO_LONG: &str = "text traces are limited to 4 GiB; cut it, or give the perf.data itself";
const NOT_A_CAPTURE: &str = "it is not a peeka recording, a perf.data, a trace.dat, a Perfetto \
                             trace, or the text of a trace";

pub fn read(input: Input, needs: Needs) -> Result<(Reader, Flaws)> {
    let size = input.size;
    let text = DecodeReaderBytesBuilder::new().strip_bom(true).build(input.into_stream());
    let mut text = BufReader::with_capacity(1 << 16, text);
    ensure!(!text.fill_buf()?.iter().take(256).any(|&byte| byte == 0), NOT_A_CAPTURE);
    ensure!(size.is_none_or(|size| size <= MAX_TEXT_BYTES), TOO_LONG);

    let mut parser = Parser {
        needs,
        collector: Collector::new("text"),
        call_chains: CallChains::default(),
        open_event: None,
        first_unread_line: None,
    };
    parser.read_lines(text)?;
    parser.finish()
}

struct Parser {
    needs: Needs,
    collector: Collector,
    call_chains: CallChains,
    open_event: Option<OpenEvent>,
    first_unread_line: Option<u64>,
}

/// A switch or a sample whose call chain may follow.
struct OpenEvent {
    raw: Raw,
    /// It is set for a sample.
    unit: Option<Unit>,
}

impl Parser {
    fn read_lines(&mut self, mut text: impl BufRead) -> Result<()> {
        let mut bytes = Vec::new();
        let mut total_bytes = 0;
        let mut line_of_last_event = 0;
        let mut bytes_without_event = 0;
        for number in 1.. {
            bytes.clear();
            let length = text.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? as u64;
            if length == 0 {
                break;
            }
            total_bytes += length;
            bytes_without_event += length;
            ensure!(
                length < MAX_LINE_BYTES,
                "line {number} is over 1 MiB long, so {NOT_A_CAPTURE}"
            );
            ensure!(total_bytes <= MAX_TEXT_BYTES, TOO_LONG);
            ensure!(
                number - line_of_last_event <= MAX_LINES_WITHOUT_EVENT
                    && bytes_without_event <= MAX_BYTES_WITHOUT_EVENT,
                "from line {} on, {} lines have no event, so {NOT_A_CAPTURE}",
                line_of_last_event + 1,
                number - 1 - line_of_last_event
            );
            for line in String::from_utf8_lossy(&bytes).split('\r') {
                let any_event_counts = bytes_without_event > BYTES_BEFORE_ANY_EVENT_COUNTS;
                if self.add_line(line, number)? || (any_event_counts && line::is_any_event(line)) {
                    line_of_last_event = number;
                    bytes_without_event = 0;
                }
            }
        }
        self.close_event()
    }

    /// Tells whether the line is an event that is read.
    fn add_line(&mut self, line: &str, number: u64) -> Result<bool> {
        let Collector { importer, clues, .. } = &mut self.collector;
        match line::parse(line, importer, clues) {
            Line::Event(_) | Line::Unread if self.needs.switches == Switches::Unused => {
                self.close_event()?;
            }
            Line::Event(raw) => {
                self.close_event()?;
                let is_switch = matches!(raw.kind, RawKind::Switch(_));
                if is_switch && self.needs.wait_stacks && raw.current.tid.is_thread() {
                    self.open_event = Some(OpenEvent { raw, unit: None });
                } else {
                    self.collector.add(raw)?;
                }
                return Ok(true);
            }
            Line::Lost(cpu, events) => {
                self.close_event()?;
                if self.needs.switches == Switches::Unused {
                    let lost = &mut self.collector.summary.lost_events;
                    *lost = lost.saturating_add(events);
                } else {
                    self.collector.lose(cpu, events);
                }
            }
            Line::Unread => {
                self.close_event()?;
                self.collector.summary.unread_lines += 1;
                self.first_unread_line.get_or_insert(number);
            }
            Line::Other if self.needs.stacks() => return self.add_other_line(line),
            Line::Other => {}
        }
        Ok(false)
    }

    /// The line may be a sample, or a part of a call chain. Tells whether it is an event.
    fn add_other_line(&mut self, line: &str) -> Result<bool> {
        if !columns::has_time(line) {
            if self.open_event.is_some() {
                self.call_chains.add_line(line)?;
            }
            return Ok(false);
        }
        self.close_event()?;
        if self.needs.cpu_samples
            && let Some(sample) = samples::parse(line, &mut self.collector.importer)
            && sample.raw.current.tid.is_thread()
        {
            if !sample.has_cpu {
                self.needs.do_without_cpus()?;
            }
            self.call_chains.add_only_frame(sample.place)?;
            self.open_event = Some(OpenEvent { raw: sample.raw, unit: Some(sample.unit) });
        }
        Ok(true)
    }

    fn close_event(&mut self) -> Result<()> {
        let Some(OpenEvent { mut raw, unit }) = self.open_event.take() else { return Ok(()) };
        raw.attachment = self.call_chains.end_chain(unit.is_none())?;
        match unit {
            Some(unit) => self.collector.add_sample(raw, unit),
            None => self.collector.add(raw),
        }
    }

    fn finish(mut self) -> Result<(Reader, Flaws)> {
        let has_samples = self.collector.end_samples();
        let is_enough = match self.needs.switches {
            Switches::Required => self.collector.header.contents.switches,
            Switches::Optional => self.collector.header.contents.switches || has_samples,
            Switches::Unused => has_samples,
        };
        match self.first_unread_line {
            _ if is_enough => {}
            _ if self.needs.switches == Switches::Unused => bail!(NO_SAMPLES),
            Some(line) => bail!(
                "no sched_switch event is readable, and line {line} is the first that is not; \
                 each needs its CPU, its time in seconds and all its fields, on one line"
            ),
            None if has_samples || self.collector.has_scheduler_events() => {
                bail!("this trace has no sched_switch events; {HOW_TO_RECORD}")
            }
            None => bail!("{NOT_A_CAPTURE} with sched_switch events; {HOW_TO_RECORD}"),
        }
        if let Some(line) = self.first_unread_line {
            self.collector.summary.notices.push(format!("The first unread line is {line}."));
        }
        self.collector.finish(self.call_chains.into_stacks())
    }
}
