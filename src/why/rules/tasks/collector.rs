//! Tasks that the garbage collector pauses, or makes do its work.

use serde_json::json;

use super::shares::{Timed, shares, timed, total};
use super::waiting::WORK_SHARE;
use crate::model::Nanos;
use crate::why::report::words::{self, labelled, line};
use crate::why::report::{Finding, Loss, Related};
use crate::why::rules::facts::{Facts, LONG_WAIT};
use crate::why::rules::faults::LEAST_COST;
use crate::why::rules::gc::{RULE, figures, in_words};
use crate::why::rules::rule::Headline;
use crate::why::tasks::{Purpose, TaskAccount, TaskGroup};

/// Assists or pauses matter from this share of the window. A busy, healthy server has a few percent.
const WINDOW_SHARE: f64 = 0.1;

pub fn finding(facts: &Facts, account: &TaskAccount) -> Option<Finding> {
    let process = account.process;
    let pauses = &process.pauses;
    let assists: Vec<Timed> = account.groups.iter().flat_map(assists_of).collect();
    let assisted = total(&assists);
    let assisting = account.groups.iter().filter(|group| assists_of(group).next().is_some());
    let work: Nanos = assisting.map(|group| group.time_for(Purpose::Working)).sum();
    let assists_matter = assisted.share_of(process.observed) >= WINDOW_SHARE
        && assisted.share_of(work) >= WORK_SHARE;
    let paused_share = pauses.total.share_of(process.observed);
    let pauses_matter = paused_share >= WINDOW_SHARE
        || (pauses.max() >= Some(LONG_WAIT) && pauses.total >= LEAST_COST);
    if !assists_matter && !pauses_matter {
        return None;
    }

    // Only a task that allocates has to assist, and in proportion to what it allocates.
    let allocators = shares(&assists, assisted);
    let mut evidence = labelled("allocate", words::places(&allocators));
    let threads = facts.times.keys().filter(|thread| thread.pid == Some(process.pid));
    let related =
        |kinds| vec![Related { kinds, threads: threads.map(|each| each.serial).collect() }];
    let mut loss = Loss {
        cost: assisted + pauses.total,
        share: paused_share,
        waits: Some(pauses.count),
        worst: pauses.max(),
        victims: allocators.clone(),
    };
    let mut effect =
        format!("{} of the time in {}", words::percent(paused_share), in_words(pauses));
    let mut causes = Vec::new();
    let mut symptoms = Vec::new();
    if assists_matter {
        loss.share = assisted.share_of(work);
        let noun = process.kind.noun();
        let share = words::percent(loss.share);
        effect =
            format!("{noun}s assisted it for about {assisted} (sampled), {share} of their work");
        if pauses.count > 0 {
            evidence.extend(labelled("pauses", [line(in_words(pauses))]));
        }
        symptoms = related(&["busy", "cpu", "stall"]);
    } else {
        // A pause lasts until every thread has stopped, so one that gets no CPU prolongs it.
        causes = related(&["cpu", "quota", "memory", "stopped"]);
    }
    let headline = Headline {
        identity: String::new(),
        subject: format!("of process {}", process.pid),
        effect,
    };
    let mut all_pauses = figures(pauses);
    all_pauses["generations"] = json!([]);
    Some(Finding {
        culprits: allocators,
        details: json!({"pid": process.pid, "pauses": all_pauses, "assist_ns": assisted, "estimated": true}),
        causes,
        symptoms,
        ..RULE.finding(headline, loss, evidence)
    })
}

fn assists_of<'a>(group: &'a TaskGroup) -> impl Iterator<Item = Timed<'a>> {
    timed(&group.work).filter(|(at, _)| at.site.is_held_up_by_collector())
}
