//! One wait in words, from the switch-out to the switch-in.

use super::wording::{self, Line, labelled, percent};
use crate::analysis::waits::{Explanation, Party, Path};
use crate::model::{Activity, Thread, Timestamp, WakeContext};

/// Of the ways to the root, this many are shown.
const PATHS: usize = 2;
/// A thread that accounts for a smaller share of a wait is no evidence, and is not named.
const TELLING_SHARE: f64 = 0.05;

/// Something that happened, and what is known of the time that follows.
pub struct Step {
    pub time: Timestamp,
    pub text: String,
    pub lines: Vec<Line>,
}

/// `worker [12] waited 33.1 ms: 30.0 ms blocked, then 3.10 ms for a CPU`
pub fn summary(wait: &Explanation) -> String {
    let (blocked, queued) = (wait.ready - wait.window.start, wait.window.end - wait.ready);
    let queued_for =
        if wait.queued_as == Activity::Throttled { "for its CPU quota" } else { "for a CPU" };
    let parts = match (wait.ready > wait.window.start, wait.ready < wait.window.end) {
        (true, true) => format!(": {blocked} blocked, then {queued} {queued_for}"),
        (false, _) => format!(" {queued_for}"),
        (true, false) => ", blocked".into(),
    };
    let at_least = if wait.cut.contains(&true) { "at least " } else { "" };
    format!("{} waited {at_least}{}{parts}", wording::name(&wait.thread), wait.window.length())
}

fn telling_paths(wait: &Explanation) -> impl Iterator<Item = &Path> {
    wait.paths.iter().take(PATHS).filter(|path| path.root.share >= TELLING_SHARE)
}

/// Nearly every wait ends with some microseconds in a queue, behind whoever happens to run.
fn telling_rivals(wait: &Explanation) -> &[Party] {
    let queued = wait.window.end - wait.ready;
    if queued >= wait.lost.scaled(TELLING_SHARE) { &wait.rivals } else { &[] }
}

/// Whether a thread had a part in the wait, as against running at the same time.
pub fn is_evidence(wait: &Explanation, thread: &Thread) -> bool {
    let links = telling_paths(wait).flat_map(|path| &path.links).map(|(_, holder)| holder);
    let rivals = telling_rivals(wait).iter().filter(|rival| rival.share >= TELLING_SHARE);
    let mut involved = links.chain(rivals.map(|rival| &rival.thread)).chain(&wait.waker);
    involved.any(|other| other.tid == thread.tid && other.pid == thread.pid)
}

pub fn steps(wait: &Explanation) -> Vec<Step> {
    let was_blocked = wait.ready > wait.window.start;
    let state =
        wording::doing(if was_blocked { wait.blocked_as } else { wait.queued_as }, &wait.block);
    let text = match &wait.successor {
        _ if wait.cut[0] => format!("the capture begins; it is {state}"),
        Some(next) if !was_blocked && wait.queued_as == Activity::Runnable => {
            format!("preempted by {}", wording::name(next))
        }
        _ => format!("switched out, {state}"),
    };
    let place = wait.stack.is_some().then(|| Line::new(String::new(), &wait.stack));
    let paths = telling_paths(wait).flat_map(|path| {
        let mut lines = wording::path(path);
        lines[0].text = format!("{}: {}", percent(path.root.share), lines[0].text);
        labelled("for", lines)
    });
    let mut steps = vec![Step {
        time: wait.window.start,
        text,
        lines: labelled("in", place).into_iter().chain(paths).collect(),
    }];

    let cpus: Vec<String> = wait.cpus.iter().map(|cpu| format!("CPU {cpu}")).collect();
    if was_blocked && wait.ready < wait.window.end {
        let waker = match (&wait.waker, wait.woken_in) {
            (Some(waker), _) => format!(" by {}", wording::name(waker)),
            (None, Some(WakeContext::HardIrq)) => " by an interrupt, such as a timer's".into(),
            (None, Some(WakeContext::SoftIrq)) => " by a soft interrupt, such as a packet's".into(),
            (None, Some(WakeContext::Kill)) => " by the end of its process".into(),
            _ => String::new(),
        };
        steps.push(Step { time: wait.ready, text: format!("woken{waker}"), lines: Vec::new() });
    }
    if let Some(step) = steps.last_mut().filter(|_| !cpus.is_empty()) {
        step.text += &format!("; queued on {}", cpus.join(", then "));
        step.lines.extend(labelled("ran", wording::rivals(telling_rivals(wait))));
    }
    let text = match (wait.cut[1], cpus.last()) {
        (true, _) => "the capture ends; it is still waiting".into(),
        (false, Some(cpu)) => format!("switched in on {cpu}"),
        (false, None) => "woken".into(),
    };
    steps.push(Step { time: wait.window.end, text, lines: Vec::new() });
    steps
}
