//! Drains the records of bpf/sample_ring.h and bpf/collections.h, and joins each sample with its
//! parts.

use std::sync::mpsc;

use anyhow::Result;
use libbpf_rs::{MapCore, MapHandle, RingBuffer, RingBufferBuilder};
use rustc_hash::FxHashMap;

use super::memory::Copied;
use crate::live::bpf::abi::{self, PeekaSkel, types};
use crate::model::Timestamp;

const HEAD_BYTES: usize = size_of::<types::record_head>();
/// Bounds a drain, which a busy kernel could otherwise keep going.
const MAX_RECORDS_AT_ONCE: usize = 1 << 15;

/// A sample as the kernel took it.
pub struct RawSample {
    pub fields: types::sample,
    pub memory: Copied,
}

pub enum Record {
    Sample(Box<RawSample>),
    Collection(types::collection),
}

impl Record {
    pub fn time(&self) -> Timestamp {
        Timestamp(match self {
            Self::Sample(sample) => sample.fields.time,
            Self::Collection(collection) => collection.time,
        })
    }
}

pub struct SampleRing {
    samples: Transport,
    collections: MapHandle,
}

/// How samples leave the kernel.
enum Transport {
    Ring { ring: RingBuffer<'static>, joined: mpsc::Receiver<Box<RawSample>> },
    Queue { queue: MapHandle, joiner: QueueJoiner },
}

impl SampleRing {
    pub fn map(skeleton: &PeekaSkel<'_>) -> Result<Self> {
        let maps = &skeleton.maps;
        let config = maps.rodata_data.expect("the object has a .rodata");
        let samples = if config.queues_samples {
            let queue = MapHandle::try_from(&maps.sample_queue)?;
            Transport::Queue { queue, joiner: QueueJoiner::default() }
        } else {
            Self::map_ring(&maps.samples)?
        };
        Ok(Self { samples, collections: MapHandle::try_from(&maps.collections)? })
    }

    fn map_ring(map: &dyn MapCore) -> Result<Transport> {
        let (sender, joined) = mpsc::channel();
        let mut joiner = RingJoiner::default();
        let mut builder = RingBufferBuilder::new();
        builder.add(map, move |record| {
            let sent = joiner.add(record).map(|sample| sender.send(sample));
            if let Some(Err(_)) = sent { -libc::EPIPE } else { 0 }
        })?;
        Ok(Transport::Ring { ring: builder.build()?, joined })
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Record> {
        let samples: Vec<_> = match &mut self.samples {
            Transport::Ring { ring, joined } => {
                ring.consume_raw_n(MAX_RECORDS_AT_ONCE);
                joined.try_iter().collect()
            }
            Transport::Queue { queue, joiner } => {
                pop_all(queue).filter_map(|record| joiner.add(record)).collect()
            }
        };
        let collections = pop_all(&self.collections).map(|record| abi::copy_from(&record));
        samples.into_iter().map(Record::Sample).chain(collections.map(Record::Collection))
    }
}

/// What is not taken stays in the queue, where the kernel counts any overflow.
fn pop_all(queue: &MapHandle) -> impl Iterator<Item = Vec<u8>> {
    std::iter::from_fn(|| queue.lookup_and_delete(&[]).ok()?).take(MAX_RECORDS_AT_ONCE)
}

/// Who wrote a record. The records of one writer's sample are not mixed with those of its next.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Writer {
    cpu: u32,
    sample_kind: u8,
}

fn head_of(record: &[u8]) -> types::record_head {
    abi::copy_from(&record[..HEAD_BYTES])
}

fn writer_of(record: &[u8]) -> Writer {
    let head = head_of(record);
    Writer { cpu: head.cpu, sample_kind: head.sample_kind }
}

fn kind_of(record: &[u8]) -> types::record_kind {
    types::record_kind(head_of(record).kind.into())
}

/// In the ring, a sample comes before its parts.
#[derive(Default)]
struct RingJoiner {
    /// Their heads count the parts that are still to come.
    unfinished: FxHashMap<Writer, Box<RawSample>>,
}

impl RingJoiner {
    /// Returns the sample that this record completes.
    fn add(&mut self, record: &[u8]) -> Option<Box<RawSample>> {
        let writer = writer_of(record);
        if kind_of(record) == types::record_kind::RECORD_SAMPLE {
            self.unfinished.insert(writer, RawSample::without_parts(record));
        } else {
            let sample = self.unfinished.get_mut(&writer)?;
            sample.add_part(record);
            sample.fields.head.count -= 1;
        }
        let is_complete = self.unfinished[&writer].fields.head.count == 0;
        if is_complete { self.unfinished.remove(&writer) } else { None }
    }
}

/// In the queue, a sample comes after its parts.
#[derive(Default)]
struct QueueJoiner {
    parts: FxHashMap<Writer, Vec<Vec<u8>>>,
}

impl QueueJoiner {
    /// Returns the sample that this record completes.
    fn add(&mut self, record: Vec<u8>) -> Option<Box<RawSample>> {
        let parts = self.parts.entry(writer_of(&record)).or_default();
        if kind_of(&record) != types::record_kind::RECORD_SAMPLE {
            parts.push(record);
            return None;
        }
        let mut sample = RawSample::without_parts(&record);
        // Any earlier parts belong to samples that found the queue full.
        let first_own = parts.len().saturating_sub(sample.fields.head.count.into());
        for part in parts.drain(..).skip(first_own) {
            sample.add_part(&part);
        }
        Some(sample)
    }
}

impl RawSample {
    fn without_parts(record: &[u8]) -> Box<Self> {
        Box::new(Self { fields: abi::copy_from(record), memory: Copied::default() })
    }

    /// A record from the queue is followed by padding.
    fn add_part(&mut self, record: &[u8]) {
        let count = usize::from(head_of(record).count);
        let body = &record[HEAD_BYTES..];
        let first_word = |bytes: &[u8]| u64::from_ne_bytes(*bytes.first_chunk().expect("a word"));
        let (mut address, contents) = (first_word(body), &body[size_of::<u64>()..]);
        match kind_of(record) {
            types::record_kind::RECORD_STACK_PIECE => self.memory.add(address, &contents[..count]),
            types::record_kind::RECORD_FRAME_CHAIN => {
                for link in contents.chunks(2 * size_of::<u64>()).take(count) {
                    self.memory.add(address, link);
                    address = first_word(link);
                }
            }
            types::record_kind::RECORD_OBJECTS => {
                let mut rest = &record[HEAD_BYTES..size_of::<types::runtime_frame>()];
                while let Some((copy, bytes)) =
                    rest.split_at_checked(size_of::<types::object_copy>())
                {
                    let copy: types::object_copy = abi::copy_from(copy);
                    self.memory.add(copy.address, &bytes[..copy.size as usize]);
                    rest = &bytes[copy.room as usize..];
                }
            }
            other => unreachable!("bpf/stack_abi.h has no part of kind {}", other.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::symbols::Memory;

    /// An element of the queue, which has the size of a sample whatever it holds.
    fn queued(cpu: u32, kind: types::record_kind, count: u16, body: &[u64]) -> Vec<u8> {
        let head = types::record_head { cpu, kind: kind.0 as u8, sample_kind: 0, count };
        let mut record = abi::bytes_of(&head).to_vec();
        record.extend(body.iter().flat_map(|word| word.to_ne_bytes()));
        record.resize(size_of::<types::sample>(), 0xff);
        record
    }

    #[test]
    fn a_queued_sample_gets_only_its_own_parts() {
        let piece = |cpu, address, word| {
            queued(cpu, types::record_kind::RECORD_STACK_PIECE, 8, &[address, word])
        };
        let mut joiner = QueueJoiner::default();
        let of_lost_sample = piece(0, 0x1000, 1);
        let of_other_cpu = piece(1, 0x3000, 3);
        for part in [of_lost_sample, piece(0, 0x2000, 2), of_other_cpu, piece(0, 0x4000, 4)] {
            assert!(joiner.add(part).is_none());
        }
        let sample = joiner.add(queued(0, types::record_kind::RECORD_SAMPLE, 2, &[])).unwrap();
        let words = [0x1000, 0x2000, 0x3000, 0x4000].map(|address| sample.memory.word(address));
        assert_eq!(words, [None, Some(2), None, Some(4)]);
    }
}
