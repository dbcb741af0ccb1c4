//! Reads what a compiler has noted about a method's code: which calls it has inlined, and where.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;

use super::methods::Methods;
use super::numbers::{Numbers, Packing};
use super::tables::{Field, Missing, Tables};
use crate::symbols::{ManagedFunction, Memory};

const MAX_TABLE_BYTES: u64 = 4 << 20;
const MAX_INLINING_DEPTH: usize = 256;
const MAX_CACHED_ADDRESSES: usize = 256;

/// The frames that one frame of compiled code stands for, the innermost first.
pub type Calls = Arc<[Arc<ManagedFunction>]>;

/// A place in the code at which the JVM can tell all frames: mostly just after a call.
#[derive(Clone, Copy, Debug)]
pub struct DebugPoint {
    pub address: u64,
    /// Where its innermost frame is described.
    scope: u32,
}

/// A compiled method, or the wrapper through which a native one is called.
pub struct Compiled {
    pub is_native: bool,
    /// Where it begins to build its frame.
    pub entry: u64,
    /// The code from here on is made of small stubs, some of which run without its frame.
    pub stubs: u64,
    /// A frame whose code is no longer valid returns to one of these.
    pub deoptimizers: [Option<u64>; 2],
    /// Such a frame keeps its true address this far above its stack pointer.
    pub original_address_offset: u64,
    method: u64,
    code_start: u64,
    tables: TablePlaces,
    format: Format,
    points: OnceLock<Vec<DebugPoint>>,
    calls: Mutex<FxHashMap<u64, Calls>>,
}

/// One call at a debug point.
struct Scope {
    /// Where the next outer one is described, or 0.
    caller: u32,
    method: u64,
    bytecode: u32,
}

struct TablePlaces {
    points: Range<u64>,
    scopes: u64,
    /// Scopes name methods by their place in this array, from 1.
    metadata: u64,
}

#[derive(Clone, Copy)]
struct Format {
    packing: Packing,
    point_bytes: u64,
    point_offset: Field,
    point_scope: Field,
}

/// A member that holds an address, or an offset from some start.
#[derive(Clone, Copy)]
enum Pointer {
    Address(Field),
    Offset(Field),
}

impl Pointer {
    fn find(tables: &Tables, address: &str, offset: &str) -> Result<Self, Missing> {
        tables.field(address).map(Self::Address).or_else(|_| tables.field(offset).map(Self::Offset))
    }

    fn of(self, blob: u64, start: u64, memory: &dyn Memory) -> Option<u64> {
        match self {
            Self::Address(field) => field.of(blob, memory),
            Self::Offset(field) => start.checked_add_signed(field.signed_of(blob, memory)?),
        }
    }
}

/// Where the tables are. Newer JVMs have moved them out of the code cache, in two steps.
enum Storage {
    InBlob { points_end: Field, scopes: Field, metadata: Field },
    Apart { tables: Field, scopes: Field, metadata: MetadataStorage },
}

enum MetadataStorage {
    AfterCode { offset: Field },
    Apart { start: Field, offset: Field },
}

pub struct CompiledLayout {
    method: Field,
    entry: Pointer,
    stubs: Field,
    deoptimizers: [Option<Pointer>; 2],
    original_address_offset: Field,
    points: Field,
    storage: Storage,
    format: Format,
}

impl CompiledLayout {
    pub fn new(tables: &Tables) -> Result<Self, Missing> {
        let deoptimizer = |kind: &str| {
            let address = format!("CompiledMethod::_{kind}_begin");
            Pointer::find(tables, &address, &format!("nmethod::_{kind}_offset")).ok()
        };
        Ok(Self {
            method: tables.any_field(&["nmethod::_method", "CompiledMethod::_method"])?,
            entry: Pointer::find(
                tables,
                "nmethod::_verified_entry_point",
                "nmethod::_verified_entry_offset",
            )?,
            stubs: tables.field("nmethod::_stub_offset")?,
            deoptimizers: ["deopt_handler", "deopt_mh_handler"].map(deoptimizer),
            original_address_offset: tables.field("nmethod::_orig_pc_offset")?,
            points: tables.field("nmethod::_scopes_pcs_offset")?,
            storage: Storage::of(tables)?,
            format: Format {
                packing: Packing::of(tables),
                point_bytes: tables.size_of("PcDesc")?.max(1),
                point_offset: tables.field("PcDesc::_pc_offset")?,
                point_scope: tables.field("PcDesc::_scope_decode_offset")?,
            },
        })
    }

    pub fn read(
        &self,
        blob: u64,
        code: &Range<u64>,
        is_native: bool,
        memory: &dyn Memory,
    ) -> Option<Compiled> {
        Some(Compiled {
            is_native,
            entry: self.entry.of(blob, code.start, memory)?,
            stubs: blob.checked_add(self.stubs.of(blob, memory)?)?,
            deoptimizers: self.deoptimizers.map(|pointer| pointer?.of(blob, blob, memory)),
            original_address_offset: self.original_address_offset.of(blob, memory)?,
            method: self.method.pointer_of(blob, memory)?,
            code_start: code.start,
            tables: self.table_places(blob, code.end, memory)?,
            format: self.format,
            points: OnceLock::new(),
            calls: Mutex::default(),
        })
    }

    fn table_places(&self, blob: u64, code_end: u64, memory: &dyn Memory) -> Option<TablePlaces> {
        let after = |start: u64, offset: Field| start.checked_add(offset.of(blob, memory)?);
        match &self.storage {
            Storage::InBlob { points_end, scopes, metadata } => Some(TablePlaces {
                points: after(blob, self.points)?..after(blob, *points_end)?,
                scopes: scopes.of(blob, memory)?,
                metadata: after(blob, *metadata)?,
            }),
            Storage::Apart { tables, scopes, metadata } => {
                let tables = tables.of(blob, memory)?;
                let scopes = after(tables, *scopes)?;
                let metadata = match *metadata {
                    MetadataStorage::AfterCode { offset } => after(code_end, offset)?,
                    MetadataStorage::Apart { start, offset } => {
                        after(start.of(blob, memory)?, offset)?
                    }
                };
                Some(TablePlaces { points: after(tables, self.points)?..scopes, scopes, metadata })
            }
        }
    }
}

impl Storage {
    fn of(tables: &Tables) -> Result<Self, Missing> {
        let Ok(apart) = tables.field("nmethod::_immutable_data") else {
            return Ok(Self::InBlob {
                points_end: tables.field("nmethod::_dependencies_offset")?,
                scopes: tables.field("CompiledMethod::_scopes_data_begin")?,
                metadata: tables.field("nmethod::_metadata_offset")?,
            });
        };
        let metadata = match tables.field("CodeBlob::_mutable_data") {
            Ok(start) => MetadataStorage::Apart {
                start,
                offset: tables.field("CodeBlob::_relocation_size")?,
            },
            Err(_) => {
                MetadataStorage::AfterCode { offset: tables.field("nmethod::_metadata_offset")? }
            }
        };
        let scopes = tables.field("nmethod::_scopes_data_offset")?;
        Ok(Self::Apart { tables: apart, scopes, metadata })
    }
}

impl Compiled {
    /// In the order of their addresses.
    pub fn points(&self, memory: &dyn Memory) -> &[DebugPoint] {
        self.points.get_or_init(|| self.read_points(memory).unwrap_or_default())
    }

    fn read_points(&self, memory: &dyn Memory) -> Option<Vec<DebugPoint>> {
        let Format { point_bytes, point_offset, point_scope, .. } = self.format;
        let table = self.tables.points.clone();
        if table.end.checked_sub(table.start)? > MAX_TABLE_BYTES {
            return None;
        }
        let mut points = Vec::new();
        for entry in table.step_by(point_bytes as usize) {
            let scope = point_scope.of(entry, memory)? as u32;
            // The entries that mark both ends of the table have no scope.
            if scope != 0 {
                let address = self.code_start.checked_add(point_offset.of(entry, memory)?)?;
                points.push(DebugPoint { address, scope });
            }
        }
        points.is_sorted_by_key(|point| point.address).then_some(points)
    }

    pub fn point_at(&self, address: u64, memory: &dyn Memory) -> Option<DebugPoint> {
        let points = self.points(memory);
        let index = points.binary_search_by_key(&address, |point| point.address).ok()?;
        Some(points[index])
    }

    /// The method's own frame, as if it had inlined nothing.
    pub fn own_call(
        &self,
        bytecode: Option<u32>,
        methods: &mut Methods,
        memory: &dyn Memory,
    ) -> Option<Calls> {
        Some([methods.at(self.method, memory)?.frame(bytecode, false)].into())
    }

    /// `None` unless the outermost of them is this method.
    pub fn calls_at(
        &self,
        point: DebugPoint,
        methods: &mut Methods,
        memory: &dyn Memory,
    ) -> Option<Calls> {
        let mut calls = Vec::new();
        let mut scope = point.scope;
        while calls.len() < MAX_INLINING_DEPTH {
            let Scope { caller, method, bytecode } = self.scope(scope, memory)?;
            calls.push(methods.at(method, memory)?.frame(Some(bytecode), caller != 0));
            if caller == 0 {
                return (method == self.method).then(|| calls.into());
            }
            scope = caller;
        }
        None
    }

    /// Whether a point's innermost method is in one of its own loops there.
    pub fn is_in_loop(
        &self,
        point: DebugPoint,
        methods: &mut Methods,
        memory: &dyn Memory,
    ) -> bool {
        self.scope(point.scope, memory).is_some_and(|Scope { method, bytecode, .. }| {
            methods.at(method, memory).is_some_and(|method| method.is_in_loop(bytecode, memory))
        })
    }

    fn scope(&self, offset: u32, memory: &dyn Memory) -> Option<Scope> {
        let address = self.tables.scopes.checked_add(offset.into())?;
        let mut numbers = Numbers { memory, address, packing: self.format.packing };
        let caller = numbers.unsigned()?;
        let index = u64::from(numbers.unsigned()?.checked_sub(1)?);
        // Offsets are stored one higher, and a method's very start as zero.
        let bytecode = numbers.unsigned()?.saturating_sub(1);
        let method = memory.word(self.tables.metadata.checked_add(8 * index)?)?;
        Some(Scope { caller, method, bytecode })
    }

    /// The calls at an address, which are worked out once.
    pub fn remembered(&self, address: u64, find: impl FnOnce() -> Option<Calls>) -> Option<Calls> {
        let mut known = self.calls.lock().expect("no holder panics");
        if let Some(calls) = known.get(&address) {
            return Some(Arc::clone(calls));
        }
        let calls = find()?;
        if known.len() >= MAX_CACHED_ADDRESSES {
            known.clear();
        }
        known.insert(address, Arc::clone(&calls));
        Some(calls)
    }
}
