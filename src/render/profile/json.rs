//! The `offcpu` report and the `top_snapshot` record.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use super::{few_samples, percent};
use crate::analysis::profile::{Function, FunctionOrder, Period, Profile};
use crate::model::{Activity, Capture, Nanos, Thread, TimeSpent};
use crate::render::json;

#[derive(Serialize)]
struct OffCpu<'a> {
    #[serde(flatten)]
    times: Times,
    whole_stack_share: Option<f64>,
    threads: Vec<ThreadRow<'a>>,
    stacks: Vec<StackRow<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    functions: Option<Vec<WaitingFunction<'a>>>,
}

#[derive(Serialize)]
struct Times {
    total_ns: Nanos,
    blocked_ns: Nanos,
    sleep_ns: Nanos,
    io_ns: Nanos,
    uninterruptible_ns: Nanos,
    runnable_ns: Nanos,
    throttled_ns: Nanos,
}

#[derive(Serialize)]
struct ThreadRow<'a> {
    #[serde(flatten)]
    thread: &'a Thread,
    #[serde(flatten)]
    times: Times,
    still_blocked: bool,
}

#[derive(Serialize)]
struct StackRow<'a> {
    #[serde(flatten)]
    row: ThreadRow<'a>,
    waits: Option<u64>,
    estimated: bool,
    max_ns: Option<Nanos>,
    whole: bool,
    stack: Vec<&'a str>,
}

#[derive(Serialize)]
struct Identity<'a> {
    name: &'a str,
    filename: &'a str,
    line: Option<u32>,
}

#[derive(Serialize)]
struct WaitingFunction<'a> {
    #[serde(flatten)]
    identity: Identity<'a>,
    flat_ns: Nanos,
    cum_ns: Nanos,
}

#[derive(Serialize)]
struct Snapshot<'a> {
    top_id: &'a str,
    total_samples: u64,
    sample_interval: Option<f64>,
    #[serde(flatten)]
    sampled_event: Option<SampledEvent>,
    too_few_samples: bool,
    whole_stack_share: Option<f64>,
    capture: &'a Capture,
    functions: Vec<RunningFunction<'a>>,
}

#[derive(Serialize)]
struct SampledEvent {
    event: &'static str,
    period: u64,
}

#[derive(Serialize)]
struct RunningFunction<'a> {
    #[serde(flatten)]
    identity: Identity<'a>,
    own_pct: f64,
    total_pct: f64,
    own_time: Option<f64>,
    total_time: Option<f64>,
    own_count: u64,
    total_count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    own_off_cpu_time: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total_off_cpu_time: Option<f64>,
}

impl From<&TimeSpent> for Times {
    fn from(waited: &TimeSpent) -> Self {
        Self {
            total_ns: waited.total(),
            blocked_ns: waited.blocked(),
            sleep_ns: waited[Activity::Sleep],
            io_ns: waited[Activity::Io],
            uninterruptible_ns: waited[Activity::Uninterruptible],
            runnable_ns: waited[Activity::Runnable],
            throttled_ns: waited[Activity::Throttled],
        }
    }
}

impl<'a> From<&'a Function> for Identity<'a> {
    fn from(function: &'a Function) -> Self {
        let frame = &function.frame;
        Self { name: &frame.name, filename: function.filename(), line: frame.definition_line }
    }
}

pub fn write_off_cpu(
    out: &mut dyn Write,
    profile: &Profile,
    functions: Option<&[Function]>,
    capture: &Capture,
) -> io::Result<()> {
    let mut threads = BTreeMap::new();
    let mut stacks = Vec::new();
    for entry in &profile.entries {
        let (thread, waits) = (&*entry.thread, entry.waits);
        let still_blocked = waits.still_blocked > 0;
        let new = (thread, TimeSpent::default(), false);
        let sum = threads.entry(entry.thread_key()).or_insert(new);
        sum.1.merge(&entry.waited);
        sum.2 |= still_blocked;
        // Samples of a task tell neither how many waits there were, nor how long one was.
        let sampled = entry.stack.is_some() && thread.task.is_none();
        stacks.push(StackRow {
            row: ThreadRow { thread, times: (&entry.waited).into(), still_blocked },
            waits: sampled.then_some(waits.count),
            estimated: waits.estimated,
            max_ns: sampled.then_some(waits.longest),
            whole: entry.is_whole(),
            stack: profile.frames(entry).iter().map(|frame| &*frame.name).collect(),
        });
    }
    let row = |(thread, waited, still_blocked)| ThreadRow {
        thread,
        times: Times::from(&waited),
        still_blocked,
    };
    let mut threads: Vec<_> = threads.into_values().map(row).collect();
    threads.sort_by_key(|row| Reverse(row.times.total_ns));
    let functions = functions.map(|functions| {
        let rows = functions.iter().map(|function| WaitingFunction {
            identity: function.into(),
            flat_ns: function.own.off_cpu,
            cum_ns: function.total.off_cpu,
        });
        rows.collect()
    });
    let (times, whole_stack_share) = ((&profile.waited()).into(), profile.whole_share());
    let report = OffCpu { times, whole_stack_share, threads, stacks, functions };
    json::report(out, "offcpu", capture, report)
}

/// One stream of snapshots.
#[derive(Clone, Debug)]
pub struct Snapshots {
    pub top_id: String,
    pub order: FunctionOrder,
    pub rows: Option<usize>,
}

impl Snapshots {
    pub fn write(
        &self,
        out: &mut dyn Write,
        profile: &Profile,
        capture: &Capture,
    ) -> io::Result<()> {
        let total_samples = profile.samples();
        let (interval, sampled_event) = match profile.period {
            Some(Period::Events { name, count }) => {
                (None, Some(SampledEvent { event: name, period: count }))
            }
            Some(Period::Time(interval)) => (Some(interval), None),
            None => (None, None),
        };
        let share = |samples| (percent(samples, total_samples) * 100.0).round() / 100.0;
        let on_cpu = |weight| interval.map(|_| Nanos(weight).as_secs_f64());
        let off_cpu = |time: Nanos| profile.has_waits.then(|| time.as_secs_f64());
        let functions = profile.functions(self.order);
        let rows = functions.iter().take(self.rows.unwrap_or(usize::MAX)).map(|function| {
            let Function { own, total, .. } = function;
            RunningFunction {
                identity: function.into(),
                own_pct: share(own.samples),
                total_pct: share(total.samples),
                own_time: on_cpu(own.on_cpu),
                total_time: on_cpu(total.on_cpu),
                own_count: own.samples,
                total_count: total.samples,
                own_off_cpu_time: off_cpu(own.off_cpu),
                total_off_cpu_time: off_cpu(total.off_cpu),
            }
        });
        let snapshot = Snapshot {
            top_id: &self.top_id,
            total_samples,
            sample_interval: interval.map(Nanos::as_secs_f64),
            sampled_event,
            too_few_samples: few_samples(profile).is_some(),
            whole_stack_share: profile.whole_share(),
            capture,
            functions: rows.collect(),
        };
        json::record(out, "top_snapshot", snapshot)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::rendered;
    use super::*;
    use crate::analysis::profile::fixtures::{bank, capture};

    #[test]
    fn a_threads_stacks_add_up_to_its_total() {
        let text = rendered(|out| write_off_cpu(out, &bank().off_cpu(), None, &capture()));
        let report: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(report["threads"][0]["still_blocked"], true);
        assert_eq!(report["threads"][1]["comm"], "auditor");
        assert_eq!(report["threads"][1]["total_ns"], 1_700_000_000);
        let stacks = report["stacks"].as_array().unwrap().iter().filter(|row| row["tid"] == 5);
        let stacks = stacks.map(|row| json!([row["stack"][0], row["total_ns"], row["waits"]]));
        let expected =
            json!([["io_schedule", 1_600_000_000, 1], ["[no stack]", 100_000_000, null]]);
        assert_eq!(stacks.collect::<Value>(), expected);
    }

    #[test]
    fn a_snapshot_has_counts_percentages_and_seconds() {
        let order = FunctionOrder::OwnSamples;
        let snapshots = Snapshots { top_id: "top_1".into(), order, rows: Some(1) };
        let text = rendered(|out| snapshots.write(out, &bank().on_cpu(), &capture()));
        let snapshot: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(snapshot["total_samples"], 180);
        assert_eq!(snapshot["sample_interval"], 0.01);
        let expected = json!([{
            "name": "format_reply", "filename": "/bin/bank", "line": null,
            "own_pct": 83.33, "total_pct": 83.33, "own_time": 1.5, "total_time": 1.5,
            "own_count": 150, "total_count": 150,
        }]);
        assert_eq!(snapshot["functions"], expected);
    }
}
