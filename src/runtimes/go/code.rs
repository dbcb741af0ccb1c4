//! What has been learned of a program's functions. Each is examined once.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::program::Program;
use super::roles::Role;
use super::sections::{self, Section};
use crate::symbols::{Flow, GoFunction, ListedInstruction, list_instructions};

/// A cache that has grown to this size starts afresh.
const MAX_CACHED: usize = 1 << 15;
/// The instructions of a longer function are not read.
const MAX_CODE_BYTES: u64 = 64 << 10;
/// A sweep repeats names many times, so they are cut to this length.
pub const MAX_NAME_BYTES: usize = 256;

pub struct Function {
    pub outline: GoFunction,
    pub role: Role,
    sections: OnceLock<Vec<Section>>,
}

/// Its addresses are link addresses.
pub struct Code {
    pub program: Box<dyn Program>,
    by_address: FxHashMap<u64, Arc<Function>>,
    by_start: FxHashMap<u64, Arc<Function>>,
    entry_names: FxHashMap<u64, Option<Arc<str>>>,
}

impl Code {
    pub fn new(program: Box<dyn Program>) -> Self {
        Self {
            program,
            by_address: FxHashMap::default(),
            by_start: FxHashMap::default(),
            entry_names: FxHashMap::default(),
        }
    }

    pub fn link_address(&self, in_process: u64) -> u64 {
        in_process.wrapping_sub(self.program.bias())
    }

    pub fn in_process(&self, link_address: u64) -> u64 {
        link_address.wrapping_add(self.program.bias())
    }

    pub fn function_at(&mut self, address: u64) -> Option<Arc<Function>> {
        if let Some(known) = self.by_address.get(&address) {
            return Some(Arc::clone(known));
        }
        if self.by_address.len() >= MAX_CACHED {
            self.by_address.clear();
            self.by_start.clear();
        }
        let outline = self.program.function_at(address)?;
        let function = self.by_start.entry(outline.code.start).or_insert_with(|| {
            Arc::new(Function { role: Role::of(&outline.name), outline, sections: OnceLock::new() })
        });
        self.by_address.insert(address, Arc::clone(function));
        Some(Arc::clone(function))
    }

    /// The addresses in the process of the variables that a function refers to.
    pub fn globals_of(&self, function: &str) -> Vec<u64> {
        let outline = self.program.address_of(function).and_then(|at| self.program.function_at(at));
        let listing = outline.map(|outline| self.listing(&outline)).unwrap_or_default();
        listing.iter().filter_map(|each| Some(self.in_process(each.global?))).collect()
    }

    pub fn sections_of<'a>(&mut self, function: &'a Function) -> &'a [Section] {
        function.sections.get_or_init(|| {
            let listing = self.listing(&function.outline);
            let role_of_callee = |each| self.callee(each).map_or(Role::None, |callee| callee.role);
            let callees: Vec<Role> = listing.iter().map(role_of_callee).collect();
            sections::find(&listing, &callees, || self.program.inlined_code(&function.outline))
        })
    }

    /// The function that a `go` statement names, from the address at which its goroutine starts.
    /// `None` for the runtime's own goroutines, which Go's own tools leave out too.
    pub fn entry_name(&mut self, address: u64) -> Option<Arc<str>> {
        if let Some(known) = self.entry_names.get(&address) {
            return known.clone();
        }
        if self.entry_names.len() >= MAX_CACHED {
            self.entry_names.clear();
        }
        let function = self.function_at(address)?;
        let name = self.wrapped_by(&function.outline).unwrap_or(function.outline.name.clone());
        let name = match &*name {
            "runtime.main" => Some("main.main".into()),
            // The goroutine on which a thread of C's calls Go has no function of its own.
            "runtime.goexit" => Some("runtime.cgocallback".into()),
            name if name.starts_with("runtime.") => None,
            name => Some(name[..name.floor_char_boundary(MAX_NAME_BYTES)].into()),
        };
        self.entry_names.insert(address, name.clone());
        name
    }

    /// The compiler wraps a call with arguments in a function that has none.
    fn wrapped_by(&mut self, function: &GoFunction) -> Option<String> {
        if !function.is_wrapper {
            return None;
        }
        if function.first_inlined.is_some() {
            return function.first_inlined.clone();
        }
        // Later calls grow the stack or panic.
        let listing = self.listing(function);
        let call = listing.iter().find(|each| matches!(each.flow, Flow::Call { .. }))?;
        let name = self.callee(call)?.outline.name.clone();
        (function.is_in_runtime() || !name.starts_with("runtime.")).then_some(name)
    }

    fn callee(&mut self, instruction: &ListedInstruction) -> Option<Arc<Function>> {
        let Flow::Call { target: Some(target) } = instruction.flow else { return None };
        self.function_at(target)
    }

    fn listing(&self, function: &GoFunction) -> Vec<ListedInstruction> {
        if function.code.end.saturating_sub(function.code.start) > MAX_CODE_BYTES {
            return Vec::new();
        }
        list_instructions(&self.program.instructions(function), function.code.start)
    }
}
