//! Adds to any finding the pods and containers that its threads are in.

use std::collections::BTreeSet;

use crate::model::Container;
use crate::model::text::counted;
use crate::why::report::words::{labelled, line};
use crate::why::report::{Finding, ThreadShare};

/// More containers than this are only counted.
const MAX_NAMED: usize = 2;

pub fn name_in(finding: &mut Finding) {
    let (of_victims, of_culprits) =
        (containers_of(&finding.loss.victims), containers_of(&finding.culprits));
    let mut parts = Vec::from_iter(in_words(&of_victims));
    if !of_culprits.is_subset(&of_victims) {
        parts.extend(in_words(&of_culprits).map(|words| format!("the cause is in {words}")));
    }
    let lines = labelled("where", parts.into_iter().map(line));
    finding.evidence.splice(..0, lines);
}

fn containers_of(threads: &[ThreadShare]) -> BTreeSet<&Container> {
    threads.iter().filter_map(|share| share.thread.container.as_deref()).collect()
}

fn in_words(containers: &BTreeSet<&Container>) -> Option<String> {
    let mut names: Vec<String> =
        containers.iter().take(MAX_NAMED).map(ToString::to_string).collect();
    if containers.len() > MAX_NAMED {
        names.push(format!("and {}", counted(containers.len() - MAX_NAMED, "other container")));
    }
    (!names.is_empty()).then(|| names.join("; "))
}
