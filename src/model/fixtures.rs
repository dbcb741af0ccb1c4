//! Stacks for tests.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Frame, Layer, Stack, StackId};

/// Makes each distinct stack once, as a source does.
#[derive(Default)]
pub struct Stacks(HashMap<String, Arc<Stack>>);

impl Stacks {
    /// Stacks are written leaf first, as `k:futex_wait < c:pthread_mutex_lock < main`, where `k:`
    /// marks the kernel, `c:` the C library, `j:` the JVM and `i:` an inlined call.
    pub fn get(&mut self, text: &str) -> Arc<Stack> {
        let id = StackId(self.0.len() as u32);
        let stack = Stack { id, frames: text.split(" < ").map(frame).collect(), whole: true };
        Arc::clone(self.0.entry(text.into()).or_insert(Arc::new(stack)))
    }
}

/// One stack, for a test that needs no other.
pub fn stack(text: &str) -> Arc<Stack> {
    Stacks::default().get(text)
}

fn frame(text: &str) -> Arc<Frame> {
    let (layer, module, name) = match text.split_at_checked(2) {
        Some(("k:", name)) => (Layer::Kernel, "[kernel]", name),
        Some(("c:", name)) => (Layer::Native, "/lib/libc.so.6", name),
        Some(("j:", name)) => (Layer::Native, "/lib/libjvm.so", name),
        Some(("m:", name)) => (Layer::Managed, "[java]", name),
        Some(("i:", name)) => (Layer::Native, "/bin/bank", name),
        _ => (Layer::Native, "/bin/bank", text),
    };
    Arc::new(Frame {
        name: name.into(),
        named: !name.contains("+0x"),
        layer,
        module: module.into(),
        file: None,
        line: None,
        definition_line: None,
        inlined: text.starts_with("i:"),
        build_id: None,
    })
}
