//! Drains the sample ring of bpf/snapshot.h, and joins each sample with its parts.

use std::sync::mpsc;

use anyhow::Result;
use libbpf_rs::{MapCore, RingBuffer, RingBufferBuilder};
use rustc_hash::FxHashMap;

use super::memory::Copied;
use crate::live::abi::{self, types};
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
    ring: RingBuffer<'static>,
    joined: mpsc::Receiver<Record>,
}

impl SampleRing {
    pub fn map(map: &dyn MapCore) -> Result<Self> {
        let (sender, joined) = mpsc::channel();
        let mut joiner = Joiner::default();
        let mut builder = RingBufferBuilder::new();
        builder.add(map, move |record| {
            let sent = joiner.add(record).map(|sample| sender.send(sample));
            if let Some(Err(_)) = sent { -libc::EPIPE } else { 0 }
        })?;
        Ok(Self { ring: builder.build()?, joined })
    }

    pub fn drain(&self) -> impl Iterator<Item = Record> {
        self.ring.consume_raw_n(MAX_RECORDS_AT_ONCE);
        self.joined.try_iter()
    }
}

#[derive(Default)]
struct Joiner {
    /// By CPU and kind of sample. Their heads count the parts that are still to come.
    unfinished: FxHashMap<(u32, u8), Box<RawSample>>,
}

impl Joiner {
    /// Returns the sample that this record completes.
    fn add(&mut self, record: &[u8]) -> Option<Record> {
        let (head, body) = record.split_at(HEAD_BYTES);
        let head: types::record_head = abi::copy_from(head);
        let (key, kind) = ((head.cpu, head.sample_kind), types::record_kind(head.kind.into()));
        if kind == types::record_kind::RECORD_COLLECTION {
            return Some(Record::Collection(abi::copy_from(record)));
        }
        if kind == types::record_kind::RECORD_SAMPLE {
            let sample = RawSample { fields: abi::copy_from(record), memory: Copied::default() };
            self.unfinished.insert(key, Box::new(sample));
        } else {
            let sample = self.unfinished.get_mut(&key)?;
            sample.add_part(kind, head.count.into(), body);
            sample.fields.head.count -= 1;
        }
        let is_complete = self.unfinished[&key].fields.head.count == 0;
        is_complete.then(|| self.unfinished.remove(&key))?.map(Record::Sample)
    }
}

impl RawSample {
    fn add_part(&mut self, kind: types::record_kind, count: usize, body: &[u8]) {
        let first_word = |bytes: &[u8]| u64::from_ne_bytes(*bytes.first_chunk().expect("a word"));
        let (mut address, contents) = (first_word(body), &body[size_of::<u64>()..]);
        match kind {
            types::record_kind::RECORD_STACK_PIECE => self.memory.add(address, &contents[..count]),
            types::record_kind::RECORD_FRAME_CHAIN => {
                for link in contents.chunks(2 * size_of::<u64>()).take(count) {
                    self.memory.add(address, link);
                    address = first_word(link);
                }
            }
            types::record_kind::RECORD_OBJECTS => {
                let mut rest = body;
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
