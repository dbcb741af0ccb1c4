//! Lays out the boxes of a differential flame graph.
//!
//! A stack is as wide as on the side where it is heavier, so what has vanished still has a box.

use super::noise::Bar;
use super::pair::{Pair, PairedStack, sum};
use super::profile::FunctionId;
use super::report::{Direction, FlameBox};

/// A box with a smaller share of the whole width is left out.
const NARROWEST: f64 = 0.0002;

/// The stacks that share one box.
struct Span<'a> {
    stacks: &'a [&'a PairedStack],
    /// This is the number of frames that they share, from the root.
    depth: usize,
    start: f64,
}

pub fn boxes(pair: &Pair, bar: &Bar) -> Vec<FlameBox> {
    let name = |&id: &FunctionId| &*pair.functions.get(id).name;
    let mut stacks: Vec<&PairedStack> = pair.stacks.iter().collect();
    stacks.sort_by(|a, b| a.calls.iter().rev().map(name).cmp(b.calls.iter().rev().map(name)));
    let whole_width = width_of(&stacks);

    let mut boxes = Vec::new();
    let mut spans = Vec::new();
    if whole_width > 0.0 {
        spans.push(Span { stacks: &stacks, depth: 0, start: 0.0 });
    }
    while let Some(Span { stacks, depth, mut start }) = spans.pop() {
        let difference = sum(stacks.iter().copied());
        let function = depth.checked_sub(1).and_then(|index| from_root(stacks[0], index));
        boxes.push(FlameBox {
            name: function.as_ref().map_or("all", name).to_owned(),
            depth,
            start,
            width: width_of(stacks) / whole_width,
            before: difference.before.total,
            after: difference.after.total,
            direction: bar.is_cleared_by(&difference).then(|| Direction::of(&difference)),
        });
        for callees in stacks.chunk_by(|a, b| from_root(a, depth) == from_root(b, depth)) {
            let width = width_of(callees) / whole_width;
            if width >= NARROWEST && from_root(callees[0], depth).is_some() {
                spans.push(Span { stacks: callees, depth: depth + 1, start });
            }
            start += width;
        }
    }
    boxes
}

fn from_root(stack: &PairedStack, index: usize) -> Option<FunctionId> {
    stack.calls.iter().rev().nth(index).copied()
}

fn width_of(stacks: &[&PairedStack]) -> f64 {
    stacks.iter().map(|stack| stack.difference.larger()).sum()
}
