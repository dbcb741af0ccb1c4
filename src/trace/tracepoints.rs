//! Decodes tracepoints by the format descriptions that the file carries.

use rustc_hash::FxHashMap;

use super::bytes::Bytes;
use super::import::{Importer, RawKind, Task, Tracepoint, cpu_id, thread_id};
use super::state::StateBits;
use crate::model::{Priority, WakeContext};

/// What a trace.dat begins with, and so does the part of a perf.data that has the formats.
pub const TRACING_MAGIC: &[u8] = b"\x17\x08Dtracing";

/// The bits of `common_flags`.
const IN_HARD_IRQ_OR_NMI: i64 = 0x08 | 0x40;
const IN_SOFT_IRQ: i64 = 0x10;

pub fn wake_context(common_flags: Option<i64>) -> WakeContext {
    match common_flags {
        Some(flags) if flags & IN_HARD_IRQ_OR_NMI != 0 => WakeContext::HardIrq,
        Some(flags) if flags & IN_SOFT_IRQ != 0 => WakeContext::SoftIrq,
        Some(_) => WakeContext::Task,
        None => WakeContext::Unknown,
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Field {
    offset: usize,
    size: usize,
    /// It holds the offset and length of its string (`__data_loc`).
    indirect: bool,
}

impl Field {
    /// From `field:char prev_comm[16]; offset:8; size:16; signed:0;`.
    fn parse(line: &str) -> Option<(&str, Self)> {
        let mut parts = line.trim().strip_prefix("field:")?.split(';');
        let declaration = parts.next()?;
        let mut number = |key| parts.next()?.trim().strip_prefix(key)?.parse::<u16>().ok();
        let (offset, size) = (number("offset:")?.into(), number("size:")?.into());
        let name = declaration.trim_end_matches(|c| c != '[').strip_suffix('[');
        let name = name.filter(|_| declaration.ends_with(']')).unwrap_or(declaration);
        let indirect = declaration.starts_with("__data_loc");
        Some((name.rsplit(' ').next()?, Self { offset, size, indirect }))
    }

    fn number(self, data: &[u8]) -> Option<i64> {
        Some(match *data.get(self.offset..self.offset + self.size)? {
            [a] => a.into(),
            [a, b] => i16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
            ref bytes => i64::from_le_bytes(bytes.try_into().ok()?),
        })
    }

    fn string(self, data: &[u8]) -> Option<&[u8]> {
        let (offset, size) = if self.indirect {
            let location = self.number(data)? as u32;
            (location as usize & 0xffff, location as usize >> 16)
        } else {
            (self.offset, self.size)
        };
        Some(Bytes(data.get(offset..offset + size)?).string())
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct TaskFields {
    comm: Field,
    tid: Field,
    priority: Field,
}

impl TaskFields {
    fn read(&self, data: &[u8], importer: &mut Importer) -> Option<Task> {
        Some(Task {
            tid: thread_id(self.tid.number(data)?)?,
            pid: None,
            name: importer.name(self.comm.string(data)?),
            priority: Priority(self.priority.number(data)?.try_into().ok()?),
        })
    }
}

/// Where one tracepoint keeps its fields. One that it lacks is empty, and fails to read.
#[derive(Clone, Debug)]
pub struct Format {
    pub tracepoint: Tracepoint,
    flags: Field,
    current: Field,
    prev: TaskFields,
    subject: TaskFields,
    state: Field,
    state_bits: StateBits,
    from: Field,
    to: Field,
}

impl Format {
    /// The formats that matter, by id, from perf's tracing data.
    pub fn parse_all(tracing_data: &[u8]) -> Option<FxHashMap<u64, Self>> {
        let mut data = Bytes(tracing_data.strip_prefix(TRACING_MAGIC)?);
        let _version = data.string();
        let _endianness_and_sizes = data.take(6)?;
        for _header_page_and_event in 0..2 {
            data.string();
            data.sized()?;
        }
        for _ftrace_format in 0..data.u32()? {
            data.sized()?;
        }
        let mut formats = FxHashMap::default();
        for _system in 0..data.u32()? {
            let is_sched = data.string() == b"sched";
            for _format in 0..data.u32()? {
                let text = String::from_utf8_lossy(data.sized()?);
                formats.extend(Self::parse(&text).filter(|_| is_sched));
            }
        }
        Some(formats)
    }

    /// One format, with its id, if it is of a tracepoint that matters.
    pub fn parse(text: &str) -> Option<(u64, Self)> {
        let value = |key| text.lines().find_map(|line| line.strip_prefix(key));
        let tracepoint = Tracepoint::named(value("name: ")?)?;
        let fields: FxHashMap<_, _> = text.lines().filter_map(Field::parse).collect();
        let field = |name: &str| fields.get(name).copied().unwrap_or_default();
        let task = |prefix: &str| {
            let [comm, tid, priority] =
                ["comm", "pid", "prio"].map(|name| field(&format!("{prefix}{name}")));
            TaskFields { comm, tid, priority }
        };
        let format = Self {
            tracepoint,
            flags: field("common_flags"),
            current: field("common_pid"),
            prev: task("prev_"),
            subject: task(match tracepoint {
                Tracepoint::Switch => "next_",
                Tracepoint::Fork => "child_",
                _ => "",
            }),
            state: field("prev_state"),
            state_bits: StateBits::parse(value("print fmt: ").unwrap_or_default()),
            from: field("orig_cpu"),
            to: field(if tracepoint == Tracepoint::Migration { "dest_cpu" } else { "target_cpu" }),
        };
        Some((value("ID: ")?.parse().ok()?, format))
    }

    /// The current task, the subject, and what happened.
    pub fn decode(&self, data: &[u8], importer: &mut Importer) -> Option<(Task, Task, RawKind)> {
        let cpu = |field: Field| cpu_id(field.number(data)?);
        let unnamed = |field: Field| thread_id(field.number(data)?).map(Task::unnamed);
        let (current, kind) = match self.tracepoint {
            Tracepoint::Switch => {
                let state = self.state_bits.state(self.state.number(data)?.cast_unsigned())?;
                (self.prev.read(data, importer)?, RawKind::Switch(state))
            }
            Tracepoint::Wake(stage) => {
                let context = wake_context(self.flags.number(data));
                (unnamed(self.current)?, RawKind::Wake(stage, cpu(self.to)?, context))
            }
            Tracepoint::Migration => {
                (unnamed(self.current)?, RawKind::Migration(cpu(self.from)?, cpu(self.to)?))
            }
            Tracepoint::Fork => {
                return Some((unnamed(self.current)?, unnamed(self.subject.tid)?, RawKind::Fork));
            }
        };
        Some((current, self.subject.read(data, importer)?, kind))
    }
}
