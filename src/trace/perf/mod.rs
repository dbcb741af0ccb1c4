//! Reads perf.data, as a file, a pipe or a directory, compressed or not.
//!
//! linux-perf-data names the constants. Its reader is not used: it allocates whatever a length
//! field asks for, and loses its place in a pipe that has tracepoints.

mod attr;
mod chains;
mod decoder;
mod metadata;
mod order;
mod parts;
mod records;

use std::io::{ErrorKind, Read};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use linux_perf_data::linux_perf_event_reader::RecordType;
use linux_perf_data::{Feature, UserRecordType};

use super::flaws::Flaws;
use super::import::{HOW_TO_RECORD, NAMESPACE_NOTICE, Occupants, RawKind};
use super::input::Input;
use super::needs::Needs;
use super::sampling::Resampler;
use super::{BATCH_EVENTS, Source, Summary};
use crate::model::text::counted;
use crate::model::{Event, Header, Nanos, Timestamp};
use attr::Attr;
use chains::Chains;
use decoder::Decoder;
use metadata::{DAMAGED, MAX_SECTION_BYTES, Metadata};
pub use parts::MAIN_FILE;
use records::Records;

pub const MAGIC: &[u8] = b"PERFILE2";
const PIPE_HEAD: &[u8] = b"PERFILE2\x10\0\0\0\0\0\0\0";

/// The parts of a directory are read in turns of so many records.
const RECORDS_PER_TURN: usize = 256;
/// A CPU's records are in order but for those of an interrupt, which overtake one by less than this.
const DISORDER_IN_PART: Nanos = Nanos::millis(1);
/// The search for the first samples gives up when it holds so many other events.
const MAX_EVENTS_BEFORE_SAMPLES: usize = 1 << 20;

/// What the file system tells of a perf.data. A pipe has none of it.
#[derive(Default)]
pub struct Origin {
    /// The directory of `perf record --threads`, if this may be its main file.
    pub directory: Option<PathBuf>,
    pub written: Option<SystemTime>,
}

pub struct Reader {
    needs: Needs,
    /// Those that have not ended. There are several only in a directory.
    parts: Vec<Part>,
    /// How many there were in the directory, besides its main file.
    cpu_parts: Option<usize>,
    metadata: Metadata,
    /// Events are held back, until the samples have told what time they stand for.
    is_surveying: bool,
    decoder: Decoder,
    occupants: Occupants,
    now: Timestamp,
    late_events: u64,
    cut_short: bool,
}

struct Part {
    records: Records,
    /// The latest time that has been read from it.
    reached: Timestamp,
}

impl Part {
    fn new(input: Box<dyn Read>) -> Result<Self> {
        Ok(Self { records: Records::new(input)?, reached: Timestamp::default() })
    }
}

impl Reader {
    pub fn new(input: Input, origin: Origin, needs: Needs) -> Result<Self> {
        let mut metadata = Metadata::default();
        metadata.header.source = "perf.data";
        metadata.machine.written = origin.written;
        let data: Box<dyn Read> = if input.head.starts_with(PIPE_HEAD) {
            let mut stream = input.into_stream();
            stream.read_exact(&mut [0; PIPE_HEAD.len()])?;
            stream
        } else {
            // The formats are at the end of the file.
            let mut file = input.into_file()?;
            let size = metadata.read_sections(&mut file)?;
            Box::new(file.take(size))
        };
        let mut parts = vec![Part::new(data)?];
        if metadata.has_parts {
            for file in parts::open_parts(origin.directory.as_deref())? {
                parts.push(Part::new(Box::new(file))?);
            }
        }
        let mut reader = Self {
            needs,
            cpu_parts: metadata.has_parts.then_some(parts.len() - 1),
            parts,
            metadata,
            is_surveying: needs.cpu_samples,
            decoder: Decoder::default(),
            occupants: Occupants::default(),
            now: Timestamp(0),
            late_events: 0,
            cut_short: false,
        };
        reader.decoder.chains = needs.stacks().then(Chains::default);
        reader.now = reader.find_start()?;
        reader.metadata.header.start = reader.now;
        Ok(reader)
    }

    /// What the header and the first events show.
    pub fn flaws(&self) -> Flaws {
        let mut flaws = Flaws::default();
        flaws.check_states(self.decoder.order.unconsumed().iter().copied());
        if let Some((recorded, online)) =
            self.metadata.recorded_cpus().zip(self.metadata.online_cpus)
        {
            flaws.check_cpu_count(recorded.min(self.cpu_parts.unwrap_or(recorded)), online);
        }
        flaws
    }

    /// Reads up to the first event.
    fn find_start(&mut self) -> Result<Timestamp> {
        loop {
            self.fill()?;
            match self.decoder.order.ready().first() {
                Some(raw) if raw.kind.is_description() => self.deliver(1, &mut vec![]),
                Some(&raw) => {
                    self.end_survey()?;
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
                    self.metadata.complete(self.needs)?;
                    self.end_survey()?;
                    bail!("this perf.data caught no sched_switch events; {HOW_TO_RECORD}")
                }
            }
        }
    }

    fn end_survey(&mut self) -> Result<()> {
        self.is_surveying = false;
        let resampler = self.decoder.survey.conclude();
        let contents = &mut self.metadata.header.contents;
        contents.cpu_sample_interval = resampler.as_ref().map(|resampler| resampler.interval);
        if resampler.is_none() && !contents.switches {
            bail!("this perf.data caught too few samples; record for longer, or a busier program");
        }
        self.decoder.importer.resampler = resampler;
        Ok(())
    }

    /// Whether the end of a round may let events go.
    fn may_release(&self) -> bool {
        !self.is_surveying
            || (self.metadata.is_complete && !self.metadata.has_samples)
            || self.decoder.survey.is_complete()
            || self.decoder.order.unconsumed().len() > MAX_EVENTS_BEFORE_SAMPLES
    }

    /// Reads until some events are known to be the earliest left.
    fn fill(&mut self) -> Result<()> {
        while !self.parts.is_empty() && self.decoder.order.ready().is_empty() {
            if self.cpu_parts.is_some() {
                self.read_parts()?;
            } else if !self.read_record(0)? {
                self.parts.clear();
            }
            if self.parts.is_empty() {
                self.decoder.end_file();
            }
        }
        Ok(())
    }

    /// A directory has no rounds. Instead each of its parts is in order by itself, so whatever is
    /// earlier than all of them have reached is complete.
    fn read_parts(&mut self) -> Result<()> {
        for _ in 0..self.parts.len() {
            let furthest_behind = (0..self.parts.len()).min_by_key(|&it| self.parts[it].reached);
            let Some(index) = furthest_behind else { break };
            self.take_turn(index)?;
        }
        if let Some(reached) = self.parts.iter().map(|part| part.reached).min()
            && self.may_release()
        {
            self.decoder.order.release_until(reached - DISORDER_IN_PART);
        }
        Ok(())
    }

    fn take_turn(&mut self, index: usize) -> Result<()> {
        self.decoder.order.last_pushed = self.parts[index].reached;
        for _ in 0..RECORDS_PER_TURN {
            if !self.read_record(index)? {
                self.parts.remove(index);
                return Ok(());
            }
        }
        let part = &mut self.parts[index];
        part.reached = part.reached.max(self.decoder.order.last_pushed);
        Ok(())
    }

    /// Tells whether the part had another record.
    fn read_record(&mut self, part: usize) -> Result<bool> {
        let ends_rounds = self.cpu_parts.is_none() && self.may_release();
        let records = &mut self.parts[part].records;
        let mut record = match records.next() {
            Ok(Some(record)) => record,
            Ok(None) => return Ok(false),
            Err(e) if matches!(e.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof) => {
                self.cut_short = true;
                return Ok(false);
            }
            Err(error) => return Err(error.into()),
        };
        if record.kind == RecordType::SAMPLE {
            self.metadata.complete(self.needs)?;
        }
        match UserRecordType::try_from(record.kind) {
            None => self.decoder.add(record, &self.metadata),
            Some(UserRecordType::PERF_FINISHED_ROUND) if ends_rounds => {
                self.decoder.order.end_round();
            }
            Some(UserRecordType::PERF_HEADER_BUILD_ID) => {
                self.metadata.add_build_id(record.misc, record.body);
            }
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
                let data = records.payload(size.into(), MAX_SECTION_BYTES)?;
                self.metadata.add_feature(Feature::TRACING_DATA, &data)?;
            }
            Some(UserRecordType::PERF_THREAD_MAP) => {
                let (_count, first_tid) = (record.body.u64(), record.body.i32());
                self.metadata.is_per_task = first_tid.is_some_and(|tid| tid > 0);
            }
            Some(UserRecordType::PERF_AUXTRACE) => {
                let size = record.body.u64().unwrap_or_default();
                records.payload(size, 0)?;
            }
            Some(_) => {}
        }
        Ok(true)
    }

    fn deliver(&mut self, limit: usize, events: &mut Vec<Event>) {
        let Decoder { order, importer, chains, in_namespace, .. } = &mut self.decoder;
        let count = order.ready().len().min(limit);
        for mut raw in order.ready()[..count].iter().copied() {
            match raw.kind {
                RawKind::Identity(_) if *in_namespace => continue,
                RawKind::Identity(_) | RawKind::CodeChange | RawKind::Loss(..) => {}
                _ => {
                    self.late_events += u64::from(raw.time < self.now);
                    self.now = self.now.max(raw.time);
                }
            }
            raw.time = self.now;
            if *in_namespace {
                self.occupants.follow(&raw);
                if let RawKind::Sample { .. } = raw.kind {
                    raw.current = self.occupants.of(raw.cpu);
                }
            }
            let held = chains.as_mut().zip(raw.attachment);
            let stack = held.and_then(|(chains, id)| chains.release(id, &self.metadata.machine));
            importer.convert(&raw, stack, events);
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
        if let count @ 1.. = self.decoder.throttlings {
            notices.push(format!(
                "The kernel paused perf's sampling {}, so times on the CPU are too low; record \
                 with a lower frequency.",
                counted(count, "time")
            ));
        }
        notices.extend(self.decoder.importer.resampler.as_ref().and_then(Resampler::notice));
        notices.extend(self.decoder.chains.iter().flat_map(Chains::notices));
        let lost_events = self.decoder.lost_samples;
        Summary { end: self.now, lost_events, notices, ..Summary::default() }
    }
}
