//! One wait in words, from the switch-out to the switch-in.

use crate::model::{Activity, Thread, Timestamp, WakeContext};
use crate::why::report::words::{self, labelled, line, line_at};
use crate::why::report::{Chain, EvidenceLine, SingleWait, ThreadShare};

/// Of the chains behind a wait, this many are shown.
const MAX_CHAINS: usize = 2;
/// A thread that accounts for a smaller share of a wait is no evidence, and is not named.
const TELLING_SHARE: f64 = 0.05;

/// Something that happened, and what is known of the time that follows.
pub struct Step {
    pub time: Timestamp,
    pub text: String,
    pub lines: Vec<EvidenceLine>,
}

/// `worker [12] waited 33.1 ms: 30.0 ms blocked, then 3.10 ms for a CPU`
pub fn summary(wait: &SingleWait) -> String {
    if wait.blocked_as == Activity::Running {
        return format!("{} computed for {} at a stretch", words::name(&wait.thread), wait.lost);
    }
    let queued_for =
        if wait.queued_as == Activity::Throttled { "for its CPU quota" } else { "for a CPU" };
    let parts = if !was_blocked(wait) {
        format!(" {queued_for}")
    } else if was_queued(wait) {
        let (blocked, queued) = (wait.ready - wait.window.start, wait.window.end - wait.ready);
        format!(": {blocked} blocked, then {queued} {queued_for}")
    } else {
        ", blocked".into()
    };
    let at_least = if wait.clipped.at_all() { "at least " } else { "" };
    format!("{} waited {at_least}{}{parts}", words::name(&wait.thread), wait.window.length())
}

pub fn steps(wait: &SingleWait) -> Vec<Step> {
    if wait.blocked_as == Activity::Running {
        let lines = labelled("in", wait.stack.is_some().then(|| line_at("", &wait.stack)));
        let began = Step { time: wait.window.start, text: "took up its work".into(), lines };
        let text = "was ready for more".into();
        return vec![began, Step { time: wait.window.end, text, lines: Vec::new() }];
    }
    let mut steps = vec![switch_out(wait)];
    if was_blocked(wait) && was_queued(wait) {
        steps.push(Step { time: wait.ready, text: wakeup(wait), lines: Vec::new() });
    }
    let cpus: Vec<String> = wait.cpus.iter().map(|cpu| format!("CPU {cpu}")).collect();
    if let Some(step) = steps.last_mut().filter(|_| !cpus.is_empty()) {
        step.text += &format!("; queued on {}", cpus.join(", then "));
        step.lines.extend(labelled("ran", words::ran_instead(telling_runners(wait))));
    }
    let text = match cpus.last() {
        _ if wait.clipped.end => "the capture ends; it is still waiting".into(),
        Some(cpu) => format!("switched in on {cpu}"),
        None => "woken".into(),
    };
    steps.push(Step { time: wait.window.end, text, lines: Vec::new() });
    steps
}

/// Whether a thread had a part in the wait, rather than just ran at the same time.
pub fn is_evidence(wait: &SingleWait, thread: &Thread) -> bool {
    let waited_for = telling_chains(wait).flat_map(|chain| &chain.links).map(|link| &link.thread);
    let runners = telling_runners(wait).iter().filter(|ran| ran.share >= TELLING_SHARE);
    let mut involved = waited_for.chain(runners.map(|ran| &ran.thread)).chain(&wait.waker);
    involved.any(|other| other.tid == thread.tid && other.pid == thread.pid)
}

fn was_blocked(wait: &SingleWait) -> bool {
    wait.ready > wait.window.start
}

fn was_queued(wait: &SingleWait) -> bool {
    wait.ready < wait.window.end
}

fn telling_chains(wait: &SingleWait) -> impl Iterator<Item = &Chain> {
    wait.waited_for.iter().take(MAX_CHAINS).filter(|chain| chain.root.share >= TELLING_SHARE)
}

/// Nearly every wait ends with some microseconds in a queue, behind whoever happens to run.
fn telling_runners(wait: &SingleWait) -> &[ThreadShare] {
    let queued = wait.window.end - wait.ready;
    if queued >= wait.lost.scaled(TELLING_SHARE) { &wait.ran_instead } else { &[] }
}

fn switch_out(wait: &SingleWait) -> Step {
    let activity = if was_blocked(wait) { wait.blocked_as } else { wait.queued_as };
    let state = words::doing(activity, &wait.blocked_in);
    let text = match &wait.successor {
        _ if wait.clipped.start => format!("the capture begins; it is {state}"),
        Some(next) if activity == Activity::Runnable => {
            format!("preempted by {}", words::name(next))
        }
        _ => format!("switched out, {state}"),
    };
    let mut lines = labelled("in", wait.stack.is_some().then(|| line_at("", &wait.stack)));
    for chain in telling_chains(wait) {
        let mut links = words::chain(chain, |_, text| line(text + " for"));
        links[0].text = format!("{}: {}", words::percent(chain.root.share), links[0].text);
        lines.extend(labelled("for", links));
    }
    Step { time: wait.window.start, text, lines }
}

fn wakeup(wait: &SingleWait) -> String {
    match (&wait.waker, wait.woken_in) {
        (Some(waker), _) => format!("woken by {}", words::name(waker)),
        (None, Some(WakeContext::HardIrq)) => "woken by an interrupt, such as a timer's".into(),
        (None, Some(WakeContext::SoftIrq)) => {
            "woken by a soft interrupt, such as a packet's".into()
        }
        (None, Some(WakeContext::Kill)) => "woken by the end of its process".into(),
        _ => "woken".into(),
    }
}
