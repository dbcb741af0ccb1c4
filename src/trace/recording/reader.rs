//! Reads a recording, and whatever is whole of a damaged one.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, ensure};

use super::chunk::{Chunk, Chunks, Found};
use super::fields::{Definitions, Input, take_record, take_varint};
use super::records::{BACKUP, CONTENTS, FRAME, FUTEX_NAME, HEADER, STACK, SUMMARY, THREAD};
use super::records::{FILE_NAME, WAKEUP, WAKING, take_definition, take_event};
use super::target::TARGET;
use super::{MAGIC, VERSION};
use crate::model::Ready;
use crate::model::text::counted;
use crate::model::{Cpu, Event, EventKind, Header, Nanos, Request, Timestamp, WakeStage, Window};
use crate::trace::replay::wants_wake;
use crate::trace::{BATCH_EVENTS, Source, Summary};

const MAX_DEFINITION_BYTES: usize = 256 << 20;
/// What even an empty frame or stack takes in memory.
const DEFINITION_OVERHEAD: usize = 160;

const CUT_HEADER: &str = "the header of this recording is cut short or damaged; copy it again";

pub struct Reader<R> {
    chunks: Chunks<R>,
    chunk: Chunk,
    /// How much of the chunk's times and records is left.
    unread: (usize, usize),
    now: Timestamp,
    header: Option<Header>,
    summary: Option<Summary>,
    definitions: Definitions,
    definition_bytes: usize,
    /// The kind of wake event that the report has no use for.
    unwanted: Option<u8>,
    damaged_places: u64,
    /// The chunk before is damaged, so the next one's backup of it is needed.
    needs_backup: bool,
    ended: bool,
}

impl<R: Read> Reader<BufReader<R>> {
    pub fn new(mut input: R, request: &Request) -> Result<Self> {
        let mut preamble = [[0; 4]; MAGIC.len() / 4 + 1];
        input.read_exact(preamble.as_flattened_mut()).ok().context(CUT_HEADER)?;
        let [.., version] = preamble.map(u32::from_le_bytes);
        ensure!(
            version == VERSION,
            "this recording has format version {version}, and this peeka reads {VERSION}; \
             use a newer peeka"
        );
        let mut reader = Self::of_chunks(BufReader::with_capacity(1 << 16, input))?;
        // The header's chunk has no events to lose, and the next chunk has a backup of the header.
        reader.next_chunk(&mut Vec::new())?;
        if reader.header.is_none() {
            reader.next_chunk(&mut Vec::new())?;
        }
        let header = reader.header.as_ref().context(CUT_HEADER)?;
        reader.now = header.start;
        let ready = header.contents.ready(request.ready);
        let spare = match ready {
            Some(Ready::Waking) => (WakeStage::Wakeup, WAKEUP),
            _ => (WakeStage::Waking, WAKING),
        };
        reader.unwanted = (!wants_wake(request, ready, spare.0)).then_some(spare.1);
        Ok(reader)
    }
}

impl<R: BufRead> Reader<R> {
    /// Reads chunks that have no header before them.
    pub(super) fn of_chunks(input: R) -> Result<Self> {
        Ok(Self {
            chunks: Chunks::new(input)?,
            chunk: Chunk::default(),
            unread: (0, 0),
            now: Timestamp(0),
            header: None,
            summary: None,
            definitions: Definitions::default(),
            definition_bytes: 0,
            unwanted: None,
            damaged_places: 0,
            needs_backup: false,
            ended: false,
        })
    }

    fn next_chunk(&mut self, events: &mut Vec<Event>) -> Result<()> {
        let found = self.chunks.next(&mut self.chunk)?;
        let Window { start, end } = self.chunk.window;
        if std::mem::take(&mut self.chunks.skipped) > 0 && found != Found::End {
            self.lose(0, start, events);
        }
        match found {
            Found::End => self.ended = true,
            Found::Chunk if self.enter_chunk(events).is_some() => {
                self.unread = (self.chunk.times.len(), self.chunk.records.len());
            }
            _ => self.lose(self.chunk.events.into(), end, events),
        }
        ensure!(
            self.definition_bytes <= MAX_DEFINITION_BYTES,
            "a recording may hold 256 MiB of distinct stacks; record for less time"
        );
        Ok(())
    }

    fn lose(&mut self, lost: u64, until: Timestamp, events: &mut Vec<Event>) {
        let kind = EventKind::Loss { events: lost, until };
        events.push(Event { time: self.now, cpu: Cpu(0), kind });
        self.damaged_places += 1;
        self.needs_backup = true;
        self.unread = (0, 0);
    }

    /// Takes in the notes of the chunk that has just been unpacked. `None` if they are damaged.
    fn enter_chunk(&mut self, events: &mut Vec<Event>) -> Option<()> {
        self.now = self.now.max(self.chunk.window.start);
        let notes = std::mem::take(&mut self.chunk.notes);
        if std::mem::take(&mut self.needs_backup) {
            self.restore_backup(&notes, events)?;
        }
        self.take_notes(&notes)
    }

    /// Recovers what the damaged chunk before this one defined and introduced.
    fn restore_backup(&mut self, mut notes: &[u8], events: &mut Vec<Event>) -> Option<()> {
        let Some((BACKUP, mut backup)) = take_record(&mut notes) else { return Some(()) };
        self.take_notes(backup)?;
        while let Some((kind, bytes)) = take_record(&mut backup) {
            if [THREAD, FUTEX_NAME, FILE_NAME].contains(&kind) {
                let mut input = Input { bytes, definitions: &self.definitions };
                take_event(kind, self.now, &mut input, events)?;
            }
        }
        Some(())
    }

    fn take_notes(&mut self, mut notes: &[u8]) -> Option<()> {
        while !notes.is_empty() {
            let (kind, bytes) = take_record(&mut notes)?;
            let mut input = Input { bytes, definitions: &self.definitions };
            match kind {
                HEADER if self.header.is_none() => {
                    self.header = Some(Header { source: "recording", ..input.take()? });
                }
                CONTENTS => self.header.as_mut()?.contents = input.take()?,
                TARGET => self.header.as_mut()?.target = input.take()?,
                SUMMARY => self.summary = Some(input.take()?),
                FRAME | STACK => {
                    self.definition_bytes += bytes.len() + DEFINITION_OVERHEAD;
                    if self.definition_bytes > MAX_DEFINITION_BYTES {
                        break;
                    }
                    take_definition(kind, bytes, &mut self.definitions)?;
                }
                _ => {}
            }
        }
        Some(())
    }

    fn take_events(&mut self, events: &mut Vec<Event>) -> Option<()> {
        let Chunk { times, records, .. } = &self.chunk;
        let mut times = &times[times.len() - self.unread.0..];
        let mut records = &records[records.len() - self.unread.1..];
        while !records.is_empty() && events.len() < BATCH_EVENTS {
            self.now = self.now + Nanos(take_varint(&mut times)?);
            let (kind, bytes) = take_record(&mut records)?;
            if Some(kind) != self.unwanted {
                let mut input = Input { bytes, definitions: &self.definitions };
                take_event(kind, self.now, &mut input, events)?;
            }
        }
        self.unread = (times.len(), records.len());
        Some(())
    }

    /// Appends the next events, and tells whether more may follow.
    pub(super) fn read_events(&mut self, events: &mut Vec<Event>) -> Result<bool> {
        if self.unread.1 == 0 {
            self.next_chunk(events)?;
        } else if self.take_events(events).is_none() {
            self.lose(0, self.chunk.window.end, events);
        }
        Ok(!self.ended)
    }
}

impl<R: BufRead> Source for Reader<R> {
    fn header(&self) -> &Header {
        self.header.as_ref().expect("`new` has read it")
    }

    fn read(&mut self, events: &mut Vec<Event>) -> Result<bool> {
        self.read_events(events)
    }

    fn skip_to_summary(&mut self) -> Result<()> {
        while !self.ended {
            let found = self.chunks.next_notes(&mut self.chunk)?;
            self.ended = found == Found::End;
            if !self.ended {
                self.now = self.now.max(self.chunk.window.end);
            }
            let mut notes = if found == Found::Chunk { &self.chunk.notes[..] } else { &[] };
            while let Some((kind, bytes)) = take_record(&mut notes) {
                if kind == SUMMARY {
                    self.summary = Input { bytes, definitions: &self.definitions }.take();
                }
            }
        }
        // That count includes the losses among the skipped events.
        self.summary.iter_mut().for_each(|summary| summary.lost_events = 0);
        Ok(())
    }

    fn summary(&self) -> Summary {
        let mut summary = self.summary.clone().unwrap_or_default();
        summary.end = summary.end.max(self.now);
        if self.ended && self.summary.is_none() {
            summary.notices.push(format!(
                "This recording is cut short after {}: peeka was killed, the disk filled, \
                 or the copy is incomplete.",
                self.now
            ));
        }
        if let places @ 1.. = self.damaged_places {
            let places = counted(places, "place");
            summary
                .notices
                .push(format!("This recording is damaged in {places}; the rest is read."));
        }
        summary
    }
}
