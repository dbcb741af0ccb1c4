//! The formats of a [`Profile`].

pub mod dot;
pub mod flame;
pub mod folded;
pub mod json;
pub mod pprof;
pub mod ranked;
pub mod table;
pub mod tree;

use crate::analysis::profile::{Period, Profile, WAITING, Weight};
use crate::model::text::counted;
use crate::model::{Activity, Capture, Nanos, TimeSpent};

pub const NO_STACKS: &str = "Stacks are not in this capture: `peeka sched record -g` has them.";

/// With fewer samples, a share of one half is uncertain by ten points or more.
const FEW_SAMPLES: u64 = 100;

/// As `--state` and pprof's labels spell it.
pub fn activity_name(activity: Activity) -> &'static str {
    match activity {
        Activity::Unknown => "unknown",
        Activity::Running => "running",
        Activity::Runnable => "runnable",
        Activity::Throttled => "throttled",
        Activity::Sleep => "sleep",
        Activity::Io => "io",
        Activity::Uninterruptible => "uninterruptible",
    }
}

/// A weight as a time, or as a number of events.
pub fn amount(profile: &Profile, weight: Weight) -> String {
    match profile.period {
        Some(Period::Events { .. }) => weight.to_string(),
        _ => Nanos(weight).to_string(),
    }
}

pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}

/// What a profile holds, in a sentence or three.
pub fn summary(profile: &Profile, capture: &Capture) -> Vec<String> {
    let duration = capture.window.length();
    let mut first = format!("Duration {duration}, {}", counted(profile.thread_count(), "thread"));
    if let Some(share) = profile.whole_share() {
        // Rounded down: 100% means all.
        first += &format!(", {:.1}% with whole stacks", (share * 1000.0).floor() / 10.0);
    }
    let mut lines = vec![first + "."];

    let samples = counted(profile.samples(), "sample");
    match profile.period {
        Some(Period::Time(interval)) => {
            let time = Nanos(profile.samples().saturating_mul(interval.0));
            let load = percent(time.0, duration.0);
            lines.push(format!("On CPU {time} ({load:.1}% of one CPU): {samples} of {interval}."));
        }
        Some(Period::Events { name, count }) => {
            lines.push(format!("{} {name}: {samples}, one in {count}.", profile.total()));
        }
        None => {}
    }
    if profile.has_waits {
        let waited = profile.waited();
        let parts = by_activity(&waited).map(|(name, time)| format!("{name} {time}"));
        lines.push(match parts.collect::<Vec<_>>().join(", ") {
            parts if parts.is_empty() => "No off-CPU time matches.".into(),
            parts => format!("Off CPU {}: {parts}.", waited.total()),
        });
    }
    if let Some((kind, time)) = profile.tasks() {
        lines.push(format!("Of that, {}s waited about {time}, by samples.", kind.noun()));
    }
    lines
}

/// The warning that an on-CPU profile is too thin to trust.
pub fn few_samples(profile: &Profile) -> Option<String> {
    let advice = match profile.period.as_ref()? {
        Period::Time(_) => "capture for longer or lower --interval; `peeka offcpu` shows the waits",
        Period::Events { .. } => "capture for longer or lower --period",
    };
    let samples = profile.samples();
    (samples < FEW_SAMPLES)
        .then(|| format!("Too few samples ({samples}) for reliable percentages: {advice}."))
}

fn by_activity(waited: &TimeSpent) -> impl Iterator<Item = (&'static str, Nanos)> {
    let parts = WAITING.map(|activity| (activity_name(activity), waited[activity]));
    parts.into_iter().filter(|part| part.1 > Nanos::ZERO)
}

#[cfg(test)]
fn rendered(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> String {
    let mut out = Vec::new();
    write(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}
