//! What the reader of a report must know about its stacks.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

use rustc_hash::{FxBuildHasher, FxHashSet};

/// A capture of a whole machine could otherwise have one for each file.
const MAX_NOTICES: usize = 8;
const MAX_COUNTED: usize = 1 << 16;

/// Distinct sentences, from any thread.
#[derive(Clone, Debug, Default)]
pub struct Notices(Arc<Mutex<Sentences>>);

#[derive(Debug, Default)]
struct Sentences {
    shown: BTreeSet<String>,
    /// There is one for all files that are stripped, and it changes as more are met.
    about_stripped: Option<String>,
    /// Their hashes.
    left_out: FxHashSet<u64>,
}

impl Notices {
    pub fn add(&self, sentence: impl Into<String>) {
        self.0.lock().expect("no holder panics").shown.insert(sentence.into());
    }

    /// For what can be said of any number of files. Past the first few, they are only counted.
    pub fn add_if_few(&self, sentence: String) {
        let Sentences { shown, left_out, .. } = &mut *self.0.lock().expect("no holder panics");
        if shown.len() < MAX_NOTICES {
            shown.insert(sentence);
        } else if !shown.contains(&sentence) && left_out.len() < MAX_COUNTED {
            left_out.insert(FxBuildHasher.hash_one(sentence));
        }
    }

    pub fn set_about_stripped(&self, sentence: String) {
        self.0.lock().expect("no holder panics").about_stripped = Some(sentence);
    }

    pub fn list(&self) -> Vec<String> {
        let Sentences { shown, about_stripped, left_out } =
            &*self.0.lock().expect("no holder panics");
        let (count, or_more) = (left_out.len(), left_out.len() == MAX_COUNTED);
        let or_more = if or_more { " or more" } else { "" };
        let rest = format!("Notices about other files that are not shown: {count}{or_more}.");
        shown.iter().chain(about_stripped).cloned().chain((count > 0).then_some(rest)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn those_past_the_first_few_are_counted_once_each() {
        let notices = Notices::default();
        (0..20).chain(0..20).for_each(|file| notices.add_if_few(format!("About {file}.")));
        let rest = &notices.list()[MAX_NOTICES..];
        assert_eq!(rest, ["Notices about other files that are not shown: 12."]);
    }
}
