//! Sorts timed things into groups.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::model::Nanos;

/// Things with the same key. It is never empty.
#[derive(Debug)]
pub struct Group<T> {
    pub time: Nanos,
    /// The one with the most time comes first.
    pub items: Vec<T>,
}

impl<T> Group<T> {
    pub fn heaviest(&self) -> &T {
        &self.items[0]
    }
}

/// Returns the groups with the most time first, and equal ones in the order of their keys.
pub fn group_by<T, K: Ord>(
    items: impl IntoIterator<Item = T>,
    time_of: impl Fn(&T) -> Nanos,
    key_of: impl Fn(&T) -> K,
) -> Vec<Group<T>> {
    let mut by_key = BTreeMap::<K, Vec<T>>::new();
    for item in items {
        by_key.entry(key_of(&item)).or_default().push(item);
    }
    let mut groups = Vec::with_capacity(by_key.len());
    for mut items in by_key.into_values() {
        items.sort_by_key(|item| Reverse(time_of(item)));
        groups.push(Group { time: items.iter().map(&time_of).sum(), items });
    }
    groups.sort_by_key(|group| Reverse(group.time));
    groups
}
