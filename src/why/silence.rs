//! What a report says in place of a verdict. It must claim no more than was seen.

use std::collections::BTreeSet;

use super::report::words::percent;
use super::report::{GroupAccount, PartReason};
use super::summarize::ThreadGroup;
use super::timeline::{Purpose, Timeline, WaitSite};
use crate::known_frames::{own_function, unseen_in};
use crate::model::text::printable;
use crate::model::{Call, Contents, Nanos};

/// Undecided time is worth a mention from this share of a group's time.
const MUCH_UNDECIDED: f64 = 0.25;

/// `accounts` are those of `groups`, and those of the runtimes' tasks.
pub fn no_finding(
    timeline: &Timeline,
    groups: &[ThreadGroup],
    accounts: &[GroupAccount],
    contents: &Contents,
) -> String {
    if !contents.calls {
        return "No finding: no busy CPU or uninterruptible wait cost these threads much. This file does \
                not say what they blocked on; record with `peeka sched record -g`."
            .into();
    }
    let mut text = String::from("No finding: no fault stands out.");
    let mut unseen = BTreeSet::new();
    for group in groups {
        let pid = group.threads[0].pid;
        let has_tasks =
            accounts.iter().any(|each| each.tasks.is_some_and(|tasks| Some(tasks.pid) == pid));
        let stacks =
            group.homes.iter().filter_map(|&home| timeline.sites.get(home)?.stack.as_deref());
        unseen.extend(stacks.filter_map(|stack| unseen_in(stack, has_tasks)));
    }
    let unseen = Vec::from_iter(unseen);
    if !unseen.is_empty() {
        text += &format!(" Peeka cannot see what {} wait for.", unseen.join(" or "));
    }
    if let Some(function) = doubtful_home(timeline, groups) {
        let function = printable(function);
        text +=
            &format!(" The waits in {function} count as idle, as its threads wait nowhere else.");
    }
    let undecided_share = |account: &GroupAccount| {
        account.undecided.share_of(account.undecided + account.idle + account.working)
    };
    if let Some(group) = accounts.iter().find(|group| undecided_share(group) >= MUCH_UNDECIDED) {
        let (name, share) = (&group.name, percent(undecided_share(group)));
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

/// A function in which threads may as well be stuck: they are never woken from a read, or each of them
/// sleeps there only once.
fn doubtful_home<'a>(timeline: &'a Timeline, groups: &[ThreadGroup]) -> Option<&'a str> {
    groups.iter().find_map(|group| {
        let threads = group.threads.len() as u64;
        let is_doubtful = |site: &&WaitSite| match site.manner.call {
            _ if site.purpose != Purpose::LikelyIdle => false,
            Some(Call::Read) => site.usage.ended_by_thread + site.usage.ended_by_interrupt == 0,
            Some(Call::Sleep) => threads > 1 && site.usage.waits <= threads,
            _ => false,
        };
        let mut homes = group.homes.iter().filter_map(|&home| timeline.sites.get(home));
        own_function(homes.find(is_doubtful)?.stack.as_deref()?)
    })
}
