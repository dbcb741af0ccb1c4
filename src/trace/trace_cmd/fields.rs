//! The little-endian fields of a trace.dat, read one after another.

use std::io::{self, BufRead, ErrorKind, Read, Seek, SeekFrom};

use anyhow::{Context, Result, anyhow, bail, ensure};

pub const DAMAGED: &str = "this trace.dat is cut short or damaged; copy it again";

/// Of one field, or of one compressed part when it is unpacked.
const MAX_FIELD_BYTES: u64 = 64 << 20;
const MAX_STRING_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    #[default]
    None,
    Zlib,
    Zstd,
}

pub struct Unpacked {
    pub bytes: Vec<u8>,
    /// What it took in the file, with its sizes.
    pub packed_bytes: u64,
}

pub struct Fields<R> {
    input: R,
}

impl<R: BufRead + Seek> Fields<R> {
    pub fn new(input: R) -> Self {
        Self { input }
    }

    pub fn seek(&mut self, position: SeekFrom) -> Result<u64> {
        self.input.seek(position).ok().context(DAMAGED)
    }

    pub fn skip(&mut self, bytes: u64) -> Result<()> {
        let bytes = bytes.try_into().ok().context(DAMAGED)?;
        self.input.seek_relative(bytes).ok().context(DAMAGED)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.input.read_exact(&mut bytes).map_err(explain)?;
        Ok(bytes)
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        ensure!(length <= MAX_FIELD_BYTES, DAMAGED);
        let mut bytes = Vec::with_capacity(length.min(1 << 16) as usize);
        self.input.by_ref().take(length).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 == length, DAMAGED);
        Ok(bytes)
    }

    /// Text that follows its 64-bit length.
    pub fn sized_text(&mut self) -> Result<String> {
        let length = self.u64()?;
        Ok(String::from_utf8_lossy(&self.bytes(length)?).into_owned())
    }

    /// Text that ends in a NUL.
    pub fn string(&mut self) -> Result<String> {
        let mut bytes = Vec::new();
        self.input.by_ref().take(MAX_STRING_BYTES).read_until(0, &mut bytes)?;
        ensure!(bytes.pop() == Some(0), DAMAGED);
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// A compressed part: its packed size, its unpacked size, and its bytes.
    pub fn compressed(&mut self, compression: Compression) -> Result<Unpacked> {
        let packed_size = u64::from(self.u32()?);
        let size = u64::from(self.u32()?);
        ensure!(size <= MAX_FIELD_BYTES, DAMAGED);
        let packed = self.bytes(packed_size)?;
        let decoder: Box<dyn Read> = match compression {
            Compression::None => bail!(DAMAGED),
            Compression::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(&packed[..])),
            Compression::Zstd => Box::new(zstd::Decoder::with_buffer(&packed[..])?),
        };
        let mut bytes = Vec::new();
        decoder.take(size).read_to_end(&mut bytes).ok().context(DAMAGED)?;
        ensure!(bytes.len() as u64 == size, DAMAGED);
        Ok(Unpacked { bytes, packed_bytes: packed_size + 8 })
    }
}

fn explain(error: io::Error) -> anyhow::Error {
    if error.kind() == ErrorKind::UnexpectedEof { anyhow!(DAMAGED) } else { error.into() }
}
