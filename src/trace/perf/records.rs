//! Splits the data of a perf.data into records, unpacking those that `perf record -z` packed.

use std::io::{self, Read};

use linux_perf_data::UserRecordType;
use linux_perf_data::linux_perf_event_reader::RecordType;
use zstd::stream::raw::{Decoder, Operation};

use crate::trace::bytes::Bytes;

const HEADER_BYTES: usize = 8;
/// Several of the largest records, whose size has 16 bits.
const BUFFER_BYTES: usize = 256 << 10;

pub struct Record<'a> {
    pub kind: RecordType,
    pub misc: u16,
    pub body: Bytes<'a>,
}

/// Bytes on their way to becoming records.
struct Buffer {
    bytes: Box<[u8]>,
    start: usize,
    end: usize,
}

impl Buffer {
    fn new() -> Self {
        Self { bytes: vec![0; BUFFER_BYTES].into(), start: 0, end: 0 }
    }

    fn unread(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    /// The kind and size of the next record, if all of it is here.
    fn peek(&self) -> io::Result<Option<(RecordType, usize)>> {
        let Some(&[a, b, c, d, _, _, low, high]) = self.unread().first_chunk() else {
            return Ok(None);
        };
        let (kind, size) = (u32::from_le_bytes([a, b, c, d]), u16::from_le_bytes([low, high]));
        match usize::from(size) {
            ..HEADER_BYTES => Err(io::ErrorKind::InvalidData.into()),
            size => Ok((size <= self.unread().len()).then_some((RecordType(kind), size))),
        }
    }

    fn pop(&mut self, (kind, size): (RecordType, usize)) -> Record<'_> {
        let record = &self.bytes[self.start..][..size];
        self.start += size;
        let misc = u16::from_le_bytes([record[4], record[5]]);
        Record { kind, misc, body: Bytes(&record[HEADER_BYTES..]) }
    }

    fn refill(&mut self, fill: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> io::Result<usize> {
        self.bytes.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        let added = fill(&mut self.bytes[self.end..])?;
        self.end += added;
        Ok(added)
    }
}

pub struct Records {
    input: Box<dyn Read>,
    outer: Buffer,
    /// One zstd stream runs through all compressed records, and cuts inner records anywhere.
    decoder: Decoder<'static>,
    packed: Option<Vec<u8>>,
    inner: Buffer,
}

impl Records {
    pub fn new(input: Box<dyn Read>) -> io::Result<Self> {
        let decoder = Decoder::new()?;
        Ok(Self { input, outer: Buffer::new(), decoder, packed: None, inner: Buffer::new() })
    }

    /// Fails with `InvalidData` or `UnexpectedEof` where the data is damaged or cut.
    pub fn next(&mut self) -> io::Result<Option<Record<'_>>> {
        loop {
            if self.packed.is_some() {
                if let Some(next) = self.inner.peek()? {
                    return Ok(Some(self.inner.pop(next)));
                }
                self.unpack()?;
            } else if let Some(next) = self.outer.peek()? {
                let padded = next.0 == UserRecordType::PERF_COMPRESSED2.record_type();
                if !padded && next.0 != UserRecordType::PERF_COMPRESSED.record_type() {
                    return Ok(Some(self.outer.pop(next)));
                }
                let mut body = self.outer.pop(next).body;
                let packed = if padded { body.sized() } else { Some(body.0) };
                self.packed = Some(packed.ok_or(io::ErrorKind::InvalidData)?.to_vec());
            } else if self.outer.refill(|space| self.input.read(space))? == 0 {
                let whole = self.outer.unread().is_empty() && self.inner.unread().is_empty();
                return if whole { Ok(None) } else { Err(io::ErrorKind::UnexpectedEof.into()) };
            }
        }
    }

    /// Passes the bytes that follow a record without counting in its size, and returns the first.
    pub fn payload(&mut self, size: u64, keep: u64) -> io::Result<Vec<u8>> {
        let mut payload = self.outer.unread().chain(&mut self.input).take(size);
        let mut kept = Vec::new();
        payload.by_ref().take(keep).read_to_end(&mut kept)?;
        io::copy(&mut payload, &mut io::sink())?;
        self.outer.start += size.min(self.outer.unread().len() as u64) as usize;
        Ok(kept)
    }

    fn unpack(&mut self) -> io::Result<()> {
        let mut packed = self.packed.take().unwrap_or_default();
        let before = packed.len();
        let added = self.inner.refill(|space| {
            let status = self.decoder.run_on_buffers(&packed, space);
            let status = status.map_err(|_| io::ErrorKind::InvalidData)?;
            packed.drain(..status.bytes_read);
            Ok(status.bytes_written)
        })?;
        self.packed = (added > 0 || packed.len() < before).then_some(packed);
        Ok(())
    }
}
