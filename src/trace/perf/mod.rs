//! Reads perf.data, as a file or a pipe, compressed or not.
//!
//! linux-perf-data names the constants. Its reader is not used: it allocates whatever a length
//! field asks for, and loses its place in a pipe that has tracepoints.

mod attr;
mod bytes;
mod decoder;
mod metadata;
mod order;
mod records;
mod tracepoints;

use std::io::{self, ErrorKind, Read, Seek, Write};

use anyhow::{Context, Result, bail, ensure};
use linux_perf_data::linux_perf_event_reader::RecordType;
use linux_perf_data::{Feature, UserRecordType};

use super::flaws::Flaws;
use super::import::{HOW_TO_RECORD, NAMESPACE_NOTICE, PER_TASK_REMEDY, Raw, RawKind};
use super::{BATCH_EVENTS, Source, Summary};
use crate::model::text::counted;
use crate::model::{Event, Header, Timestamp};
use attr::Attr;
use decoder::Decoder;
use metadata::{DAMAGED, MAX_SECTION_BYTES, Metadata};
use records::Records;

pub const MAGIC: &[u8] = b"PERFILE2";
const PIPE_HEAD: &[u8] = b"PERFILE2\x10\0\0\0\0\0\0\0";

pub struct Reader {
    records: Records,
    metadata: Metadata,
    /// The events are joined to their formats.
    described: bool,
    is_per_task: bool,
    decoder: Decoder,
    ended: bool,
    now: Timestamp,
    late_events: u64,
    cut_short: bool,
}

impl Reader {
    /// `head` has been read from `input` already.
    pub fn new(head: &[u8], mut input: impl Read + Seek + 'static) -> Result<Self> {
        let mut metadata = Metadata::default();
        metadata.header.source = "perf.data";
        let data: Box<dyn Read> = if head == PIPE_HEAD {
            Box::new(input)
        } else if input.stream_position().is_ok() {
            let size = metadata.read_sections(&mut input)?;
            Box::new(input.take(size))
        } else {
            // The formats are at the end of the file.
            let mut copy = tempfile::tempfile().context("cannot create a file in $TMPDIR")?;
            let copied = copy.write_all(head).and_then(|()| io::copy(&mut input, &mut copy));
            copied.context("cannot copy it to $TMPDIR; give its path in place of a pipe")?;
            return Self::new(head, copy);
        };
        let mut reader = Self {
            records: Records::new(data)?,
            metadata,
            described: false,
            is_per_task: false,
            decoder: Decoder::default(),
            ended: false,
            now: Timestamp(0),
            late_events: 0,
            cut_short: false,
        };
        reader.now = reader.find_start()?;
        reader.metadata.header.start = reader.now;
        Ok(reader)
    }

    /// What the header and the first events show.
    pub fn flaws(&self) -> Flaws {
        let mut flaws = Flaws::default();
        flaws.check_states(self.decoder.order.unconsumed());
        if let Some((recorded, online)) =
            self.metadata.recorded_cpus().zip(self.metadata.online_cpus)
        {
            flaws.check_cpu_count(recorded, online);
        }
        flaws
    }

    /// Reads up to the first event.
    fn find_start(&mut self) -> Result<Timestamp> {
        loop {
            self.fill()?;
            match self.decoder.order.ready().first() {
                Some(raw) if matches!(raw.kind, RawKind::Identity(_)) => {
                    self.deliver(1, &mut vec![])
                }
                Some(raw) => {
                    if self.decoder.in_namespace {
                        // perf listed the tasks under other ids than the events have.
                        self.decoder.importer.forget_threads();
                    }
                    return Ok(raw.time);
                }
                None if self.cut_short || self.decoder.unreadable > 0 => {
                    bail!("this perf.data is cut short or damaged before its first event")
                }
                None => {
                    self.metadata.complete()?;
                    bail!("this perf.data caught no sched_switch events; {HOW_TO_RECORD}")
                }
            }
        }
    }

    /// Reads until some events are known to be the earliest left.
    fn fill(&mut self) -> Result<()> {
        while !self.ended && self.decoder.order.ready().is_empty() {
            if !self.read_record()? {
                self.ended = true;
                self.decoder.end_file();
            }
        }
        Ok(())
    }

    fn read_record(&mut self) -> Result<bool> {
        let mut record = match self.records.next() {
            Ok(Some(record)) => record,
            Ok(None) => return Ok(false),
            Err(e) if matches!(e.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof) => {
                self.cut_short = true;
                return Ok(false);
            }
            Err(error) => return Err(error.into()),
        };
        if record.kind == RecordType::SAMPLE && !self.described {
            self.metadata.complete()?;
            ensure!(!self.is_per_task, "this perf.data follows only some tasks, {PER_TASK_REMEDY}");
            self.described = true;
        }
        match UserRecordType::try_from(record.kind) {
            None => self.decoder.add(record, &self.metadata),
            Some(UserRecordType::PERF_FINISHED_ROUND) => self.decoder.order.end_round(),
            Some(UserRecordType::PERF_HEADER_ATTR) => {
                let attr = Attr::parse(record.body).context(DAMAGED)?;
                record.body.take(attr.size.into()).context(DAMAGED)?;
                self.metadata.add_attr(attr, record.body)?;
            }
            Some(UserRecordType::PERF_HEADER_FEATURE) => {
                let feature = Feature(record.body.u64().context(DAMAGED)? as u32);
                self.metadata.add_feature(feature, record.body.0)?;
            }
            Some(UserRecordType::PERF_HEADER_TRACING_DATA) => {
                let size = record.body.u32().context(DAMAGED)?;
                let data = self.records.payload(size.into(), MAX_SECTION_BYTES)?;
                self.metadata.add_feature(Feature::TRACING_DATA, &data)?;
            }
            Some(UserRecordType::PERF_THREAD_MAP) => {
                let (_count, first_tid) = (record.body.u64(), record.body.i32());
                self.is_per_task = first_tid.is_some_and(|tid| tid > 0);
            }
            Some(UserRecordType::PERF_AUXTRACE) => {
                let size = record.body.u64().unwrap_or_default();
                self.records.payload(size, 0)?;
            }
            Some(_) => {}
        }
        Ok(true)
    }

    fn deliver(&mut self, limit: usize, events: &mut Vec<Event>) {
        let Decoder { order, importer, in_namespace, .. } = &mut self.decoder;
        let count = order.ready().len().min(limit);
        for raw in &order.ready()[..count] {
            match raw.kind {
                RawKind::Identity(_) if *in_namespace => continue,
                RawKind::Identity(_) | RawKind::Loss(..) => {}
                _ => {
                    self.late_events += u64::from(raw.time < self.now);
                    self.now = self.now.max(raw.time);
                }
            }
            importer.convert(&Raw { time: self.now, ..*raw }, events);
        }
        order.consume(count);
    }
}

impl Source for Reader {
    fn header(&self) -> &Header {
        &self.metadata.header
    }

    fn read(&mut self, events: &mut Vec<Event>) -> Result<bool> {
        self.deliver(BATCH_EVENTS, events);
        self.fill()?;
        Ok(!self.decoder.order.ready().is_empty())
    }

    fn summary(&self) -> Summary {
        let mut notices = Vec::new();
        if self.decoder.in_namespace {
            notices.push(NAMESPACE_NOTICE.into());
        }
        if self.cut_short {
            notices.push(format!("This perf.data is cut short or damaged after {}.", self.now));
        }
        if let count @ 1.. = self.decoder.unreadable {
            notices.push(format!("Skipped {}.", counted(count, "unreadable record")));
        }
        if let count @ 1.. = self.late_events {
            let late = counted(count, "event");
            notices.push(format!("Moved {late} that perf wrote out of order to a later time."));
        }
        let lost_events = self.decoder.lost_samples;
        Summary { end: self.now, lost_events, notices, ..Summary::default() }
    }
}
