//! Who waited for a CPU, and for how long.

use std::cmp::Reverse;

use super::groups::{Group, Groups};
use crate::model::{Activity, Nanos, Totals};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SortKey {
    Max,
    Avg,
    Switch,
    Runtime,
    Pid,
    P99,
    Total,
}

/// perf's order, which also breaks the ties of any other.
const DEFAULT_SORT: [SortKey; 5] =
    [SortKey::Avg, SortKey::Max, SortKey::Switch, SortKey::Runtime, SortKey::Pid];

#[derive(Debug)]
pub struct Latency {
    pub rows: Vec<Group>,
    pub total: Totals,
}

impl Latency {
    pub fn new(groups: Groups, sort: &[SortKey]) -> Self {
        let mut rows = groups.finish();
        rows.sort_by_cached_key(|row| {
            let ranks: Vec<_> = sort.iter().chain(&DEFAULT_SORT).map(|key| key.rank(row)).collect();
            (Reverse(ranks), row.members.comm.clone())
        });
        let mut total = Totals::default();
        rows.iter().for_each(|row| total.merge(&row.totals));
        Self { rows, total }
    }

    /// The row with the longest finished delay.
    pub fn worst(&self) -> Option<&Group> {
        let longest = self.total.distribution.longest?;
        self.rows.iter().find(|row| row.totals.distribution.longest == Some(longest))
    }
}

impl SortKey {
    /// Higher comes first, and unknown last.
    fn rank(self, row: &Group) -> Option<u64> {
        let delays = &row.totals.distribution;
        let time = |time: Option<Nanos>| time.map(|time| time.0);
        match self {
            Self::Max => time(delays.max()),
            Self::Avg => time(delays.mean()),
            Self::P99 => time(delays.quantiles([0.99])[0]),
            Self::Total => Some(delays.total.0),
            Self::Switch => Some(row.totals.switches()),
            Self::Runtime => Some(row.totals.time[Activity::Running].0),
            Self::Pid => {
                let id = row.members.tid.map(|tid| tid.0).or(row.members.pid.map(|pid| pid.0));
                id.map(|id| u64::MAX - id as u64)
            }
        }
    }
}
