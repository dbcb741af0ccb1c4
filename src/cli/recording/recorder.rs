//! The file that a capture is saved in.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::cli::files::{self, Draft, Entry, FileId, Place};
use crate::cli::messages::{usage, warn};
use crate::model::text::counted;
use crate::model::{Capture, Event, EventKind, Header, Request};
use crate::trace::recording::Writer;

/// With the time that events take to arrive, a crash costs less than a second.
const FLUSH_INTERVAL: Duration = Duration::from_millis(500);

/// Adds to a request what any later report needs of a recording.
pub fn with_all_events(request: Request) -> Request {
    Request { events: request.events.with_scheduling(), cgroups: true, ..request }
}

/// A place that has proved writable. Nothing there changes before [`Self::publish`].
pub struct Destination {
    file: File,
    path: PathBuf,
    /// `None` for a pipe or a device, which is written in place.
    draft: Option<Draft>,
    input: Option<FileId>,
}

impl Destination {
    /// `-` is standard output.
    pub fn prepare(path: &Path, input: Option<&Path>) -> Result<Self> {
        files::refuse_other_formats(path, "a recording", &["data", "peeka"])?;
        let input = input.and_then(FileId::of_input);
        let stream = match Place::of(path).with_context(|| unwritable(path))? {
            Place::StandardOutput => take_standard_output()?,
            Place::Stream(stream) => stream,
            Place::Entry(entry) => {
                let draft =
                    Draft::create(&entry, files::PRIVATE).with_context(|| unwritable(path))?;
                let file = draft.file().try_clone()?;
                return Ok(Self { file, path: entry.path().into(), draft: Some(draft), input });
            }
        };
        files::check_stream(&stream, path, input)?;
        Ok(Self { file: stream, path: path.into(), draft: None, input })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// The name that it will get, if it is a regular file.
    pub fn entry(&self) -> Option<&Entry> {
        self.draft.as_ref().map(Draft::destination)
    }

    /// Gives the file its name, and returns that. One that was there is moved aside.
    pub fn publish(self) -> Result<PathBuf> {
        if let Some(mut draft) = self.draft {
            files::keep_as_old(draft.destination(), self.input)?;
            draft.publish().with_context(|| unwritable(&self.path))?;
        }
        Ok(self.path)
    }

    /// Gives the file the first unused of FILE.1, FILE.2 and so on, and returns that.
    pub fn publish_numbered(self) -> Result<PathBuf> {
        let Some(mut draft) = self.draft else { return Ok(self.path) };
        let numbered = draft.publish_numbered().with_context(|| unwritable(&self.path))?;
        Ok(numbered.path().into())
    }
}

fn take_standard_output() -> Result<File> {
    if io::stdout().is_terminal() {
        return Err(usage("a recording is binary; redirect it, or give -o a file"));
    }
    let file = io::stdout().as_fd().try_clone_to_owned()?.into();
    // What a COMMAND prints must stay out of the recording.
    nix::unistd::dup2_stdout(io::stderr())?;
    Ok(file)
}

fn unwritable(path: &Path) -> String {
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
        // On a disk that is full already, this fails before any file has moved.
        let writer = Writer::new(destination.file.try_clone()?, header)
            .with_context(|| format!("cannot write to {:?}", destination.path))?;
        let path = destination.publish()?;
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
        warn(format!("saved {switches} in {:?} ({})", self.path, size(bytes)));
        Ok(())
    }
}

fn cut_short(path: &Path) -> String {
    format!("stopped recording; {path:?} still reads up to here, but cannot be written further")
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_recording_lands_where_it_was_checked() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        for directory in ["checked", "other"] {
            fs::create_dir(at(directory)).unwrap();
            fs::write(at(directory).join("data"), directory).unwrap();
        }
        symlink("checked/data", at("link")).unwrap();
        let destination = Destination::prepare(&at("link"), None).unwrap();
        fs::rename(at("checked"), at("moved")).unwrap();
        symlink("other", at("checked")).unwrap();

        destination.publish().unwrap();
        let contents = ["other/data", "moved/data.old", "moved/data"]
            .map(|name| fs::read_to_string(at(name)).unwrap());
        assert_eq!(contents, ["other", "checked", ""]);
    }
}
