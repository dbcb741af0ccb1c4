//! Writes a recording, a chunk at a time.

use std::io::{self, Write};
use std::sync::Arc;

use super::chunk::{Chunk, Compressor};
use super::fields::{Field, Output, put_varint};
use super::records::{BACKUP, CONTENTS, HEADER, SUMMARY, put_event};
use super::target::TARGET;
use super::{MAGIC, VERSION};
use crate::model::{Capture, Event, EventKind, Header, Stack, Timestamp, Window};
use crate::trace::Summary;

/// A chunk is closed at this size, so that it is unpacked within a CPU's cache.
const FULL_BYTES: usize = 1 << 20;

/// Gathers events into chunks.
pub(super) struct Packer {
    output: Output,
    times: Vec<u8>,
    window: Window,
    events: u32,
    compressor: Compressor,
    /// What all its loss events add up to.
    lost_events: u64,
    /// The records of this chunk that introduce a thread or name a futex or a file.
    introductions: Vec<u8>,
    /// The notes and introductions of the chunk before. Later chunks cannot do without them, so
    /// this chunk repeats them in case that one is damaged.
    backup: Vec<u8>,
}

impl Packer {
    pub fn new(start: Timestamp) -> io::Result<Self> {
        Ok(Self {
            output: Output::default(),
            times: Vec::new(),
            window: Window::new(start, start),
            events: 0,
            compressor: Compressor::new()?,
            lost_events: 0,
            introductions: Vec::new(),
            backup: Vec::new(),
        })
    }

    pub fn push(&mut self, event: &Event) {
        let record_start = self.output.bytes.len();
        if put_event(event, &mut self.output) {
            put_varint((event.time - self.window.end).0, &mut self.times);
            self.window.end = self.window.end.max(event.time);
            self.events += 1;
        }
        match event.kind {
            EventKind::Loss { events, .. } => {
                self.lost_events = self.lost_events.saturating_add(events);
            }
            EventKind::Thread(_) | EventKind::FutexName(_) | EventKind::FileName(_) => {
                self.introductions.extend_from_slice(&self.output.bytes[record_start..]);
            }
            _ => {}
        }
    }

    /// Those of a capture's losses that no event has told of, as of stack samples.
    pub fn untimed_losses(&self, capture: &Capture) -> u64 {
        capture.lost_events.saturating_sub(self.lost_events)
    }

    pub fn window(&self) -> Window {
        self.window
    }

    /// Closes the chunk, and makes the next define its own frames and stacks. Returns the chunk and
    /// the stacks that it uses.
    pub fn pack_independent(&mut self) -> io::Result<(Vec<u8>, Vec<Arc<Stack>>)> {
        let introductions = self.introductions.clone();
        let chunk = self.pack()?;
        self.backup = introductions;
        self.output.frames.clear();
        Ok((chunk, self.output.stacks.drain().collect()))
    }

    pub fn is_full(&self) -> bool {
        self.output.bytes.len() + self.output.notes.len() >= FULL_BYTES
    }

    /// Closes the chunk. The next begins where it ends.
    pub fn pack(&mut self) -> io::Result<Vec<u8>> {
        let next_backup = [&self.output.notes[..], &self.introductions].concat();
        self.introductions.clear();
        let backup = std::mem::replace(&mut self.backup, next_backup);
        // The backup comes first, so that this chunk's own definitions override it.
        let own_notes = std::mem::take(&mut self.output.notes);
        if !backup.is_empty() {
            self.output.note(BACKUP, |output| output.bytes.extend(backup));
        }
        self.output.notes.extend(own_notes);

        let mut chunk = Chunk {
            window: self.window,
            events: std::mem::take(&mut self.events),
            notes: std::mem::take(&mut self.output.notes),
            times: std::mem::take(&mut self.times),
            records: std::mem::take(&mut self.output.bytes),
        };
        let packed = chunk.pack(&mut self.compressor);
        chunk.records.clear();
        self.output.bytes = chunk.records;
        self.window.start = self.window.end;
        packed
    }
}

pub struct Writer<W> {
    out: W,
    packer: Packer,
    bytes: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, header: &Header) -> io::Result<Self> {
        let mut writer = Self { out, packer: Packer::new(header.start)?, bytes: 0 };
        writer.append(&[MAGIC, &VERSION.to_le_bytes()].concat())?;
        writer.packer.output.note(HEADER, |output| header.put(output));
        writer.packer.output.note(CONTENTS, |output| header.contents.put(output));
        writer.packer.output.note(TARGET, |output| header.target.put(output));
        writer.close_chunk()?;
        Ok(writer)
    }

    pub fn write(&mut self, events: &[Event]) -> io::Result<()> {
        for event in events {
            self.packer.push(event);
            if self.packer.is_full() {
                self.close_chunk()?;
            }
        }
        Ok(())
    }

    /// Puts the events so far beyond the reach of a crash of this process.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.packer.events > 0 { self.close_chunk() } else { Ok(()) }
    }

    /// Marks the recording as whole, and returns its size.
    pub fn finish(self, capture: &Capture) -> io::Result<u64> {
        let untimed_losses = self.packer.untimed_losses(capture);
        self.finish_with(capture, untimed_losses)
    }

    pub(super) fn finish_with(mut self, capture: &Capture, untimed_losses: u64) -> io::Result<u64> {
        let summary = Summary {
            end: capture.window.end,
            lost_events: capture.lost_events,
            untracked_tasks: capture.untracked_tasks,
            unread_lines: capture.unread_lines,
            notices: capture.notices.clone(),
            untimed_losses,
        };
        self.flush()?;
        self.packer.output.note(SUMMARY, |output| summary.put(output));
        self.close_chunk()?;
        Ok(self.bytes)
    }

    pub(super) fn close_chunk(&mut self) -> io::Result<()> {
        let chunk = self.packer.pack()?;
        self.append(&chunk)
    }

    pub(super) fn timed_losses(&self) -> u64 {
        self.packer.lost_events
    }

    /// Goes on after chunks that another packer has made.
    pub(super) fn resume_after(&mut self, other: &Packer) -> io::Result<()> {
        self.packer = Packer::new(other.window.end)?;
        self.packer.backup.clone_from(&other.backup);
        Ok(())
    }

    pub(super) fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.bytes += bytes.len() as u64;
        self.out.write_all(bytes)?;
        self.out.flush()
    }
}
