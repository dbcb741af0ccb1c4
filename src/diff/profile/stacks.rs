//! Stacks of function names, each with its weight.

use std::sync::Arc;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::amount::Amount;
use crate::known_frames::is_runtime;
use crate::model::{Frame, Layer};

/// The most memory that the names and the stacks of one profile may take.
const MAX_BYTES: usize = 512 << 20;
/// About what a table spends on an entry, apart from its name or its frames.
const BYTES_PER_ENTRY: usize = 128;

/// Whose code a function is. A user can do most about the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Application,
    /// The C library, or a language's runtime.
    Runtime,
    Kernel,
    /// It is no function, but the name of a group of threads or of what they do.
    Label,
}

impl Origin {
    pub fn of(frame: &Frame) -> Self {
        if frame.layer == Layer::Kernel {
            Self::Kernel
        } else if is_runtime(frame) {
            Self::Runtime
        } else {
            Self::Application
        }
    }

    /// This is for a file that tells no more of a native function than its binary, if even that.
    pub fn of_name(name: &str, module: &str) -> Self {
        Self::of(&Frame {
            name: name.into(),
            named: true,
            layer: if module.starts_with("[kernel") { Layer::Kernel } else { Layer::Native },
            module: module.into(),
            file: None,
            line: None,
            definition_line: None,
            inlined: false,
            build_id: None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(u32);

#[derive(Clone, Debug)]
pub struct Function {
    /// This is untrusted.
    pub name: Arc<str>,
    pub origin: Origin,
}

/// Functions are told apart by name alone, as paths and lines change from build to build.
#[derive(Debug, Default)]
pub struct Functions {
    list: Vec<Function>,
    ids: FxHashMap<Arc<str>, FunctionId>,
    bytes: usize,
}

impl Functions {
    /// Adds the function if its name is new.
    pub fn id_of(&mut self, name: &str, origin: Origin) -> FunctionId {
        if let Some(&id) = self.ids.get(name) {
            return id;
        }
        let id = FunctionId(self.list.len() as u32);
        let name: Arc<str> = name.into();
        self.bytes += BYTES_PER_ENTRY + name.len();
        self.ids.insert(Arc::clone(&name), id);
        self.list.push(Function { name, origin });
        id
    }

    pub fn find(&self, name: &str) -> Option<FunctionId> {
        self.ids.get(name).copied()
    }

    pub fn get(&self, id: FunctionId) -> &Function {
        &self.list[id.0 as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = (FunctionId, &Function)> {
        (0..).map(FunctionId).zip(&self.list)
    }
}

#[derive(Debug, Default)]
pub struct Stacks {
    pub functions: Functions,
    /// Each stack has its leaf first.
    pub amounts: FxHashMap<Vec<FunctionId>, Amount>,
    /// The outermost frame may be the name of a thread.
    pub roots_are_threads: bool,
    bytes: usize,
}

impl Stacks {
    pub fn add(&mut self, calls: &[FunctionId], amount: &Amount) -> Result<()> {
        if let Some(sum) = self.amounts.get_mut(calls) {
            *sum += amount;
        } else if amount.total > 0.0 {
            self.bytes += BYTES_PER_ENTRY + size_of_val(calls);
            self.amounts.insert(calls.to_vec(), amount.clone());
        }
        self.check_size()
    }

    pub fn check_size(&self) -> Result<()> {
        ensure!(
            self.bytes + self.functions.bytes <= MAX_BYTES,
            "its stacks take more than {} MiB; compare a shorter profile",
            MAX_BYTES >> 20
        );
        Ok(())
    }

    pub fn total(&self) -> f64 {
        self.amounts.values().fold(0.0, |sum, amount| sum + amount.total)
    }
}
