//! What the reader of a report must know about its stacks.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

/// A capture of a whole machine could otherwise have one for each file.
const MAX_NOTICES: usize = 8;

/// Distinct sentences, from any thread.
#[derive(Clone, Debug, Default)]
pub struct Notices(Arc<Mutex<BTreeSet<String>>>);

impl Notices {
    pub fn add(&self, sentence: impl Into<String>) {
        let mut sentences = self.0.lock().expect("no holder panics");
        sentences.insert(sentence.into());
    }

    /// For what can be said of any number of files.
    pub fn add_if_few(&self, sentence: String) {
        let mut sentences = self.0.lock().expect("no holder panics");
        let few = sentences.len() < MAX_NOTICES || sentences.contains(&sentence);
        sentences.insert(if few { sentence } else { "More files could not be read.".into() });
    }

    pub fn list(&self) -> Vec<String> {
        self.0.lock().expect("no holder panics").iter().cloned().collect()
    }
}
