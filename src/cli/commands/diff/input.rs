//! Opens one side of a comparison, which may be a pipe.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, Result, bail};
use flate2::read::MultiGzDecoder;

use crate::diff::profile::{Format, HEAD_BYTES, Profile};

pub struct Input {
    /// This is what reports and messages call it.
    pub name: String,
    /// This is `None` for a capture.
    pub format: Option<Format>,
    /// These bytes have been read from the file already.
    head: Vec<u8>,
    file: File,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let (name, file) = if path == Path::new("-") {
            ("standard input".into(), io::stdin().as_fd().try_clone_to_owned().map(File::from))
        } else {
            (path.to_string_lossy().into_owned(), File::open(path))
        };
        let mut file = file.with_context(|| format!("cannot open {name}"))?;
        let mut head = Vec::new();
        let read = file.by_ref().take(HEAD_BYTES).read_to_end(&mut head);
        read.with_context(|| format!("cannot read {name}"))?;

        let mut unpacked_head = Vec::new();
        // The head of a compressed file ends in an error, after what could be unpacked.
        _ = unpacked(&head, &head[..]).take(HEAD_BYTES).read_to_end(&mut unpacked_head);
        Ok(Self { name, format: Format::of(&unpacked_head), head, file })
    }

    pub fn read_profile(self) -> Result<Profile> {
        let Some(format) = self.format else {
            bail!("{} is neither a folded nor a pprof profile", self.name);
        };
        let whole = Cursor::new(&self.head).chain(self.file);
        format
            .read(unpacked(&self.head, whole))
            .with_context(|| format!("cannot read {}", self.name))
    }
}

fn unpacked<'a>(head: &[u8], whole: impl Read + 'a) -> Box<dyn Read + 'a> {
    if head.starts_with(b"\x1f\x8b") {
        Box::new(MultiGzDecoder::new(whole))
    } else {
        Box::new(whole)
    }
}
