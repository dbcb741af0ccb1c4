//! What a comparison has found, as plain data. This is all that renderers see of it.

use std::cmp::Ordering;

use serde::Serialize;

use super::noise::Difference;
pub use super::profile::{Measure, Unit};
use crate::model::text::printable;
use crate::model::{Capture, Nanos};
use crate::why::report::{EvidenceLine, Finding, PartReason};

/// From this ratio on, "12 times" reads better than "+1100%".
const MANY_TIMES: f64 = 3.0;

#[derive(Debug)]
pub struct Diff {
    pub measure: Measure,
    pub before: Side,
    pub after: Side,
    /// This is the factor by which BEFORE was multiplied, taken over all of it.
    pub scale: f64,
    /// These sentences say what that allows for.
    pub allowances: Vec<String>,
    /// What got worse comes first, and then what got better.
    pub changes: Vec<Change>,
    pub loads: Vec<Load>,
    pub reasons: Vec<ReasonRow>,
    pub functions: Vec<FunctionRow>,
    pub flame: Vec<FlameBox>,
    /// What the comparison cannot tell, one sentence each.
    pub notices: Vec<String>,
}

impl Diff {
    pub fn has_worse(&self) -> bool {
        self.changes.iter().any(|change| change.direction.is_worse())
    }
}

#[derive(Debug)]
pub struct Side {
    pub length: Option<Nanos>,
    /// This is as it was measured.
    pub total: f64,
    /// A profile has neither of these.
    pub delays: Option<Delays>,
    pub capture: Option<Capture>,
}

/// The single delays for a CPU.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Delays {
    pub count: u64,
    #[serde(rename = "p50_ns")]
    pub p50: Option<Nanos>,
    #[serde(rename = "p99_ns")]
    pub p99: Option<Nanos>,
    #[serde(rename = "max_ns")]
    pub worst: Option<Nanos>,
}

#[derive(Debug, Serialize)]
pub struct Load {
    pub group: String,
    /// AFTER has this many times as many busy periods a second.
    pub ratio: f64,
}

/// A group's working time for one reason.
#[derive(Debug)]
pub struct ReasonRow {
    pub group: String,
    pub reason: PartReason,
    /// This is scaled.
    pub before: f64,
    pub after: f64,
    pub has_changed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    New,
    Worse,
    Better,
    Gone,
}

impl Direction {
    pub(super) fn of(difference: &Difference) -> Self {
        if difference.before.total == 0.0 {
            Self::New
        } else if difference.after.total == 0.0 {
            Self::Gone
        } else {
            Self::of_change(difference.change())
        }
    }

    pub(super) fn of_change(change: f64) -> Self {
        if change > 0.0 { Self::Worse } else { Self::Better }
    }

    pub fn is_worse(self) -> bool {
        matches!(self, Self::New | Self::Worse)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::New => "NEW",
            Self::Worse => "WORSE",
            Self::Better => "BETTER",
            Self::Gone => "GONE",
        }
    }
}

/// What kind of thing has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Finding,
    /// A group's working time for one reason.
    Reason,
    /// A group's time in a run queue.
    Delay,
    Function,
}

#[derive(Debug)]
pub struct Change {
    pub subject: Subject,
    /// It is the same for the same thing in any comparison.
    pub key: String,
    pub direction: Direction,
    /// One printable sentence, without the direction.
    pub summary: String,
    /// This is scaled to the length and the load of AFTER.
    pub before: f64,
    pub after: f64,
    /// The leaf comes first. It is empty if no stack is known.
    pub stack: Vec<String>,
    /// A finding has its own evidence instead.
    pub(super) evidence: Vec<EvidenceLine>,
    /// This is as AFTER has it, or as BEFORE had it if it is gone.
    pub finding: Option<Finding>,
}

impl Change {
    pub(super) fn new(
        subject: Subject,
        key: String,
        what: &str,
        difference: &Difference,
        unit: Unit,
    ) -> Self {
        let (before, after) = (difference.before.total, difference.after.total);
        Self {
            subject,
            key,
            direction: Direction::of(difference),
            summary: format!("{}: {}", printable(what), before_and_after(before, after, unit)),
            before,
            after,
            stack: Vec::new(),
            evidence: Vec::new(),
            finding: None,
        }
    }

    pub fn evidence(&self) -> &[EvidenceLine] {
        self.finding.as_ref().map_or(&self.evidence, |finding| &finding.evidence)
    }

    pub(super) fn size(&self) -> f64 {
        (self.after - self.before).abs()
    }

    /// What got worse comes before what got better, and within each the largest change first.
    pub(super) fn worst_first(&self, other: &Self) -> Ordering {
        let by_direction = other.direction.is_worse().cmp(&self.direction.is_worse());
        by_direction.then(other.size().total_cmp(&self.size()))
    }
}

/// `410 ms to 620 ms (+51%)`.
pub fn before_and_after(before: f64, after: f64, unit: Unit) -> String {
    let show = |amount: f64| if amount == 0.0 { "0".into() } else { unit.show(amount) };
    let proportion = if before == 0.0 || after == 0.0 {
        String::new()
    } else if after / before >= MANY_TIMES {
        format!(" ({:.1} times)", after / before)
    } else {
        format!(" ({:+.0}%)", 100.0 * (after - before) / before)
    };
    format!("{} to {}{proportion}", show(before), show(after))
}

#[derive(Debug)]
pub struct FunctionRow {
    pub name: String,
    pub own: Figures,
    /// A stack counts once, however deep its recursion.
    pub total: Figures,
    /// Its own or its total time differs by more than noise.
    pub has_changed: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Figures {
    /// This is as it was measured, and so is `after`.
    pub before: f64,
    pub after: f64,
    /// This is what is left of the difference once BEFORE has been scaled.
    pub change: f64,
}

#[derive(Debug)]
pub struct FlameBox {
    pub name: String,
    /// The box of everything is at 0.
    pub depth: usize,
    /// This is a share of the graph's width, and so is `width`.
    pub start: f64,
    pub width: f64,
    /// This is scaled.
    pub before: f64,
    pub after: f64,
    /// This is `None` for a difference that may be noise.
    pub direction: Option<Direction>,
}
