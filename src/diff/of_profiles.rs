//! Compares two profiles.

use anyhow::{Result, bail, ensure};

use super::noise::Bar;
use super::options::Options;
use super::pair::{Pair, sum};
use super::profile::Profile;
use super::report::{Change, Diff, Side};
use super::scale::{self, Scaling};
use super::{blame, flame, functions};
use crate::model::text::counted;

/// A smaller change, as a share of the whole profile, is not reported.
const SMALLEST_SHARE: f64 = 0.02;
/// With fewer samples, a function that doubles may well go unnoticed.
const FEW_SAMPLES: f64 = 100.0;

pub fn compare_profiles(before: &Profile, after: &Profile, options: Options) -> Result<Diff> {
    ensure!(
        before.measure == after.measure,
        "BEFORE holds {} and AFTER holds {}; give two profiles of the same kind",
        before.measure,
        after.measure
    );
    let mut pair = Pair::of(&before.stacks, &after.stacks);
    let notices = notices(before, after, &pair)?;
    let (scale, allowance) = scale_of(before, after, &pair, options.scaling)?;
    for stack in &mut pair.stacks {
        stack.scale_before(scale);
    }

    let bar = Bar::for_functions(options.threshold, SMALLEST_SHARE * sum(&pair.stacks).larger());
    let blamed = blame::blame(&pair, pair.stacks.iter().collect(), &bar);
    let mut changes: Vec<Change> =
        blamed.iter().map(|blamed| blamed.change(&pair, after.measure.unit)).collect();
    changes.sort_by(Change::worst_first);

    let side = |profile: &Profile| Side {
        length: profile.length,
        total: profile.stacks.total(),
        delays: None,
        capture: None,
    };
    Ok(Diff {
        measure: after.measure.clone(),
        before: side(before),
        after: side(after),
        scale,
        allowances: allowance.into_iter().collect(),
        changes,
        loads: Vec::new(),
        reasons: Vec::new(),
        functions: functions::rows(&pair, &bar),
        flame: flame::boxes(&pair, &bar),
        notices,
    })
}

/// Returns the factor for BEFORE, and the sentence that explains it.
fn scale_of(
    before: &Profile,
    after: &Profile,
    pair: &Pair,
    scaling: Scaling,
) -> Result<(f64, Option<String>)> {
    let length_ratio = match (scaling, before.length, after.length) {
        (Scaling::None, ..) => return Ok((1.0, None)),
        (_, Some(before), Some(after)) => {
            scale::length_ratio(before.as_secs_f64(), after.as_secs_f64())
        }
        (Scaling::Length, ..) => {
            bail!("these profiles do not tell their lengths; give --scale none or --scale load")
        }
        (Scaling::LengthAndLoad, ..) => 1.0,
    };
    if scaling == Scaling::LengthAndLoad
        && let Some(ratio) = scale::typical_ratio(pair, length_ratio)
    {
        let sentence = format!(
            "BEFORE is multiplied by {ratio:.2}, for the length and load that its functions suggest."
        );
        return Ok((ratio, Some(sentence)));
    }
    let sentence = format!("BEFORE is multiplied by {length_ratio:.2}, for its length.");
    Ok((length_ratio, (length_ratio != 1.0).then_some(sentence)))
}

fn notices(before: &Profile, after: &Profile, pair: &Pair) -> Result<Vec<String>> {
    let whole = sum(&pair.stacks);
    let sides = [("BEFORE", before, whole.before), ("AFTER", after, whole.after)];
    let mut notices = Vec::new();
    for (name, profile, amount) in sides {
        ensure!(amount.total > 0.0, "{name} has no samples; profile the program while it works");
        if profile.unread_lines > 0 {
            let lines = counted(profile.unread_lines, "line");
            notices.push(format!("{name} has {lines} without a weight, left unread."));
        }
        let samples = amount.total.powi(2) / amount.variance();
        if samples < FEW_SAMPLES {
            notices.push(format!(
                "{name} has too few samples ({samples:.0}) to show any but large changes."
            ));
        }
    }
    Ok(notices)
}
