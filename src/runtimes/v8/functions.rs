//! The name, the file and the line of a JavaScript function.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::heap::{Heap, Object};
use super::layout::Version;
use super::scripts::{self, LineCounter};
use super::strings;
use crate::symbols::ManagedFunction;

const MODULE: &str = "[javascript]";
const MAX_FUNCTIONS: usize = 1 << 16;

const SCRIPT_IN_DEBUG_INFO: u64 = 24;

// A `ScopeInfo` has some fixed fields, and then others that its flags announce.
const SCOPE_FLAGS: u64 = 8;
const LOCAL_COUNT: u64 = 24;
const AFTER_LOCAL_COUNT: u64 = 32;
const SCOPE_KIND_BITS: u32 = 0xf;
const HAS_CLASS_VARIABLE: u32 = 1 << 10;
const HAS_NAME: u32 = 3 << 12;
const HAS_INFERRED_NAME: u32 = 1 << 14;
/// The names of this many locals or more are kept in one table, instead of a field each.
const LOCALS_IN_TABLE: u64 = 75;

/// What a `SharedFunctionInfo` stands for.
#[derive(Clone)]
pub enum Function {
    /// One that has a source.
    Written(Arc<ManagedFunction>),
    /// One of V8's own, such as `Array.prototype.map`, or one that leads into C++.
    BuiltIn,
}

/// A frame that is no JavaScript function with a name, under a label in brackets.
pub fn labelled(label: &str) -> Arc<ManagedFunction> {
    Arc::new(ManagedFunction { module: MODULE, name: label.into(), ..ManagedFunction::default() })
}

/// The frame of a function that was gone from memory before it could be read.
pub fn unknown() -> Arc<ManagedFunction> {
    labelled("[unknown function]")
}

#[derive(Default)]
pub struct Functions {
    known: FxHashMap<FunctionKey, Arc<ManagedFunction>>,
    lines: LineCounter,
}

/// Another function may come to lie at one of these addresses, but hardly at all three.
#[derive(PartialEq, Eq, Hash)]
struct FunctionKey {
    shared: Object,
    scope: Object,
    script: Object,
}

impl Functions {
    /// `None` if the object is no function, or cannot be read.
    pub fn read(&mut self, heap: Heap<'_>, shared: Object) -> Option<Function> {
        let types = &heap.layout.types;
        if heap.type_of(shared)? != types.shared {
            return None;
        }
        let mut script = heap.object(shared, heap.layout.shared.script)?;
        let Some(scope) = heap.object(shared, heap.layout.shared.scope_info) else {
            return Some(Function::BuiltIn);
        };
        let key = FunctionKey { shared, scope, script };
        if let Some(known) = self.known.get(&key) {
            return Some(Function::Written(Arc::clone(known)));
        }

        if heap.type_of(script)? == types.debug_info {
            script = heap.object(script, SCRIPT_IN_DEBUG_INFO)?;
        }
        if heap.type_of(script)? != types.script || heap.type_of(scope)? != types.scope_info {
            return Some(Function::BuiltIn);
        }
        let function = Arc::new(self.describe(heap, scope, script)?);
        if self.known.len() >= MAX_FUNCTIONS {
            self.known.clear();
        }
        // A source that was just being moved can be read the next time.
        if function.first_line.is_some() {
            self.known.insert(key, Arc::clone(&function));
        }
        Some(Function::Written(function))
    }

    fn describe(
        &mut self,
        heap: Heap<'_>,
        scope: Object,
        script: Object,
    ) -> Option<ManagedFunction> {
        let Definition { name, position } = Definition::in_scope(heap, scope)?;
        let path = scripts::path_of(heap, script)?;
        let first_line = self.lines.line_at(heap, script, position);
        let name = if name.is_empty() { name_by_place(&path, position, first_line) } else { name };
        let file = (!path.is_empty()).then_some(path);
        Some(ManagedFunction { module: MODULE, name, file, first_line, line: None, inlined: false })
    }
}

/// Reports list names alone, so a function that has none is named after its place.
fn name_by_place(path: &str, position: u32, line: Option<u32>) -> String {
    let file = match path.rsplit('/').next() {
        _ if path.starts_with("node:") => path,
        None | Some("") => "eval",
        Some(file_name) => file_name,
    };
    match line {
        _ if position == 0 => format!("<module {file}>"),
        Some(line) => format!("<anonymous {file}:{line}>"),
        None => format!("<anonymous {file}>"),
    }
}

struct Definition {
    /// Its own, or else the one that V8 has inferred from an assignment. It may be empty.
    name: String,
    /// Where the function begins in its script.
    position: u32,
}

impl Definition {
    fn in_scope(heap: Heap<'_>, scope: Object) -> Option<Self> {
        let version = heap.layout.version;
        let has_fixed_position = version >= Version::OfNode24;
        let flags = match has_fixed_position {
            true => heap.u32(scope, SCOPE_FLAGS)?,
            false => heap.count(scope, SCOPE_FLAGS)? as u32,
        };
        let locals = heap.count(scope, LOCAL_COUNT)?;

        let mut fields_before_name = locals;
        fields_before_name += if locals < LOCALS_IN_TABLE { locals } else { 1 };
        fields_before_name += u64::from(flags & HAS_CLASS_VARIABLE != 0);
        if has_fixed_position {
            fields_before_name += 2;
        }
        if version >= Version::OfNode22 && flags & SCOPE_KIND_BITS == module_kind(version) {
            fields_before_name += 1;
        }

        let mut next = AFTER_LOCAL_COUNT + 8 * fields_before_name;
        let mut name = String::new();
        if flags & HAS_NAME != 0 {
            name = text_if_any(heap, scope, next)?;
            next += 16;
        }
        if flags & HAS_INFERRED_NAME != 0 {
            if name.is_empty() {
                name = text_if_any(heap, scope, next)?;
            }
            next += 8;
        }
        let position = heap.count(scope, if has_fixed_position { AFTER_LOCAL_COUNT } else { next });
        Some(Self { name, position: position? as u32 })
    }
}

/// The kind of scope that an ES module's top level has.
fn module_kind(version: Version) -> u32 {
    if version >= Version::OfNode24 { 5 } else { 3 }
}

/// The string in a field, or an empty one if the field holds something else.
fn text_if_any(heap: Heap<'_>, object: Object, offset: u64) -> Option<String> {
    let Some(value) = Object::from_tagged(heap.word(object, offset)?) else {
        return Some(String::new());
    };
    heap.type_of(value)?;
    match strings::length_of(heap, value) {
        Some(_) => strings::text_of(heap, value),
        None => Some(String::new()),
    }
}
