//! An event as a fixed number of bytes, for the temporary files in which events are sorted.

use crate::model::{Cpu, Pid, Priority, State, Tid, Timestamp, WakeContext, WakeStage};
use crate::trace::bytes::Bytes;
use crate::trace::import::{Attachment, Name, Raw, RawKind, Task};

/// The longest event, which is a loss, has 55.
pub const EVENT_BYTES: usize = 56;

const SWITCH: u8 = 0;
const WAKE: u8 = 1;
const MIGRATION: u8 = 2;
const FORK: u8 = 3;
const NEW_THREAD: u8 = 4;
const IDENTITY: u8 = 5;
const LOSS: u8 = 6;
const SAMPLE: u8 = 7;
const CODE_CHANGE: u8 = 8;

const NO_PID: i32 = -1;

pub fn encode(raw: &Raw, bytes: &mut Vec<u8>) {
    let end = bytes.len() + EVENT_BYTES;
    let Timestamp(time) = raw.time;
    bytes.extend(time.to_le_bytes());
    encode_cpu(raw.cpu, bytes);
    encode_task(raw.current, bytes);
    encode_task(raw.subject, bytes);
    bytes.extend(raw.attachment.map_or(0, Attachment::number).to_le_bytes());
    match raw.kind {
        RawKind::Switch(state) => bytes.extend([SWITCH, state as u8]),
        RawKind::Wake(stage, target, context) => {
            let stage = match stage {
                WakeStage::Waking => 0,
                WakeStage::Wakeup => 1,
                WakeStage::New => 2,
            };
            // No other tool's file tells of any other context.
            let context = match context {
                WakeContext::Task => 1,
                WakeContext::HardIrq => 2,
                WakeContext::SoftIrq => 3,
                _ => 0,
            };
            bytes.extend([WAKE, stage, context]);
            encode_cpu(target, bytes);
        }
        RawKind::Migration(from, to) => {
            bytes.push(MIGRATION);
            encode_cpu(from, bytes);
            encode_cpu(to, bytes);
        }
        RawKind::Fork => bytes.push(FORK),
        RawKind::NewThread => bytes.push(NEW_THREAD),
        RawKind::Identity(parent) => {
            bytes.push(IDENTITY);
            encode_pid(parent, bytes);
        }
        RawKind::Loss(events, Timestamp(until)) => {
            bytes.push(LOSS);
            bytes.extend(events.to_le_bytes());
            bytes.extend(until.to_le_bytes());
        }
        RawKind::Sample { period } => {
            bytes.push(SAMPLE);
            bytes.extend(period.to_le_bytes());
        }
        RawKind::CodeChange => bytes.push(CODE_CHANGE),
    }
    bytes.resize(end, 0);
}

fn encode_cpu(Cpu(number): Cpu, bytes: &mut Vec<u8>) {
    bytes.extend(number.to_le_bytes());
}

fn encode_pid(pid: Option<Pid>, bytes: &mut Vec<u8>) {
    bytes.extend(pid.map_or(NO_PID, |Pid(number)| number).to_le_bytes());
}

fn encode_task(task: Task, bytes: &mut Vec<u8>) {
    let Task { tid: Tid(tid), pid, name, priority: Priority(priority) } = task;
    bytes.extend(tid.to_le_bytes());
    encode_pid(pid, bytes);
    bytes.extend(name.number().to_le_bytes());
    bytes.extend(priority.to_le_bytes());
}

#[inline]
pub fn decode(bytes: &[u8]) -> Option<Raw> {
    let bytes = &mut Bytes(bytes);
    Some(Raw {
        time: Timestamp(bytes.u64()?),
        cpu: Cpu(bytes.u16()?),
        current: decode_task(bytes)?,
        subject: decode_task(bytes)?,
        attachment: Attachment::numbered(bytes.u32()?),
        kind: decode_kind(bytes)?,
    })
}

fn decode_kind(bytes: &mut Bytes) -> Option<RawKind> {
    Some(match bytes.u8()? {
        SWITCH => RawKind::Switch(*State::ALL.get(usize::from(bytes.u8()?))?),
        WAKE => {
            let stage = match bytes.u8()? {
                0 => WakeStage::Waking,
                1 => WakeStage::Wakeup,
                _ => WakeStage::New,
            };
            let context = match bytes.u8()? {
                1 => WakeContext::Task,
                2 => WakeContext::HardIrq,
                3 => WakeContext::SoftIrq,
                _ => WakeContext::Unknown,
            };
            RawKind::Wake(stage, Cpu(bytes.u16()?), context)
        }
        MIGRATION => RawKind::Migration(Cpu(bytes.u16()?), Cpu(bytes.u16()?)),
        FORK => RawKind::Fork,
        NEW_THREAD => RawKind::NewThread,
        IDENTITY => RawKind::Identity(pid_of(bytes.i32()?)),
        LOSS => RawKind::Loss(bytes.u32()?, Timestamp(bytes.u64()?)),
        SAMPLE => RawKind::Sample { period: bytes.u64()? },
        CODE_CHANGE => RawKind::CodeChange,
        _ => return None,
    })
}

fn pid_of(number: i32) -> Option<Pid> {
    (number != NO_PID).then_some(Pid(number))
}

fn decode_task(bytes: &mut Bytes) -> Option<Task> {
    Some(Task {
        tid: Tid(bytes.i32()?),
        pid: pid_of(bytes.i32()?),
        name: Name::numbered(bytes.u32()?),
        priority: Priority(bytes.u16()?.cast_signed()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_event_comes_back_whole() {
        let mut kinds = Vec::from(State::ALL.map(RawKind::Switch));
        kinds.extend([
            RawKind::Wake(WakeStage::Waking, Cpu(8191), WakeContext::Task),
            RawKind::Wake(WakeStage::Wakeup, Cpu(1), WakeContext::HardIrq),
            RawKind::Wake(WakeStage::New, Cpu(2), WakeContext::SoftIrq),
            RawKind::Wake(WakeStage::New, Cpu(2), WakeContext::Unknown),
            RawKind::Migration(Cpu(3), Cpu(4)),
            RawKind::Fork,
            RawKind::NewThread,
            RawKind::Identity(None),
            RawKind::Identity(Some(Pid(5))),
            RawKind::Loss(u32::MAX, Timestamp::MAX),
            RawKind::Sample { period: 1 << 40 },
            RawKind::CodeChange,
        ]);
        let current = Task {
            tid: Tid(7),
            pid: Some(Pid(6)),
            name: Name::numbered(9),
            priority: Priority(-1),
        };
        for kind in kinds {
            let subject = Task::unnamed(Tid::UNKNOWN);
            let raw = Raw {
                current,
                attachment: Attachment::numbered(11),
                ..Raw::about(subject, Timestamp(1 << 50), Cpu(12), kind)
            };
            let mut bytes = Vec::new();
            encode(&raw, &mut bytes);
            assert_eq!(decode(&bytes), Some(raw));
        }
    }
}
