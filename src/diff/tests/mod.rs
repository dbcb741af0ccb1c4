//! Comparisons of made-up profiles and captures.

mod captures;
mod profiles;

use super::profile::Format;
use super::report::Diff;
use super::{Options, Scaling, compare_profiles};

const NONE: [&str; 0] = [];
const USUAL: Options = Options { scaling: Scaling::LengthAndLoad, threshold: 0.25 };

/// Compares two folded profiles, whose lines are separated by commas.
pub fn of_folded(before: &str, after: &str) -> Diff {
    of_folded_with(before, after, USUAL)
}

fn of_folded_with(before: &str, after: &str, options: Options) -> Diff {
    let read = |text: &str| Format::Folded.read(text.replace(", ", "\n").as_bytes()).unwrap();
    compare_profiles(&read(before), &read(after), options).unwrap()
}

fn lines(diff: &Diff) -> Vec<String> {
    let changes = diff.changes.iter();
    changes.map(|change| format!("{} {}", change.direction.label(), change.summary)).collect()
}
