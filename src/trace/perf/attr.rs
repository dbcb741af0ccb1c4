//! An event's `perf_event_attr`, which decides the layout of its records.

use linux_perf_data::linux_perf_event_reader::{ReadFormat, SampleFormat as Has};

use crate::trace::bytes::Bytes;
use crate::trace::sampling::Unit;
use crate::trace::tracepoints::Format;

const TYPE_HARDWARE: u32 = 0;
const TYPE_SOFTWARE: u32 = 1;
const TYPE_TRACEPOINT: u32 = 2;
/// On a machine with two kinds of core, the upper half of the config tells which.
const HARDWARE_CYCLES: u32 = 0;
const SOFTWARE_CPU_CLOCK: u64 = 0;
const SOFTWARE_TASK_CLOCK: u64 = 1;
/// The offset of `sample_regs_user`, which older attrs lack.
const USER_REGISTERS_OFFSET: u64 = 80;
const REGISTERS_ABI_64: u64 = 2;
/// Whether the time in user space, and that in the kernel, is left out.
const FLAGS_EXCLUDED_MODES: u64 = 1 << 4 | 1 << 5;
const FLAG_FREQUENCY: u64 = 1 << 10;
const FLAG_SAMPLE_ID_ALL: u64 = 1 << 18;
const READ_FORMAT_LOST: u64 = 1 << 4;

#[derive(Clone, Debug)]
pub struct Attr {
    pub tracepoint_id: Option<u64>,
    /// Set if it is a tracepoint that matters.
    pub format: Option<Format>,
    /// Set if its samples are of CPU time.
    pub clock: Option<Clock>,
    pub size: u32,
    /// Every occurrence has a sample.
    pub is_complete: bool,
    sample: Has,
    read_format: u64,
    /// Records other than samples end with a sample's ids.
    sample_id_all: bool,
    user_register_mask: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    pub unit: Unit,
    /// For samples that do not state their own.
    pub period: u64,
    /// Two clocks count the same time, unless they differ in one of these.
    pub kind_of_core: u64,
    pub excluded_modes: u64,
}

impl Clock {
    fn of(kind: u32, config: u64, period_or_frequency: u64, flags: u64) -> Option<Self> {
        let unit = match kind {
            TYPE_HARDWARE if config as u32 == HARDWARE_CYCLES => Unit::Cycles,
            TYPE_SOFTWARE if [SOFTWARE_CPU_CLOCK, SOFTWARE_TASK_CLOCK].contains(&config) => {
                Unit::Nanoseconds
            }
            _ => return None,
        };
        let period = match unit {
            _ if flags & FLAG_FREQUENCY == 0 => period_or_frequency,
            Unit::Nanoseconds => 1_000_000_000_u64.checked_div(period_or_frequency)?,
            Unit::Cycles | Unit::Samples => 1,
        };
        let excluded_modes = flags & FLAGS_EXCLUDED_MODES;
        Some(Self { unit, period, kind_of_core: config >> 32, excluded_modes })
    }
}

/// What `--call-graph dwarf` records of a thread.
pub struct UserState<'a> {
    /// Which registers there are, by perf's numbers. It is 0 for a 32-bit program.
    pub register_mask: u64,
    pub registers: &'a [u8],
    pub stack: &'a [u8],
}

#[derive(Default)]
pub struct Sample<'a> {
    /// In perf's PID namespace, unlike the ids in `raw`.
    pub pid_and_tid: Option<(i32, i32)>,
    pub time: Option<u64>,
    pub cpu: Option<u32>,
    pub address: Option<u64>,
    pub period: Option<u64>,
    pub call_chain: Option<Bytes<'a>>,
    pub raw: &'a [u8],
    pub user_state: Option<UserState<'a>>,
}

impl Attr {
    pub fn parse(mut bytes: Bytes) -> Option<Self> {
        let mut tail = bytes;
        let (kind, size, config) = (bytes.u32()?, bytes.u32()?, bytes.u64()?);
        let (period, sample, read_format) = (bytes.u64()?, bytes.u64()?, bytes.u64()?);
        let (sample, flags) = (Has::from_bits_truncate(sample), bytes.u64()?);
        // The kernel ignores the period of a tracepoint whose samples are to state their own.
        let skips_none = period == 1 || (period > 1 && sample.contains(Has::PERIOD));
        let has_register_mask = u64::from(size) > USER_REGISTERS_OFFSET;
        let user_register_mask = tail.take(USER_REGISTERS_OFFSET).and_then(|_| tail.u64());
        let mut clock = Clock::of(kind, config, period, flags);
        if let Some(clock) = &mut clock
            && clock.unit == Unit::Cycles
            && flags & FLAG_FREQUENCY != 0
            && !sample.contains(Has::PERIOD)
        {
            clock.unit = Unit::Samples;
        }
        Some(Self {
            clock: clock.filter(|_| sample.contains(Has::TID | Has::TIME)),
            user_register_mask: user_register_mask.filter(|_| has_register_mask).unwrap_or(0),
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

    pub fn has_cpus(&self) -> bool {
        self.sample.contains(Has::CPU)
    }

    pub fn has_call_chains(&self) -> bool {
        self.sample.contains(Has::CALLCHAIN)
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

    /// Reads a PERF_RECORD_SAMPLE as far as its copy of the stack.
    pub fn sample<'a>(&self, mut body: Bytes<'a>) -> Option<Sample<'a>> {
        body.skip_words(self.words(Has::IDENTIFIER))?;
        let address = if self.sample.contains(Has::IP) { Some(body.u64()?) } else { None };
        let mut sample = Sample { address, ..self.ids(&mut body, Has::ADDR)? };
        if self.sample.contains(Has::PERIOD) {
            sample.period = Some(body.u64()?);
        }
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
            sample.call_chain = Some(Bytes(body.take(depth.checked_mul(8)?)?));
        }
        if self.sample.contains(Has::RAW) {
            let length = body.u32()?;
            sample.raw = body.take(length.into())?;
        }
        // Branches would come first, and their layout depends on much else.
        if self.sample.contains(Has::REGS_USER | Has::STACK_USER)
            && !self.sample.contains(Has::BRANCH_STACK)
        {
            sample.user_state = self.user_state(body);
        }
        Some(sample)
    }

    /// A kernel thread has none.
    fn user_state<'a>(&self, mut body: Bytes<'a>) -> Option<UserState<'a>> {
        let abi = body.u64().filter(|&abi| abi != 0)?;
        let registers = body.take(8 * u64::from(self.user_register_mask.count_ones()))?;
        let room = body.sized()?;
        let filled = if room.is_empty() { 0 } else { body.u64()? };
        let register_mask = if abi == REGISTERS_ABI_64 { self.user_register_mask } else { 0 };
        Some(UserState { register_mask, registers, stack: Bytes(room).take(filled)? })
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
