//! The file that a capture is saved in.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tempfile::TempPath;

use super::files;
use crate::model::{Capture, Contents, Event, EventKind, Header, Request};
use crate::render::text::counted;
use crate::trace::recording::Writer;

/// A recording names what ran on the machine, and may hold its stacks.
pub const MODE: u32 = 0o600;

/// With the time that events take to arrive, a crash costs less than a second.
const FLUSH_INTERVAL: Duration = Duration::from_millis(500);

/// Adds to a request what any later report needs of a recording.
pub fn with_all_events(request: Request) -> Request {
    let (switches, wakeups, wakings, migrations) = (true, true, true, true);
    let events = Contents { switches, wakeups, wakings, migrations, ..request.events };
    Request { events, cgroups: true, ..request }
}

/// A place that has proved writable. Nothing there changes before [`Self::claim`].
pub struct Destination {
    file: File,
    path: PathBuf,
    /// Where the file is until then. A pipe or a device is written in place.
    draft: Option<TempPath>,
}

impl Destination {
    /// `-` is standard output.
    pub fn prepare(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Self::standard_output();
        }
        Self::file(path).with_context(|| unwritable(path))
    }

    fn standard_output() -> Result<Self> {
        if io::stdout().is_terminal() {
            return Err(super::usage("a recording is binary; redirect it, or give -o a file"));
        }
        let file = io::stdout().as_fd().try_clone_to_owned()?.into();
        // What a COMMAND prints must stay out of the recording.
        nix::unistd::dup2_stdout(io::stderr())?;
        Ok(Self { file, path: "-".into(), draft: None })
    }

    fn file(path: &Path) -> io::Result<Self> {
        let mut path = path.to_owned();
        if path.symlink_metadata().is_ok_and(|entry| !entry.is_file()) {
            let file = files::open_existing(&path)?;
            if !file.metadata()?.is_file() {
                return Ok(Self { file, path, draft: None });
            }
            path = path.canonicalize()?;
        }
        let draft = path.with_added_extension(format!("{}.new", std::process::id()));
        let file = files::create_new(&draft, MODE)?;
        Ok(Self { file, path, draft: Some(TempPath::try_from_path(draft)?) })
    }

    /// Puts the file in its place. One that was there is kept as `.old`.
    pub fn claim(self) -> Result<(File, PathBuf)> {
        let Self { file, path, draft } = self;
        if let Some(draft) = draft {
            let old = path.with_added_extension("old");
            if path.metadata().is_ok_and(|existing| existing.len() > 0) {
                fs::rename(&path, &old)
                    .with_context(|| format!("cannot keep {path:?} as {old:?}"))?;
            }
            draft.persist(&path).with_context(|| unwritable(&path))?;
        }
        Ok((file, path))
    }
}

pub fn unwritable(path: &Path) -> String {
    format!("give the recording a path that you can write, as {path:?} is not")
}

pub struct Recorder {
    writer: Writer<File>,
    path: PathBuf,
    flushed: Instant,
    switches: u64,
}

impl Recorder {
    pub fn begin(destination: Destination, header: &Header) -> Result<Self> {
        let (file, path) = destination.claim()?;
        let writer = Writer::new(file, header).with_context(|| unwritable(&path))?;
        Ok(Self { writer, path, flushed: Instant::now(), switches: 0 })
    }

    pub fn write(&mut self, events: &[Event]) -> Result<()> {
        let switches = events.iter().filter(|event| matches!(event.kind, EventKind::Switch(_)));
        self.switches += switches.count() as u64;
        self.writer.write(events).with_context(|| cut_short(&self.path))?;
        if self.flushed.elapsed() >= FLUSH_INTERVAL {
            self.flushed = Instant::now();
            self.writer.flush().with_context(|| cut_short(&self.path))?;
        }
        Ok(())
    }

    pub fn finish(self, capture: &Capture) -> Result<()> {
        let bytes = self.writer.finish(capture).with_context(|| cut_short(&self.path))?;
        let switches = counted(self.switches, "switch event");
        super::warn(format!("saved {switches} in {:?} ({})", self.path, size(bytes)));
        Ok(())
    }
}

pub fn cut_short(path: &Path) -> String {
    format!("stopped recording; {path:?} still reads up to here, but cannot be written further")
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}
