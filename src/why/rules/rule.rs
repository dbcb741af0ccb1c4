//! What a rule is, and the parts from which it builds a finding.

use super::facts::Facts;
use crate::model::Nanos;
use crate::model::names::shortened;
use crate::model::text::{counted, printable};
use crate::why::report::words::{self, labelled};
use crate::why::report::{EvidenceLine, Finding, FindingKey, Loss, Severity, Summary};

const MAX_FUNCTION_WIDTH: usize = 64;

pub struct Rule {
    /// This is `kind` in JSON, and in capitals it begins the finding's summary.
    pub kind: &'static str,
    /// What the finding means, in a line of `peeka why --help`.
    pub meaning: &'static str,
    pub(super) find: fn(&Facts) -> Vec<Finding>,
}

/// What a finding says of itself.
pub struct Headline {
    /// What tells this cause from others of its kind, and outlasts a restart. It may be empty.
    pub identity: String,
    /// What is at fault, as printable text. It may be empty.
    pub subject: String,
    /// Who lost how much, as printable text.
    pub effect: String,
}

impl Headline {
    /// Makes the headline for a fault that is known by its function. That name may be empty.
    pub fn in_function(function: &str, effect: String) -> Self {
        let subject = if function.is_empty() {
            String::new()
        } else {
            format!("in {}", shortened(function, MAX_FUNCTION_WIDTH))
        };
        Self { identity: function.to_owned(), subject, effect }
    }
}

impl Rule {
    pub(super) fn key(&self, identity: &str) -> FindingKey {
        FindingKey::new(self.kind, identity)
    }

    /// A slowdown with no culprit. The rule may fill in the rest.
    pub(super) fn finding(
        &self,
        headline: Headline,
        loss: Loss,
        evidence: Vec<EvidenceLine>,
    ) -> Finding {
        let Headline { identity, subject, effect } = headline;
        Finding {
            kind: self.kind,
            key: self.key(&identity),
            explained_by: None,
            summary: Summary { label: self.kind.to_uppercase(), subject, effect },
            loss,
            lock: None,
            culprits: Vec::new(),
            details: serde_json::Value::Null,
            evidence,
            severity: Severity::Slowdown,
            possible_causes: Vec::new(),
            causes: Vec::new(),
            symptoms: Vec::new(),
        }
    }
}

/// `3 threads blocked 5.39 s, 90% of their time; 270 waits, worst 24 ms`, where `suffered` is
/// `blocked` and `noun` is `wait`.
pub fn effect(loss: &Loss, suffered: &str, noun: &str) -> String {
    effect_with_prefix(loss, suffered, noun, "")
}

/// Words the effect as [`effect`] does, for figures that are scaled up from samples.
pub fn estimated_effect(loss: &Loss, suffered: &str, noun: &str) -> String {
    effect_with_prefix(loss, suffered, noun, "about ")
}

fn effect_with_prefix(loss: &Loss, suffered: &str, noun: &str, about: &str) -> String {
    let (who, their) = match &loss.victims[..] {
        [victim] => (printable(&victim.thread.comm).into_owned(), "its"),
        victims => (counted(victims.len(), "thread"), "their"),
    };
    let time: Nanos = loss.victims.iter().map(|victim| victim.time).sum();
    let share = words::percent(loss.share);
    let mut text = format!("{who} {suffered} {about}{time}, {share} of {their} time");
    if let Some((count, worst)) = loss.waits.zip(loss.worst) {
        text += &format!("; {about}{}, worst {worst}", counted(count, noun));
    }
    text
}

/// The victims, by where they wait.
pub fn waiters(loss: &Loss) -> Vec<EvidenceLine> {
    labelled(waiters_label(loss), words::places(&loss.victims))
}

pub fn waiters_label(loss: &Loss) -> &'static str {
    if loss.victims.len() == 1 { "waiter" } else { "waiters" }
}
