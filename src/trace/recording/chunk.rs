//! Chunks: the compressed, checksummed units of which a recording is a sequence.

use std::io::{self, BufRead, Read};

use crate::model::{Timestamp, Window};

const SYNC: [u8; 4] = *b"\xfaCHK";
/// The mark, a window, an event count, two sizes per column, and two checksums.
const HEAD_BYTES: usize = 4 + 16 + 4 + 8 * COLUMNS + 8;
const COLUMNS: usize = 3;
const MAX_COLUMN_BYTES: usize = 16 << 20;
/// The fastest level that still codes the times by their frequencies.
const LEVEL: i32 = 1;

/// Times are kept apart from the other fields, which then repeat and all but vanish.
#[derive(Default)]
pub struct Chunk {
    pub window: Window,
    pub events: u32,
    pub notes: Vec<u8>,
    pub times: Vec<u8>,
    pub records: Vec<u8>,
}

/// What a reader found next.
#[derive(PartialEq, Eq)]
pub enum Found {
    Chunk,
    /// Only the window and the event count are right.
    DamagedChunk,
    End,
}

impl Chunk {
    pub fn pack(&self, compressor: &mut Compressor) -> io::Result<Vec<u8>> {
        let mut head = SYNC.to_vec();
        head.extend([self.window.start.0, self.window.end.0].map(u64::to_le_bytes).as_flattened());
        head.extend(self.events.to_le_bytes());
        let mut body = Vec::new();
        for column in [&self.notes, &self.times, &self.records] {
            if column.len() > MAX_COLUMN_BYTES {
                return Err(io::Error::other("a record is larger than the format allows"));
            }
            let packed = compressor.0.compress(column)?;
            head.extend([column.len(), packed.len()].map(|n| (n as u32).to_le_bytes()).concat());
            body.extend(packed);
        }
        head.extend(crc32fast::hash(&body).to_le_bytes());
        head.extend(crc32fast::hash(&head).to_le_bytes());
        head.extend(body);
        Ok(head)
    }
}

pub struct Compressor(zstd::bulk::Compressor<'static>);

impl Compressor {
    pub fn new() -> io::Result<Self> {
        zstd::bulk::Compressor::new(LEVEL).map(Self)
    }
}

pub struct Chunks<R> {
    input: R,
    decompressor: zstd::bulk::Decompressor<'static>,
    body: Vec<u8>,
    /// Bytes that belonged to no chunk.
    pub skipped: u64,
}

impl<R: BufRead> Chunks<R> {
    pub fn new(input: R) -> io::Result<Self> {
        let decompressor = zstd::bulk::Decompressor::new()?;
        Ok(Self { input, decompressor, body: Vec::new(), skipped: 0 })
    }

    pub fn next(&mut self, chunk: &mut Chunk) -> io::Result<Found> {
        self.unpack_next(chunk, COLUMNS)
    }

    /// Leaves the chunk's times and records as they were.
    pub fn next_notes(&mut self, chunk: &mut Chunk) -> io::Result<Found> {
        self.unpack_next(chunk, 1)
    }

    fn unpack_next(&mut self, chunk: &mut Chunk, wanted_columns: usize) -> io::Result<Found> {
        let Some(head) = self.find_head()? else { return Ok(Found::End) };
        let time =
            |at| Timestamp(u64::from(word(&head, at)) | u64::from(word(&head, at + 1)) << 32);
        (chunk.window, chunk.events) = (Window::new(time(1), time(3)), word(&head, 5));
        let sizes = [6, 8, 10].map(|at| (word(&head, at) as usize, word(&head, at + 1) as usize));
        let most_packed = zstd::zstd_safe::compress_bound(MAX_COLUMN_BYTES);
        if sizes.iter().any(|&(size, packed)| size > MAX_COLUMN_BYTES || packed > most_packed) {
            return Ok(Found::DamagedChunk);
        }

        let length: usize = sizes.iter().map(|(_, packed)| packed).sum();
        self.body.clear();
        if self.input.by_ref().take(length as u64).read_to_end(&mut self.body)? < length {
            return Ok(Found::End);
        }
        if crc32fast::hash(&self.body) != word(&head, 12) {
            return Ok(Found::DamagedChunk);
        }
        let mut body = &self.body[..];
        let columns = [&mut chunk.notes, &mut chunk.times, &mut chunk.records];
        for (column, (size, packed)) in columns.into_iter().zip(sizes).take(wanted_columns) {
            let packed = body.split_off(..packed).unwrap_or_default();
            column.clear();
            column.reserve_exact(size);
            if self.decompressor.decompress_to_buffer(packed, column).ok() != Some(size) {
                return Ok(Found::DamagedChunk);
            }
        }
        Ok(Found::Chunk)
    }

    /// Slides over whatever is not the sound head of a chunk.
    fn find_head(&mut self) -> io::Result<Option<[u8; HEAD_BYTES]>> {
        let mut head = [0; HEAD_BYTES];
        let mut kept = 0;
        loop {
            match self.input.read_exact(&mut head[kept..]) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
                result => result?,
            }
            if head.starts_with(&SYNC)
                && crc32fast::hash(&head[..HEAD_BYTES - 4]) == word(&head, 13)
            {
                return Ok(Some(head));
            }
            let skip = memchr::memchr(SYNC[0], &head[1..]).map_or(HEAD_BYTES, |at| at + 1);
            head.copy_within(skip.., 0);
            kept = HEAD_BYTES - skip;
            self.skipped += skip as u64;
        }
    }
}

fn word(head: &[u8; HEAD_BYTES], index: usize) -> u32 {
    u32::from_le_bytes(head.as_chunks().0[index])
}
