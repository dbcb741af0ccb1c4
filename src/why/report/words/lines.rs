//! Lines of evidence about threads.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::phrases::{did, doing, name, name_with_details, name_with_title, names, percent};
use crate::known_frames::Brief;
use crate::model::text::{counted, printable};
use crate::model::{Activity, Nanos, Stack, Tid};
use crate::why::report::finding::EvidenceLine;
use crate::why::report::thread::{Chain, ThreadShare};

/// The first calls of a stack say the most, so this many are shown whatever the room.
pub const KEPT_CALLS: usize = 3;
/// Of several places or threads, at most this many get a line.
pub(super) const MAX_LINES: usize = 3;
/// What has less than this share of the time gets none.
pub(super) const MIN_SHARE: f64 = 0.05;

/// A line without a stack. The text must be printable.
pub fn line(text: impl Into<String>) -> EvidenceLine {
    EvidenceLine { text: text.into(), ..EvidenceLine::default() }
}

/// A line that ends with a stack in brief.
pub fn line_at(text: impl Into<String>, stack: &Option<Arc<Stack>>) -> EvidenceLine {
    let frames = stack.iter().flat_map(|stack| &stack.frames);
    let is_named = |call: &str| frames.clone().any(|frame| frame.named && frame.name == call);
    let mut calls = brief_calls(stack);
    // In a stripped program, the few names say more than the addresses between them.
    if calls.iter().filter(|call| is_named(call)).count() >= KEPT_CALLS {
        for call in calls.iter_mut().filter(|call| !is_named(call)) {
            *call = "…";
        }
        calls.dedup_by(|one, other| *one == "…" && *other == "…");
    }
    let calls = calls.into_iter().map(|call| printable(call).into_owned()).collect();
    EvidenceLine { calls, ..line(text) }
}

fn brief_calls(stack: &Option<Arc<Stack>>) -> Vec<&str> {
    stack.as_ref().map_or_else(Vec::new, |stack| Brief::from_application(stack).calls)
}

/// Gives the first of some lines their label.
pub fn labelled(
    label: &'static str,
    lines: impl IntoIterator<Item = EvidenceLine>,
) -> Vec<EvidenceLine> {
    let mut lines: Vec<EvidenceLine> = lines.into_iter().collect();
    if let Some(first) = lines.first_mut() {
        first.label = label;
    }
    lines
}

/// Threads by the place in their code where they spent the time.
pub fn places<'a>(threads: impl IntoIterator<Item = &'a ThreadShare>) -> Vec<EvidenceLine> {
    let mut by_calls = BTreeMap::<_, Vec<&ThreadShare>>::new();
    for thread in threads {
        by_calls.entry(brief_calls(&thread.mostly.stack)).or_default().push(thread);
    }
    let time_of =
        |threads: &[&ThreadShare]| threads.iter().map(|thread| thread.time).sum::<Nanos>();
    let mut places: Vec<_> = by_calls.into_values().collect();
    places.sort_by_key(|place| Reverse(time_of(place)));
    let whole: Nanos = places.iter().map(|place| time_of(place)).sum();
    let share_of = |threads: &[&ThreadShare]| time_of(threads).share_of(whole);

    let major = places.iter().take(MAX_LINES).filter(|place| share_of(place) >= MIN_SHARE).count();
    let (shown, rest) = places.split_at(major.max(1).min(places.len()));
    let mut lines = Vec::new();
    for place in shown {
        let mut text = names(place.iter().copied());
        if shown.len() > 1 {
            text += &format!(", {}", percent(share_of(place)));
        }
        lines.push(line_at(text, &place[0].mostly.stack));
    }
    let rest = rest.concat();
    if share_of(&rest) >= MIN_SHARE {
        lines.push(line(format!("and {} elsewhere", counted(rest.len(), "thread"))));
    }
    lines
}

/// Threads that were waited for, by what they did and where: `postgres [881], running: ExecScan`.
pub fn doings(threads: &[ThreadShare]) -> Vec<EvidenceLine> {
    let mut by_doing = BTreeMap::<_, Vec<&ThreadShare>>::new();
    for thread in threads {
        by_doing
            .entry((did(&thread.mostly), brief_calls(&thread.mostly.stack)))
            .or_default()
            .push(thread);
    }
    let share_of = |alike: &[&ThreadShare]| alike.iter().map(|thread| thread.share).sum::<f64>();
    let mut doings: Vec<_> =
        by_doing.into_iter().filter(|(_, alike)| share_of(alike) >= MIN_SHARE).collect();
    doings.sort_by(|(_, one), (_, other)| share_of(other).total_cmp(&share_of(one)));
    let has_several = doings.len() > 1;
    let mut lines = Vec::new();
    for ((doing, _), alike) in doings.into_iter().take(MAX_LINES) {
        let who =
            if let [one] = alike[..] { name_with_title(one) } else { names(alike.iter().copied()) };
        let share =
            if has_several { format!(", {}", percent(share_of(&alike))) } else { String::new() };
        lines.push(line_at(format!("{who}{share}, {doing}"), &alike[0].mostly.stack));
    }
    lines
}

/// The threads that had the CPU, with their shares.
pub fn ran_instead(threads: &[ThreadShare]) -> impl Iterator<Item = EvidenceLine> {
    threads.iter().take(MAX_LINES).filter(|ran| ran.share >= MIN_SHARE).map(|ran| {
        let who = match ran.thread.tid {
            Tid::IDLE => "nothing: the CPU was idle".into(),
            _ => name_with_details(ran),
        };
        line_at(format!("{who}, {}", percent(ran.share)), &ran.mostly.stack)
    })
}

/// A line for each thread that is waited for. `on_the_way` makes those before the root from their
/// place in the chain and a text such as `server [12], blocked on mutex g_lock`.
pub fn chain(
    chain: &Chain,
    on_the_way: impl Fn(usize, String) -> EvidenceLine,
) -> Vec<EvidenceLine> {
    let mut lines = Vec::new();
    for (index, (link, next)) in chain.links.iter().zip(chain.links.iter().skip(1)).enumerate() {
        let text = format!("{}, {}", name(&link.thread), doing(Activity::Sleep, &next.blocked_in));
        lines.push(on_the_way(index, text));
    }
    let root = &chain.root;
    let outside = if root.in_target { "" } else { " (outside the target)" };
    let text = format!("{}{outside}, {}", name(&root.thread), did(&root.mostly));
    lines.push(line_at(text, &root.mostly.stack));
    lines
}
