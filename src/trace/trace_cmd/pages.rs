//! One page of ftrace's ring buffer.
//!
//! A page begins with a time and the length of its records. Each record begins with 32 bits: five
//! for its type or length, and the rest for the time since the record before.

use crate::trace::bytes::Bytes;

const TYPE_BITS: u32 = 5;
const DELTA_BITS: u32 = 27;

/// The length is in the next word. Types 1 to 28 are themselves lengths, in words.
const TYPE_LONG_EVENT: u32 = 0;
const TYPE_PADDING: u32 = 29;
const TYPE_LONG_DELTA: u32 = 30;
const TYPE_ABSOLUTE_TIME: u32 = 31;

/// An absolute time has only these bits.
const ABSOLUTE_TIME_MASK: u64 = (1 << 59) - 1;

// The parts of the word that holds a page's length.
const LENGTH_MASK: u64 = (1 << 27) - 1;
const EVENTS_WERE_LOST: u64 = 1 << 31;
/// The number of lost events follows the records.
const LOSS_IS_COUNTED: u64 = 1 << 30;

pub struct Page<'a> {
    /// Of the latest record, on the buffer's own clock.
    pub time: u64,
    /// A loss without a number counts as one.
    pub lost_before: u64,
    records: Bytes<'a>,
}

impl<'a> Page<'a> {
    pub fn parse(bytes: &'a [u8], word_bytes: u64) -> Option<Self> {
        let mut bytes = Bytes(bytes);
        let word = |bytes: &mut Bytes| match word_bytes {
            4 => bytes.u32().map(u64::from),
            _ => bytes.u64(),
        };
        let time = bytes.u64()?;
        let commit = word(&mut bytes)?;
        let records = Bytes(bytes.take(commit & LENGTH_MASK)?);
        let lost_before = match (commit & EVENTS_WERE_LOST != 0, commit & LOSS_IS_COUNTED != 0) {
            (false, _) => 0,
            (true, false) => 1,
            (true, true) => word(&mut bytes)?.max(1),
        };
        Some(Self { time, lost_before, records })
    }

    pub fn has_ended(&self) -> bool {
        self.records.is_empty()
    }

    /// Passes a record, and gives its data if it is an event. `None` if it is damaged.
    pub fn next_record(&mut self) -> Option<Option<&'a [u8]>> {
        let header = self.records.u32()?;
        let kind = header & ((1 << TYPE_BITS) - 1);
        let mut delta = u64::from(header >> TYPE_BITS);
        let mut event = None;
        match kind {
            TYPE_PADDING if delta == 0 => self.records = Bytes(&[]),
            TYPE_PADDING => {
                self.take_long_record()?;
            }
            TYPE_LONG_DELTA => delta += u64::from(self.records.u32()?) << DELTA_BITS,
            TYPE_ABSOLUTE_TIME => {
                delta += u64::from(self.records.u32()?) << DELTA_BITS;
                self.time &= !ABSOLUTE_TIME_MASK;
            }
            TYPE_LONG_EVENT => event = Some(self.take_long_record()?),
            words => event = Some(self.records.take(4 * u64::from(words))?),
        }
        self.time = self.time.wrapping_add(delta);
        Some(event)
    }

    /// Its length counts the word that holds it.
    fn take_long_record(&mut self) -> Option<&'a [u8]> {
        let length = u64::from(self.records.u32()?.checked_sub(4)?);
        self.records.take(length.next_multiple_of(4))
    }
}
