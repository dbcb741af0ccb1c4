//! Keeps the recent past of a capture in bounded memory, ready to be saved as a recording.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;

use super::reader::Reader;
use super::writer::{Packer, Writer};
use crate::model::{Capture, Event, Header, Nanos, Ready, Stack, Window};
use crate::trace::scene::Scene;

/// The past is dropped in steps of this fraction of its length.
const STEPS: u64 = 8;

pub struct Flight {
    header: Header,
    length: Nanos,
    max_bytes: usize,
    /// What the dropped events left behind, as of `header.start`.
    scene: Scene,
    /// Each defines the stacks that it uses, so any may come first in a file. It holds them too, so
    /// that they keep their ids in later chunks.
    chunks: VecDeque<(Window, Vec<u8>, Vec<Arc<Stack>>)>,
    bytes: usize,
    packer: Packer,
    /// The oldest chunk was dropped for its size, not for its age.
    cramped: bool,
}

impl Flight {
    pub fn new(header: &Header, length: Nanos, max_bytes: usize) -> Result<Self> {
        Ok(Self {
            header: header.clone(),
            length,
            max_bytes,
            scene: Scene::new(header.start, header.contents.ready(Ready::Wakeup)),
            chunks: VecDeque::new(),
            bytes: 0,
            packer: Packer::new(header.start)?,
            cramped: false,
        })
    }

    pub fn write(&mut self, events: &[Event]) -> Result<()> {
        for event in events {
            if self.packer.is_full() || self.packer.window().length().0 > self.length.0 / STEPS {
                self.close_chunk()?;
            }
            self.packer.push(event);
        }
        Ok(())
    }

    /// Writes what is kept, then `tail`, which is not kept, and the capture's end and notices.
    /// Returns the size.
    pub fn save(&mut self, out: impl Write, tail: &[Event], capture: &Capture) -> Result<u64> {
        self.close_chunk()?;
        let mut writer = Writer::new(out, &self.header)?;
        writer.write(&self.scene.describe(self.header.start))?;
        writer.flush()?;
        // The chunks that follow were packed earlier, so an empty one backs up the scene.
        writer.close_chunk()?;
        for (_, chunk, _) in &self.chunks {
            writer.append(chunk)?;
        }
        writer.resume_after(&self.packer)?;
        writer.write(tail)?;
        // Of the other losses, those that fall within the file are among its events.
        let untimed = self.packer.untimed_losses(capture).saturating_sub(writer.timed_losses());
        let mut capture = Capture { lost_events: untimed, ..capture.clone() };
        if untimed > 0 {
            let notice = format!("Of the lost events, {untimed} may lie outside this file.");
            capture.notices.push(notice);
        }
        if self.cramped {
            let mebibytes = self.max_bytes >> 20;
            let notice = format!("The last {} did not fit in {mebibytes} MiB.", self.length);
            capture.notices.push(notice);
        }
        Ok(writer.finish_with(&capture, untimed)?)
    }

    fn close_chunk(&mut self) -> Result<()> {
        let window = self.packer.window();
        let (mut chunk, stacks) = self.packer.pack_independent()?;
        chunk.shrink_to_fit();
        self.bytes += chunk.len();
        self.chunks.push_back((window, chunk, stacks));

        while let Some((oldest, chunk, _)) = self.chunks.front() {
            let expired = window.end - oldest.end > self.length;
            if !expired && self.bytes <= self.max_bytes {
                break;
            }
            let (mut reader, mut events) = (Reader::of_chunks(&chunk[..])?, Vec::new());
            while reader.read_events(&mut events)? {
                events.drain(..).for_each(|event| self.scene.apply(&event));
            }
            self.scene.forget_unused_names(oldest.end);
            (self.header.start, self.cramped) = (oldest.end, !expired);
            self.bytes -= chunk.len();
            self.chunks.pop_front();
        }
        Ok(())
    }
}
