//! The bytes of a file or a pipe, with the first of them at hand to tell its format by.

use std::io::{self, Cursor, Read, Seek, SeekFrom};

use anyhow::{Context, Result, ensure};

/// Enough to tell every format from the others.
const HEAD_BYTES: u64 = 512;
const MAX_COPY_BYTES: u64 = 16 << 30;

pub trait ReadSeek: Read + Seek {}

impl<T: Read + Seek> ReadSeek for T {}

pub struct Input {
    pub head: Vec<u8>,
    /// Of all its bytes, if that is known before they are read.
    pub size: Option<u64>,
    rest: Rest,
}

/// What follows the head.
enum Rest {
    File(Box<dyn ReadSeek>),
    Stream(Box<dyn Read>),
}

impl Input {
    /// Seeking may fail, as it does on a pipe.
    pub fn of_file(mut file: impl Read + Seek + 'static) -> io::Result<Self> {
        // Standard input may be a file of which another program has read the start.
        if file.stream_position().ok() != Some(0) {
            return Self::of_stream(Box::new(file));
        }
        // The files of tracefs have no end to seek to.
        let size = file.seek(SeekFrom::End(0)).ok();
        if size.is_some() {
            file.rewind()?;
        }
        let head = read_head(&mut file)?;
        Ok(Self { head, size, rest: Rest::File(Box::new(file)) })
    }

    pub fn of_stream(mut stream: Box<dyn Read>) -> io::Result<Self> {
        let head = read_head(&mut stream)?;
        Ok(Self { head, size: None, rest: Rest::Stream(stream) })
    }

    /// All its bytes, from the first.
    pub fn into_stream(self) -> Box<dyn Read> {
        let head = Cursor::new(self.head);
        match self.rest {
            Rest::File(file) => Box::new(head.chain(file)),
            Rest::Stream(stream) => Box::new(head.chain(stream)),
        }
    }

    /// For a format that is not read from start to end. A stream is copied to a temporary file.
    pub fn into_file(self) -> Result<Box<dyn ReadSeek>> {
        let mut file = match self.rest {
            Rest::File(file) => file,
            Rest::Stream(_) => copy_to_temporary_file(self.into_stream())?,
        };
        file.rewind()?;
        Ok(file)
    }
}

fn read_head(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    input.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

fn copy_to_temporary_file(stream: impl Read) -> Result<Box<dyn ReadSeek>> {
    const REMEDY: &str = "give the path of the plain file";
    let mut copy = tempfile::tempfile().context("cannot create a file in $TMPDIR")?;
    let copied = io::copy(&mut stream.take(MAX_COPY_BYTES), &mut copy);
    let copied = match copied {
        Err(error) if error.kind() == io::ErrorKind::Other => return Err(error.into()),
        copied => copied.with_context(|| format!("cannot copy it to $TMPDIR; {REMEDY}"))?,
    };
    ensure!(copied < MAX_COPY_BYTES, "it would take over 16 GiB of $TMPDIR; {REMEDY}");
    Ok(Box::new(copy))
}
