//! Keeps the call chains of a perf.data, and its changes to address spaces, until their turn.
//!
//! A chain can be named only by the mappings of its own time, and perf's records are not in time
//! order. So both wait here, while the raw events that refer to them are sorted.

use std::sync::Arc;

use linux_perf_data::linux_perf_event_reader::RecordType;
use rustc_hash::FxHashMap;

use super::attr::Sample;
use super::records::Record;
use crate::model::{Pid, Stack};
use crate::symbols::{FileId, Mapping, RecordedChain, RecordedMachine, RecordedMapping};
use crate::symbols::{RecordedStacks, Registers, StackCopy};
use crate::trace::bytes::Bytes;
use crate::trace::import::Attachment;

/// Past this, events are passed on without waiting for the end of perf's round.
const MAX_HELD_BYTES: usize = 256 << 20;

// The bits of a record's `misc`.
const MODE_MASK: u16 = 7;
const MODE_KERNEL: u16 = 1;
const MODE_USER: u16 = 2;
const MAPS_DATA: u16 = 1 << 13;
const COMM_IS_OF_EXEC: u16 = 1 << 13;
/// perf has made up the fork, for a process that was already running.
const FORK_IS_MADE_UP: u16 = 1 << 13;
const MAPPING_HAS_BUILD_ID: u16 = 1 << 14;

// These stand among the addresses of a chain, and say whose the next are.
const FIRST_CONTEXT: u64 = (-4095_i64).cast_unsigned();
const CONTEXT_KERNEL: u64 = (-128_i64).cast_unsigned();
const CONTEXT_USER: u64 = (-512_i64).cast_unsigned();

/// The pids here are perf's own, even inside a PID namespace.
pub enum Held {
    Chain(Box<RecordedChain>),
    Mapped { pid: Pid, mapping: Box<RecordedMapping> },
    KernelMapped(Box<RecordedMapping>),
    Forked { parent: Pid, child: Pid },
    Executed(Pid),
    Exited(Pid),
}

impl Held {
    /// `None` if the sample has no address at all.
    pub fn of_sample(sample: &Sample, misc: u16, is_wait: bool, is_native: bool) -> Option<Self> {
        let (pid, _) = sample.pid_and_tid?;
        let mut chain = RecordedChain { pid: Pid(pid), is_wait, ..RecordedChain::default() };
        if let Some(mut addresses) = sample.call_chain {
            let mut context = 0;
            while let Some(address) = addresses.u64() {
                match (address, context) {
                    (FIRST_CONTEXT.., _) => context = address,
                    (_, CONTEXT_KERNEL) => chain.kernel.push(address),
                    (_, CONTEXT_USER) => chain.user.push(address),
                    _ => {}
                }
            }
        } else {
            chain.is_leaf_only = true;
            match misc & MODE_MASK {
                MODE_KERNEL => chain.kernel.push(sample.address?),
                MODE_USER => chain.user.push(sample.address?),
                _ => return None,
            }
        }
        if let Some(state) = &sample.user_state {
            chain.is_user_thread = true;
            chain.copy = (is_native && state.register_mask != 0).then(|| StackCopy {
                registers: Registers::from_perf(state.register_mask, state.registers),
                bytes: state.stack.to_vec(),
            });
        }
        Some(Self::Chain(Box::new(chain)))
    }

    /// What a record other than a sample changes in an address space, if anything.
    pub fn of_side_band(record: &Record) -> Option<Self> {
        let mut body = record.body;
        let pid = Pid(body.i32()?);
        match record.kind {
            RecordType::MMAP | RecordType::MMAP2 if record.misc & MAPS_DATA == 0 => {
                let _tid = body.i32()?;
                let mapping = Box::new(parse_mapping(record, body)?);
                match record.misc & MODE_MASK {
                    MODE_KERNEL => Some(Self::KernelMapped(mapping)),
                    MODE_USER => Some(Self::Mapped { pid, mapping }),
                    _ => None,
                }
            }
            RecordType::COMM if record.misc & COMM_IS_OF_EXEC != 0 => Some(Self::Executed(pid)),
            RecordType::FORK if record.misc & FORK_IS_MADE_UP == 0 => {
                let parent = Pid(body.i32()?);
                (parent != pid).then_some(Self::Forked { parent, child: pid })
            }
            RecordType::EXIT => {
                let _parent = body.i32()?;
                (Pid(body.i32()?) == pid).then_some(Self::Exited(pid))
            }
            _ => None,
        }
    }

    fn bytes(&self) -> usize {
        let own = match self {
            Self::Chain(chain) => chain.bytes(),
            Self::Mapped { mapping, .. } | Self::KernelMapped(mapping) => {
                size_of::<RecordedMapping>() + mapping.mapping.path.as_os_str().len()
            }
            _ => 0,
        };
        size_of::<Self>() + own
    }
}

fn parse_mapping(record: &Record, mut body: Bytes) -> Option<RecordedMapping> {
    let start = body.u64()?;
    let range = start..start.saturating_add(body.u64()?);
    let offset = body.u64()?;
    let mut file = FileId::default();
    let mut build_id = None;
    if record.kind == RecordType::MMAP2 {
        let mut identity = Bytes(body.take(24)?);
        if record.misc & MAPPING_HAS_BUILD_ID != 0 {
            let length = identity.u8()?;
            let _reserved = identity.take(3)?;
            build_id = identity.take(length.into()).map(Vec::from);
        } else {
            file = FileId { device: (identity.u32()?, identity.u32()?), inode: identity.u64()? };
        }
        let _protection_and_flags = body.u64()?;
    }
    let path = Mapping::path_in(body.string());
    Some(RecordedMapping { mapping: Mapping { range, offset, file, path }, build_id })
}

#[derive(Default)]
pub struct Chains {
    held: FxHashMap<Attachment, Held>,
    held_bytes: usize,
    last_number: u32,
    stacks: RecordedStacks,
}

impl Chains {
    pub fn hold(&mut self, held: Held) -> Option<Attachment> {
        self.last_number = self.last_number.wrapping_add(1).max(1);
        let attachment = Attachment::numbered(self.last_number)?;
        self.held_bytes += held.bytes();
        self.held.insert(attachment, held);
        Some(attachment)
    }

    pub fn is_full(&self) -> bool {
        self.held_bytes > MAX_HELD_BYTES
    }

    /// Makes a change take effect, or names a chain. Call it in time order.
    pub fn release(&mut self, id: Attachment, machine: &RecordedMachine) -> Option<Arc<Stack>> {
        let held = self.held.remove(&id)?;
        self.held_bytes -= held.bytes();
        match held {
            Held::Chain(chain) => return self.stacks.name(*chain, machine),
            Held::Mapped { pid, mapping } => self.stacks.mapped(pid, &mapping, machine),
            Held::KernelMapped(mapping) => self.stacks.kernel_mapped(*mapping),
            Held::Forked { parent, child } => self.stacks.forked(parent, child, machine),
            Held::Executed(pid) => self.stacks.executed(pid),
            Held::Exited(pid) => self.stacks.exited(pid),
        }
        None
    }

    pub fn notices(&self) -> Vec<String> {
        self.stacks.notices()
    }
}
