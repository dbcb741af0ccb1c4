//! An event's `perf_event_attr`, which decides the layout of its records.

use linux_perf_data::linux_perf_event_reader::{ReadFormat, SampleFormat as Has};

use super::bytes::Bytes;
use super::tracepoints::Format;

const TYPE_TRACEPOINT: u32 = 2;
const FLAG_FREQUENCY: u64 = 1 << 10;
const FLAG_SAMPLE_ID_ALL: u64 = 1 << 18;
const READ_FORMAT_LOST: u64 = 1 << 4;

#[derive(Clone, Debug)]
pub struct Attr {
    pub tracepoint_id: Option<u64>,
    /// Set if it is a tracepoint that matters.
    pub format: Option<Format>,
    pub size: u32,
    /// Every occurrence has a sample.
    pub is_complete: bool,
    sample: Has,
    read_format: u64,
    /// Records other than samples end with a sample's ids.
    sample_id_all: bool,
}

#[derive(Default)]
pub struct Sample<'a> {
    /// In perf's PID namespace, unlike the ids in `raw`.
    pub pid_and_tid: Option<(i32, i32)>,
    pub time: Option<u64>,
    pub cpu: Option<u32>,
    pub raw: &'a [u8],
}

impl Attr {
    pub fn parse(mut bytes: Bytes) -> Option<Self> {
        let (kind, size, config) = (bytes.u32()?, bytes.u32()?, bytes.u64()?);
        let (period, sample, read_format) = (bytes.u64()?, bytes.u64()?, bytes.u64()?);
        let (sample, flags) = (Has::from_bits_truncate(sample), bytes.u64()?);
        // The kernel ignores the period of a tracepoint whose samples are to state their own.
        let skips_none = period == 1 || (period > 1 && sample.contains(Has::PERIOD));
        Some(Self {
            tracepoint_id: (kind == TYPE_TRACEPOINT).then_some(config),
            format: None,
            size,
            is_complete: skips_none && flags & FLAG_FREQUENCY == 0,
            sample,
            read_format,
            sample_id_all: flags & FLAG_SAMPLE_ID_ALL != 0,
        })
    }

    pub fn has_whole_tracepoints(&self) -> bool {
        self.sample.contains(Has::TIME | Has::CPU | Has::RAW)
    }

    /// The id of a record's event, which perf keeps in the same place for all events of a file.
    pub fn event_id(&self, mut body: Bytes, is_sample: bool) -> Option<u64> {
        let identified = self.sample.contains(Has::IDENTIFIER);
        if !identified && !self.sample.contains(Has::ID) {
            return None;
        }
        match (is_sample, identified) {
            (true, true) => {}
            (true, false) => {
                body.skip_words(self.words(Has::IP | Has::TID | Has::TIME | Has::ADDR))?
            }
            (false, true) => body = last_words(body, 1)?,
            (false, false) => body = last_words(body, 1 + self.words(Has::STREAM_ID | Has::CPU))?,
        }
        body.u64()
    }

    /// Reads a PERF_RECORD_SAMPLE as far as its tracepoint data.
    pub fn sample<'a>(&self, mut body: Bytes<'a>) -> Option<Sample<'a>> {
        body.skip_words(self.words(Has::IDENTIFIER | Has::IP))?;
        let mut sample = self.ids(&mut body, Has::ADDR)?;
        body.skip_words(self.words(Has::PERIOD))?;
        if self.sample.contains(Has::READ) {
            let count = |bits: u64| u64::from((self.read_format & bits).count_ones());
            let values = if count(ReadFormat::GROUP.bits()) == 1 { body.u64()? } else { 1 };
            let times = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
            let words_per_value = 1 + count(ReadFormat::ID.bits() | READ_FORMAT_LOST);
            body.skip_words(count(times.bits()))?;
            body.skip_words(values.checked_mul(words_per_value)?)?;
        }
        if self.sample.contains(Has::CALLCHAIN) {
            let depth = body.u64()?;
            body.skip_words(depth)?;
        }
        let length = body.u32()?;
        sample.raw = body.take(length.into())?;
        Some(sample)
    }

    /// Reads the ids at the end of any other record.
    pub fn trailer(&self, body: Bytes) -> Option<Sample<'static>> {
        let fields = Has::TID | Has::TIME | Has::ID | Has::STREAM_ID | Has::CPU | Has::IDENTIFIER;
        let mut trailer = last_words(body, self.words(fields)).filter(|_| self.sample_id_all)?;
        self.ids(&mut trailer, Has::empty())
    }

    fn ids(&self, body: &mut Bytes, after_time: Has) -> Option<Sample<'static>> {
        let mut sample = Sample::default();
        if self.sample.contains(Has::TID) {
            sample.pid_and_tid = Some((body.i32()?, body.i32()?));
        }
        if self.sample.contains(Has::TIME) {
            sample.time = Some(body.u64()?);
        }
        body.skip_words(self.words(after_time | Has::ID | Has::STREAM_ID))?;
        if self.sample.contains(Has::CPU) {
            sample.cpu = Some(body.u64()? as u32);
        }
        Some(sample)
    }

    fn words(&self, fields: Has) -> u64 {
        (self.sample & fields).bits().count_ones().into()
    }
}

fn last_words(body: Bytes, words: u64) -> Option<Bytes> {
    Some(Bytes(&body.0[body.0.len().checked_sub(words as usize * 8)?..]))
}
