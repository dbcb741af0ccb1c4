//! The own and total time of every function, on both sides.

use rustc_hash::FxHashMap;

use super::noise::{Bar, Difference};
use super::pair::{Pair, PairedStack};
use super::profile::FunctionId;
use super::report::{Figures, FunctionRow};

#[derive(Default)]
struct Sums {
    own: Sum,
    total: Sum,
}

#[derive(Default)]
struct Sum {
    measured_before: f64,
    difference: Difference,
}

impl Sum {
    fn add(&mut self, stack: &PairedStack) {
        self.measured_before += stack.measured_before;
        self.difference += &stack.difference;
    }

    fn figures(&self) -> Figures {
        Figures {
            before: self.measured_before,
            after: self.difference.after.total,
            change: self.difference.change(),
        }
    }
}

/// The largest change in own time comes first, and then the largest in total time.
pub fn rows(pair: &Pair, bar: &Bar) -> Vec<FunctionRow> {
    let mut sums = FxHashMap::<FunctionId, Sums>::default();
    for stack in &pair.stacks {
        sums.entry(stack.calls[0]).or_default().own.add(stack);
        for function in stack.functions() {
            sums.entry(function).or_default().total.add(stack);
        }
    }
    sums.retain(|&function, _| pair.is_function(function));
    let row = |(function, Sums { own, total })| FunctionRow {
        name: pair.functions.get(function).name.to_string(),
        own: own.figures(),
        total: total.figures(),
        has_changed: bar.is_cleared_by(&own.difference) || bar.is_cleared_by(&total.difference),
    };
    let mut rows: Vec<FunctionRow> = sums.into_iter().map(row).collect();
    rows.sort_by(|a, b| {
        let by_own = b.own.change.abs().total_cmp(&a.own.change.abs());
        let by_total = b.total.change.abs().total_cmp(&a.total.change.abs());
        by_own.then(by_total).then_with(|| a.name.cmp(&b.name))
    });
    rows
}
