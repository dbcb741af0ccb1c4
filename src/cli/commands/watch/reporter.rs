//! Saves and prints incidents on a thread of its own, as the disk may be the very thing that is slow.

use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::cli::files::Archive;
use crate::cli::messages::warn;
use crate::render;
use crate::watch::report::Incident;

/// So many recordings may wait in memory for the disk.
const MAX_QUEUED: usize = 2;
const PRUNE_INTERVAL: Duration = Duration::from_secs(60);
/// How long the end of a watch waits for the last incidents.
const PATIENCE: Duration = Duration::from_secs(10);

type Render = fn(&mut dyn Write, &Incident, Option<&Path>) -> io::Result<()>;

pub struct Reporter {
    queue: SyncSender<(Incident, Vec<u8>)>,
    thread: JoinHandle<()>,
    unsaved: Arc<AtomicU64>,
}

impl Reporter {
    pub fn start(archive: Archive, as_json: bool) -> Result<Self> {
        let (queue, incidents) = mpsc::sync_channel(MAX_QUEUED);
        let unsaved = Arc::new(AtomicU64::new(0));
        let render = if as_json { render::incident::json } else { render::incident::text };
        let writer = Writer { archive, render, unsaved: Arc::clone(&unsaved) };
        let thread = thread::Builder::new().name("peeka-save".into());
        Ok(Self { queue, thread: thread.spawn(move || writer.run(&incidents))?, unsaved })
    }

    pub fn report(&self, incident: Incident, recording: Vec<u8>) {
        let verdict = incident.findings[0].summary.to_string();
        if self.queue.try_send((incident, recording)).is_err() {
            self.unsaved.fetch_add(1, Ordering::Relaxed);
            warn(format!("the disk or standard output is stuck, so this is not saved: {verdict}"));
        }
    }

    pub fn unsaved_incidents(&self) -> u64 {
        self.unsaved.load(Ordering::Relaxed)
    }

    /// This is false once standard output has been closed, as by `head`.
    pub fn has_reader(&self) -> bool {
        !self.thread.is_finished()
    }

    /// Waits until all incidents are out, unless that is stuck.
    pub fn finish(self) {
        drop(self.queue);
        let deadline = Instant::now() + PATIENCE;
        while !self.thread.is_finished() {
            if Instant::now() > deadline {
                return warn(
                    "the disk or standard output is stuck, so the last incidents may be lost",
                );
            }
            thread::sleep(Duration::from_millis(5));
        }
    }
}

struct Writer {
    archive: Archive,
    render: Render,
    unsaved: Arc<AtomicU64>,
}

impl Writer {
    fn run(&self, incidents: &Receiver<(Incident, Vec<u8>)>) {
        loop {
            self.archive.prune();
            let (incident, recording) = match incidents.recv_timeout(PRUNE_INTERVAL) {
                Ok(next) => next,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            match self.save_and_print(&incident, &recording) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return,
                Err(error) => {
                    warn(format!("cannot print {}: {error}", incident.findings[0].summary))
                }
                Ok(()) => {}
            }
        }
    }

    /// A disk that is full now may have room at the next incident, so only printing can fail.
    fn save_and_print(&self, incident: &Incident, recording: &[u8]) -> io::Result<()> {
        let saved = self.archive.save(incident.time, incident.findings[0].kind, recording);
        if let Err(error) = &saved {
            self.unsaved.fetch_add(1, Ordering::Relaxed);
            warn(format!("cannot save an incident's recording: {error:#}; the watch goes on"));
        }
        let mut line = Vec::new();
        (self.render)(&mut line, incident, saved.ok().as_deref())?;
        io::stdout().write_all(&line)
    }
}
