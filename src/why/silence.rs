//! What a report says in place of a verdict. It must claim no more than was seen.

use std::collections::BTreeSet;

use super::report::PartReason;
use super::report::words::percent;
use super::summarize::ThreadGroup;
use super::timeline::Timeline;
use crate::known_frames::unseen_in;
use crate::model::{Contents, Nanos};

/// Undecided time is worth a mention from this share of a group's time.
const MUCH_UNDECIDED: f64 = 0.25;

pub fn no_finding(timeline: &Timeline, groups: &[ThreadGroup], contents: &Contents) -> String {
    if !contents.calls {
        return "No finding: no busy CPU or uninterruptible wait cost these threads much. This file does \
                not say what they blocked on; record with `peeka sched record -g`."
            .into();
    }
    let mut text = String::from("No finding: nothing held these threads up for long.");
    let homes = groups.iter().flat_map(|group| &group.homes);
    let stacks = homes.filter_map(|&home| timeline.sites.get(home)?.stack.as_deref());
    let unseen = Vec::from_iter(stacks.filter_map(unseen_in).collect::<BTreeSet<_>>());
    if !unseen.is_empty() {
        text += &format!(" Peeka cannot see what {} wait for.", unseen.join(" or "));
    }
    let undecided_share = |group: &ThreadGroup| {
        let account = &group.account;
        account.undecided.share_of(account.undecided + account.idle + account.working)
    };
    if let Some(group) = groups.iter().find(|group| undecided_share(group) >= MUCH_UNDECIDED) {
        let (name, share) = (&group.account.name, percent(undecided_share(group)));
        text += &format!(" It cannot tell if {name} had work for {share} of the time.");
        return text + " `peeka offcpu` shows those waits.";
    }

    let parts = groups.iter().flat_map(|group| &group.account.parts);
    let running: Nanos =
        parts.filter(|part| part.reason == PartReason::Running).map(|part| part.time).sum();
    let working: Nanos = groups.iter().map(|group| group.account.working).sum();
    let next = if running.share_of(working) >= 0.5 { "top" } else { "offcpu --working" };
    text + &format!(" Next, try `peeka {next}`, or a longer -d for a rare delay.")
}
