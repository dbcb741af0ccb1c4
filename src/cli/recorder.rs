//! The file that a capture is saved in.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::files::{self, Directory};
use crate::model::text::counted;
use crate::model::{Capture, Event, EventKind, Header, Request};
use crate::trace::recording::Writer;

/// A recording names what ran on the machine, and may hold its stacks.
pub const MODE: u32 = 0o600;

/// With the time that events take to arrive, a crash costs less than a second.
const FLUSH_INTERVAL: Duration = Duration::from_millis(500);

/// Adds to a request what any later report needs of a recording.
pub fn with_all_events(request: Request) -> Request {
    Request { events: request.events.with_scheduling(), cgroups: true, ..request }
}

/// A place that has proved writable. Nothing there changes before [`Self::claim`].
pub struct Destination {
    file: File,
    path: PathBuf,
    /// Where the file is until then. A pipe or a device is written in place.
    draft: Option<Draft>,
}

/// A file under a passing name, which is removed unless it has got its real one.
struct Draft {
    directory: Directory,
    name: PathBuf,
    real_name: PathBuf,
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = self.directory.remove(&self.name);
    }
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
            if !file.metadata().map(|found| found.is_file() && found.nlink() > 0)? {
                return Ok(Self { file, path, draft: None });
            }
            path = files::path_of(&file)?;
        }
        let (directory, real_name) = Directory::holding(&path)?;
        let name = real_name.with_added_extension(format!("{}.new", std::process::id()));
        let file = directory.create_new(&name, MODE)?;
        let draft = Some(Draft { directory, name, real_name: real_name.into() });
        Ok(Self { file, path, draft })
    }

    /// Puts the file in its place. One that was there is kept as `.old`.
    pub fn claim(self) -> Result<(File, PathBuf)> {
        let Self { file, path, draft } = self;
        if let Some(Draft { directory, name, real_name }) = &draft {
            if directory.has_data(real_name) {
                let old = real_name.with_added_extension("old");
                let kept = directory.rename(real_name, &old);
                kept.with_context(|| format!("cannot keep {path:?} as {old:?}"))?;
            }
            directory.rename(name, real_name).with_context(|| unwritable(&path))?;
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
        let destination = Destination::prepare(&at("link")).unwrap();
        fs::rename(at("checked"), at("moved")).unwrap();
        symlink("other", at("checked")).unwrap();

        destination.claim().unwrap();
        let contents = ["other/data", "moved/data.old", "moved/data"]
            .map(|name| fs::read_to_string(at(name)).unwrap());
        assert_eq!(contents, ["other", "checked", ""]);
    }
}
