//! Finds the piece of generated code that an address is in. The JVM calls such a piece a blob.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::compiled::{Compiled, CompiledLayout};
use super::tables::{Field, Missing, Tables, c_string};
use crate::symbols::Memory;

const MAX_HEAPS: u64 = 16;
const MAX_BLOB_BYTES: u64 = 64 << 20;
const MAX_FRAME_WORDS: i64 = 1 << 16;
const MAX_CACHED_BLOBS: usize = 1 << 14;
/// A heap's map has a byte for each segment: this one, or how far back to look for the first.
const FREE_SEGMENT: u8 = 0xff;
const MAX_HOPS: usize = 1 << 14;

pub struct Blob {
    pub name: Arc<str>,
    pub kind: BlobKind,
    pub code: Range<u64>,
    /// With the return address. It is 0 if the code does not declare its frame.
    pub frame_bytes: u64,
    /// From this address on, the frame is built.
    pub frame_complete: Option<u64>,
    identity: Identity,
}

pub enum BlobKind {
    Interpreter,
    Compiled(Box<Compiled>),
    /// The JVM's own code: an adapter, a barrier, a way into the JVM, or the like.
    Stub,
}

/// What differs if the blob is freed, and another comes to lie in the same place.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Identity {
    is_used: bool,
    size: u64,
    name: u64,
    /// Only for compiled code.
    compile_id: u64,
}

struct Heap {
    addresses: Range<u64>,
    segment_map: u64,
    segment_shift: u32,
}

/// Where a blob says that its code begins.
enum CodeStart {
    Address(Field),
    Offset(Field),
}

pub struct CodeCache {
    heaps: Vec<Heap>,
    /// A blob follows the header of its block.
    block_header_bytes: u64,
    block_is_used: Field,
    name: Field,
    size: Field,
    code_start: CodeStart,
    data_offset: Field,
    frame_words: Field,
    frame_complete_offset: Field,
    compile_id: Field,
    compiled: CompiledLayout,
    known: BTreeMap<u64, Arc<Blob>>,
}

impl CodeCache {
    pub fn new(tables: &Tables, memory: &dyn Memory) -> Result<Self, Missing> {
        let code_start = match tables.field("CodeBlob::_code_begin") {
            Ok(address) => CodeStart::Address(address),
            Err(_) => CodeStart::Offset(tables.field("CodeBlob::_code_offset")?),
        };
        Ok(Self {
            heaps: read_heaps(tables, memory)?,
            block_header_bytes: tables.size_of("HeapBlock")?,
            block_is_used: tables.field("HeapBlock::Header::_used")?,
            name: tables.field("CodeBlob::_name")?,
            size: tables.field("CodeBlob::_size")?,
            code_start,
            data_offset: tables.field("CodeBlob::_data_offset")?,
            frame_words: tables.field("CodeBlob::_frame_size")?,
            frame_complete_offset: tables.field("CodeBlob::_frame_complete_offset")?,
            compile_id: tables.field("nmethod::_compile_id")?,
            compiled: CompiledLayout::new(tables)?,
            known: BTreeMap::new(),
        })
    }

    /// All the addresses at which there may ever be generated code.
    pub fn reserved(&self) -> Vec<Range<u64>> {
        self.heaps.iter().map(|heap| heap.addresses.clone()).collect()
    }

    /// What is known still holds once the process has ended.
    pub fn blob_around(&mut self, address: u64, memory: &dyn Memory) -> Option<Arc<Blob>> {
        if let Some((&start, known)) = self.known.range(..=address).next_back()
            && known.code.contains(&address)
        {
            let is_compiled = matches!(known.kind, BlobKind::Compiled(_));
            let identity = self.identity(start, is_compiled, memory);
            if identity.is_none_or(|identity| identity == known.identity) {
                return Some(Arc::clone(known));
            }
        }
        let start = self.start_of_blob(address, memory)?;
        let blob = Arc::new(self.read(start, memory)?);
        if self.known.len() >= MAX_CACHED_BLOBS {
            self.known.clear();
        }
        while let Some((&overwritten, _)) = self.known.range(start..blob.code.end).next() {
            self.known.remove(&overwritten);
        }
        self.known.insert(start, Arc::clone(&blob));
        blob.code.contains(&address).then_some(blob)
    }

    fn start_of_blob(&self, address: u64, memory: &dyn Memory) -> Option<u64> {
        let heap = self.heaps.iter().find(|heap| heap.addresses.contains(&address))?;
        let mut segment = (address - heap.addresses.start) >> heap.segment_shift;
        for _ in 0..MAX_HOPS {
            match memory.u8(heap.segment_map.wrapping_add(segment))? {
                FREE_SEGMENT => return None,
                0 => {
                    let block = heap.addresses.start + (segment << heap.segment_shift);
                    return block.checked_add(self.block_header_bytes);
                }
                hop => segment = segment.checked_sub(hop.into())?,
            }
        }
        None
    }

    fn identity(&self, start: u64, is_compiled: bool, memory: &dyn Memory) -> Option<Identity> {
        let block = start.wrapping_sub(self.block_header_bytes);
        Some(Identity {
            is_used: self.block_is_used.of(block, memory)? != 0,
            size: self.size.of(start, memory)?,
            name: self.name.of(start, memory)?,
            compile_id: if is_compiled { self.compile_id.of(start, memory)? } else { 0 },
        })
    }

    fn read(&self, start: u64, memory: &dyn Memory) -> Option<Blob> {
        let name = c_string(self.name.pointer_of(start, memory)?, memory)?;
        let is_native = name == "native nmethod";
        let is_compiled = is_native || name == "nmethod";
        let identity = self.identity(start, is_compiled, memory)?;

        let code_start = match self.code_start {
            CodeStart::Address(field) => field.of(start, memory)?,
            CodeStart::Offset(field) => start.checked_add(field.of(start, memory)?)?,
        };
        let code_end = start.checked_add(self.data_offset.of(start, memory)?)?;
        let frame_words = self.frame_words.signed_of(start, memory)?.max(0);
        let is_plausible = identity.is_used
            && (start..=code_end).contains(&code_start)
            && code_end - start <= identity.size.min(MAX_BLOB_BYTES)
            && frame_words <= MAX_FRAME_WORDS;
        if !is_plausible {
            return None;
        }
        let code = code_start..code_end;
        let kind = match name.as_str() {
            "Interpreter" => BlobKind::Interpreter,
            _ if is_compiled => {
                BlobKind::Compiled(Box::new(self.compiled.read(start, &code, is_native, memory)?))
            }
            _ => BlobKind::Stub,
        };
        let complete_offset = self.frame_complete_offset.signed_of(start, memory)?;
        Some(Blob {
            name: name.into(),
            kind,
            code,
            frame_bytes: 8 * frame_words.cast_unsigned(),
            frame_complete: u64::try_from(complete_offset)
                .ok()
                .and_then(|at| at.checked_add(code_start)),
            identity,
        })
    }
}

fn read_heaps(tables: &Tables, memory: &dyn Memory) -> Result<Vec<Heap>, Missing> {
    let list = tables.field("CodeCache::_heaps")?;
    let length = tables.any_field(&["GrowableArrayBase::_len", "GenericGrowableArray::_len"])?;
    let items = tables.field("GrowableArray<int>::_data")?;
    let code_space = tables.field("CodeHeap::_memory")?;
    let map_space = tables.field("CodeHeap::_segmap")?;
    let segment_shift = tables.field("CodeHeap::_log2_segment_size")?;
    let space_start = tables.field("VirtualSpace::_low_boundary")?;
    let space_end = tables.field("VirtualSpace::_high_boundary")?;

    let read_heap = |heap: u64| {
        let code = code_space.address_in(heap);
        Some(Heap {
            addresses: space_start.pointer_of(code, memory)?..space_end.of(code, memory)?,
            segment_map: space_start.of(map_space.address_in(heap), memory)?,
            segment_shift: segment_shift.of(heap, memory).filter(|&shift| shift < 32)? as u32,
        })
    };
    let read_all = || {
        let list = list.value(memory)?;
        let first = items.of(list, memory)?;
        let indexes = 0..length.of(list, memory)?.min(MAX_HEAPS);
        indexes.map(|index| read_heap(memory.word(first.wrapping_add(8 * index))?)).collect()
    };
    let heaps: Option<Vec<Heap>> = read_all();
    heaps.ok_or_else(|| Missing("its code cache".into()))
}
