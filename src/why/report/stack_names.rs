//! A stack in JSON is the list of its functions' names.

use std::sync::Arc;

use serde::Serializer;

use crate::model::Stack;

pub(super) fn function_names<S: Serializer>(
    stack: &Option<Arc<Stack>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match stack {
        Some(stack) => serializer.collect_seq(stack.frames.iter().map(|frame| &frame.name)),
        None => serializer.serialize_none(),
    }
}
