//! Opens one side of a comparison, which may be a pipe.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::NamedTempFile;

use crate::diff::capture::{self, Analysed};
use crate::diff::profile::{Format, HEAD_BYTES, Profile};
use crate::model::Window;
use crate::trace;
use crate::why::Scope;

const MAX_COPY_BYTES: u64 = 2 << 30;

pub enum Input {
    Profile(Box<Profile>),
    Capture(CaptureFile),
}

/// A capture may have to be opened more than once, so one that comes through a pipe is copied.
pub struct CaptureFile {
    name: String,
    path: PathBuf,
    copy: Option<NamedTempFile>,
}

/// What reports and messages call a file.
pub fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.to_string_lossy().into() }
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let name = name_of(path);
        let is_stdin = path == Path::new("-");
        let in_place = CaptureFile { name: name.clone(), path: path.into(), copy: None };
        if !is_stdin && path.is_dir() {
            return Ok(Self::Capture(in_place));
        }
        let file = if is_stdin {
            io::stdin().as_fd().try_clone_to_owned().map(File::from)
        } else {
            File::open(path)
        };
        let file = file.with_context(|| format!("cannot open {name}"))?;
        let can_reopen = !is_stdin && path.is_file();
        Self::read(file, in_place, can_reopen).with_context(|| format!("cannot read {name}"))
    }

    fn read(mut file: File, in_place: CaptureFile, can_reopen: bool) -> Result<Self> {
        let mut head = Vec::new();
        file.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let format = format_of(head.clone());
        let whole = Cursor::new(head).chain(file);
        if let Some(format) = format {
            let profile = trace::read_unpacked(Box::new(whole), |input| format.read(input))?;
            return Ok(Self::Profile(Box::new(profile)));
        }
        if can_reopen {
            return Ok(Self::Capture(in_place));
        }
        let mut copy = NamedTempFile::new().context("cannot create a file in $TMPDIR")?;
        let copied = io::copy(&mut whole.take(MAX_COPY_BYTES), &mut copy)?;
        ensure!(copied < MAX_COPY_BYTES, "it is too large to copy; give the path of a file");
        Ok(Self::Capture(CaptureFile { path: copy.path().into(), copy: Some(copy), ..in_place }))
    }
}

fn format_of(head: Vec<u8>) -> Option<Format> {
    let mut unpacked = Vec::new();
    // The head of a compressed file ends in an error, after what could be unpacked.
    _ = trace::read_unpacked(Box::new(Cursor::new(head)), |input| {
        Ok(input.take(HEAD_BYTES).read_to_end(&mut unpacked)?)
    });
    Format::of(&unpacked)
}

impl CaptureFile {
    pub fn analyse(&self, scope: &Scope, time: Window) -> Result<Analysed> {
        let open = |request| trace::open(&self.path, &request, time);
        let opened = open(capture::request(scope))
            .or_else(|error| open(capture::request_for_samples(scope)).or(Err(error)));
        let mut feed = opened.map_err(|error| match self.copy {
            Some(_) => anyhow!("cannot read {}: {}", self.name, error.root_cause()),
            None => error,
        })?;
        Analysed::read(&mut *feed, scope.clone())
            .with_context(|| format!("cannot read {}", self.name))
    }
}
