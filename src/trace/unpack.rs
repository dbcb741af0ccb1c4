//! Unpacks a file that gzip, zstd or xz has compressed, as it is read.

use std::cell::Cell;
use std::io::{self, BufReader, ErrorKind, Read};
use std::rc::Rc;

use super::input::Input;

/// `xz -9` needs a quarter of this. zstd has a limit of its own, of 128 MiB.
const MAX_XZ_MEMORY_KIB: u32 = 256 << 10;

/// The expansion is judged over each stretch of this many unpacked bytes.
const STRETCH_BYTES: u64 = 64 << 20;
/// Only bytes that are nearly all the same shrink further than this.
const MAX_EXPANSION: u64 = 900;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
    Xz,
}

impl Compression {
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // pzstd begins with a frame that is to be skipped.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Some(Self::Xz),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Xz => "xz",
        }
    }
}

/// Watches the unpacking, which goes on inside some other reader.
#[derive(Default)]
pub struct Unpacking {
    packed_bytes: Cell<u64>,
    is_cut_short: Cell<bool>,
    expands_freely: Cell<bool>,
}

impl Unpacking {
    /// The compressed data has ended before its end.
    pub fn is_cut_short(&self) -> bool {
        self.is_cut_short.get()
    }

    /// Lifts the limit on expansion, for a reader that has limits of its own. Text with call chains
    /// is ordinary, and yet may shrink to a thousandth.
    pub fn allow_any_expansion(&self) {
        self.expands_freely.set(true);
    }
}

pub fn unpack(input: Input, compression: Compression) -> io::Result<(Input, Rc<Unpacking>)> {
    let unpacking = Rc::new(Unpacking::default());
    let stated_size = match compression {
        Compression::Zstd => zstd::zstd_safe::get_frame_content_size(&input.head).ok().flatten(),
        Compression::Gzip | Compression::Xz => None,
    };
    let packed = Counted { input: input.into_stream(), unpacking: Rc::clone(&unpacking) };
    let packed = BufReader::new(packed);
    let decoder: Box<dyn Read> = match compression {
        Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
        Compression::Xz => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(packed, true, MAX_XZ_MEMORY_KIB))
        }
    };
    let mut unpacked = Input::of_stream(Box::new(Unpacked {
        decoder,
        compression,
        unpacking: Rc::clone(&unpacking),
        limit: ExpansionLimit::default(),
    }))?;
    unpacked.size = stated_size;
    Ok((unpacked, unpacking))
}

/// Stops a small file from unpacking for hours, or from filling the disk.
#[derive(Default)]
pub struct ExpansionLimit {
    packed_in_stretch: u64,
    unpacked_in_stretch: u64,
}

impl ExpansionLimit {
    /// Takes note that some more bytes were read, and what they gave.
    pub fn add(&mut self, packed_bytes: u64, unpacked_bytes: u64) -> io::Result<()> {
        self.packed_in_stretch += packed_bytes;
        self.unpacked_in_stretch += unpacked_bytes;
        if self.unpacked_in_stretch < STRETCH_BYTES {
            return Ok(());
        }
        if self.unpacked_in_stretch / MAX_EXPANSION > self.packed_in_stretch {
            return Err(io::Error::other(format!(
                "it unpacks to over {MAX_EXPANSION} times its size; if it is a real capture, \
                 give it without compression"
            )));
        }
        *self = Self::default();
        Ok(())
    }
}

struct Counted {
    input: Box<dyn Read>,
    unpacking: Rc<Unpacking>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.unpacking.packed_bytes.update(|bytes| bytes + count as u64);
        Ok(count)
    }
}

struct Unpacked {
    decoder: Box<dyn Read>,
    compression: Compression,
    unpacking: Rc<Unpacking>,
    limit: ExpansionLimit,
}

impl Read for Unpacked {
    /// A file that is cut short ends there, as a plain one does. Any other damage is an error,
    /// because the bytes before it may be wrong too.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unpacking.is_cut_short() {
            return Ok(0);
        }
        let count = match self.decoder.read(buffer) {
            Ok(count) => count,
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                self.unpacking.is_cut_short.set(true);
                0
            }
            Err(error) if error.raw_os_error().is_some() => return Err(error),
            Err(error) => {
                let name = self.compression.name();
                return Err(io::Error::other(format!(
                    "cannot unpack it ({error}); check it with `{name} -t`, or unpack it first"
                )));
            }
        };
        let packed_bytes = self.unpacking.packed_bytes.take();
        if !self.unpacking.expands_freely.get() {
            self.limit.add(packed_bytes, count as u64)?;
        }
        Ok(count)
    }
}
