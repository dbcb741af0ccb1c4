//! The fields of one `runtime.g`.

use super::layout::GoroutineLayout;
use crate::model::TaskId;
use crate::symbols::Memory;

/// The collector sets this bit in the status while it scans the stack.
const SCANNING: u32 = 0x1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    Runnable,
    Running,
    SystemCall,
    Waiting,
    /// It has ended, or has not begun.
    Unused,
}

/// Two that are equal and [`Status::Waiting`] are in the same wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Goroutine {
    pub address: u64,
    pub id: TaskId,
    pub status: Status,
    /// Where it began.
    pub entry: u64,
    pub stack_low: u64,
    pub stack_high: u64,
    /// These three are stale while it runs.
    pub sp: u64,
    pub pc: u64,
    pub link: u64,
    /// The first of its places in the queues of channels.
    pub first_waiter: u64,
    /// How often it has stopped running, modulo 256.
    pub stops: u8,
}

impl Goroutine {
    pub fn read(memory: &dyn Memory, layout: &GoroutineLayout, address: u64) -> Option<Self> {
        Self::parse(&memory.bytes(address, layout.bytes())?, layout, address)
    }

    pub fn parse(bytes: &[u8], layout: &GoroutineLayout, address: u64) -> Option<Self> {
        let word = |offset| word_at(bytes, offset);
        let has_thread = word(layout.thread)? != 0;
        let status = match word(layout.status)? as u32 & !SCANNING {
            _ if word(layout.saved_self)? != address => Status::Unused,
            // The second number is for one that has been preempted.
            1 | 9 => Status::Runnable,
            // The second number is for one that is growing its stack.
            2 | 8 => Status::Running,
            3 => Status::SystemCall,
            // It claims to wait while it works for the collector, so that its stack can be scanned.
            4 if has_thread => Status::Running,
            // The second number is for one that the runtime knows will never wake.
            4 | 10 => Status::Waiting,
            _ => Status::Unused,
        };
        let is_in_call = status == Status::SystemCall;
        Some(Self {
            address,
            id: TaskId(word(layout.id)?),
            status,
            entry: word(layout.entry)?,
            stack_low: word(0)?,
            stack_high: word(8)?,
            sp: word(if is_in_call { layout.call_sp } else { layout.saved_sp })?,
            pc: word(if is_in_call { layout.call_pc } else { layout.saved_pc })?,
            link: word(layout.saved_link)?,
            first_waiter: word(layout.first_waiter)?,
            stops: word(layout.stops)? as u8,
        })
    }

    /// The bytes of its stack that are in use.
    pub fn depth(&self) -> u64 {
        self.stack_high.saturating_sub(self.sp)
    }
}

pub fn word_at(bytes: &[u8], offset: u64) -> Option<u64> {
    bytes.get(offset as usize..)?.first_chunk().copied().map(u64::from_le_bytes)
}
