//! A finding in words: one sentence, and the evidence.

use super::wording::{self, Line, labelled, percent};
use crate::analysis::waits::{Cause, Deadlock, Finding, Party, Pauses};
use crate::model::text::{counted, printable};
use crate::model::{Activity, Distribution, Nanos, Tid};

/// A share from which one thing is said to be the cause.
const MOSTLY: f64 = 0.5;

/// `LOCK g_lock (mutex): 3 threads blocked 5.39 s, 90% of their time; 270 waits, worst 24 ms`
pub fn summary(finding: &Finding) -> String {
    format!("{}: {}", cause(finding), loss(finding))
}

/// The first half of the summary. It begins with the finding's kind.
pub fn cause(finding: &Finding) -> String {
    let kind = finding.kind().to_uppercase();
    match &finding.cause {
        Cause::Deadlock(deadlock) => {
            let locks: Vec<_> =
                deadlock.steps.iter().map(|(_, lock)| printable(&lock.name)).collect();
            format!("{kind} {}", locks.join(", "))
        }
        Cause::Lock(lock) | Cause::Inversion(lock) => {
            let primitive = wording::primitive(lock.primitive);
            let origin = if lock.inherited_from.is_some() { ", inherited across fork" } else { "" };
            format!("{kind} {} ({primitive}{origin})", printable(&lock.name))
        }
        Cause::Cpu { pinned_to: Some(cpu), .. } => format!("{kind} {cpu}"),
        Cause::Quota(Some(quota)) => {
            format!("{kind} {} ({} per {})", printable(&quota.cgroup), quota.runtime, quota.period)
        }
        Cause::Quota(None) => format!("{kind} of a cgroup that cannot be read"),
        Cause::Gil(gil) => match gil.pid {
            Some(pid) => format!("{kind} of process {pid}"),
            None => kind,
        },
        Cause::Gc(pid, _) => format!("{kind} of process {pid}"),
        Cause::Chain { .. } | Cause::Cpu { .. } | Cause::Disk => kind,
    }
}

/// The second half.
pub fn loss(finding: &Finding) -> String {
    let (who, their) = wording::subject(&finding.victims);
    let time: Nanos = finding.victims.iter().map(|victim| victim.time).sum();
    let share = percent(finding.share);
    let about = match &finding.cause {
        Cause::Lock(lock) | Cause::Inversion(lock) if lock.is_estimated => "about ",
        _ => "",
    };
    let lost = |how: &str, noun: &str| {
        let waits = finding.waits.as_ref().and_then(|waits| {
            Some(format!("; {about}{}, worst {}", counted(waits.count, noun), waits.max()?))
        });
        format!("{who} {how} {about}{time}, {share} of {their} time{}", waits.unwrap_or_default())
    };
    match &finding.cause {
        Cause::Deadlock(_) | Cause::Lock(_) | Cause::Inversion(_) => lost("blocked", "wait"),
        Cause::Chain { path, lock } => {
            let (head, root) = (&finding.victims[0], &path.root);
            let through = lock.as_ref().map(|lock| format!(", through {}", printable(lock)));
            let root = if finding.culprits.is_empty() {
                "others".into()
            } else {
                printable(&root.thread.comm)
            };
            format!(
                "{} waited {}, {share} of its time, for {root}{}",
                printable(&head.thread.comm),
                head.time,
                through.unwrap_or_default()
            )
        }
        Cause::Cpu { pinned_to: Some(_), .. } => lost("waited for it", "delay"),
        Cause::Cpu { .. } => lost("waited for a CPU", "delay"),
        Cause::Quota(_) => lost("throttled", "stall"),
        Cause::Disk => lost("waited for I/O", "wait"),
        Cause::Gil(_) => lost("waited for it", "wait"),
        Cause::Gc(_, pauses) => format!("{share} of the time in {}", lengths(&pauses.all)),
    }
}

/// `7 pauses, 1.05 s; p50 148 ms, p95 160 ms, worst 161 ms`
fn lengths(pauses: &Distribution) -> String {
    let [p50, p95] = pauses.quantiles([0.5, 0.95]).map(Option::unwrap_or_default);
    let worst = pauses.max().unwrap_or_default();
    format!(
        "{}, {}; p50 {p50}, p95 {p95}, worst {worst}",
        counted(pauses.count, "pause"),
        pauses.total
    )
}

fn collections(finding: &Finding, pauses: &Pauses) -> Vec<Vec<Line>> {
    let generations = pauses.by_generation.iter().map(|(generation, pauses)| {
        let generation = generation.map_or("unknown".into(), |number| number.to_string());
        Line::new(format!("generation {generation}: {}", lengths(pauses)), &None)
    });
    let is_other = |victim: &&Party| victim.conduct.activity != Activity::Running;
    let stalled: Vec<Party> = finding.victims.iter().filter(is_other).cloned().collect();
    vec![
        labelled("pauses", generations),
        labelled("in", wording::places(&finding.culprits)),
        labelled("stalled", wording::places(&stalled)),
    ]
}

pub fn evidence(finding: &Finding) -> Vec<Line> {
    let waiters = labelled(
        if finding.victims.len() == 1 { "waiter" } else { "waiters" },
        match &finding.cause {
            Cause::Lock(lock) | Cause::Inversion(lock) => {
                wording::places_at(lock, &finding.victims)
            }
            _ => wording::places(&finding.victims),
        },
    );
    let parts = match &finding.cause {
        Cause::Deadlock(deadlock) => {
            let is_behind = |victim: &&Party| {
                finding.culprits.iter().all(|culprit| culprit.thread.tid != victim.thread.tid)
            };
            let behind: Vec<Party> = finding.victims.iter().filter(is_behind).cloned().collect();
            vec![cycle(deadlock), labelled("behind", wording::places(&behind))]
        }
        Cause::Lock(lock) | Cause::Gil(lock) => {
            let doubt = (!finding.suspects.is_empty()).then(|| {
                let by = wording::names(&finding.suspects);
                Line::new(format!("too few samples to tell if {by} starved the holder"), &None)
            });
            vec![waiters, wording::holders(lock), labelled("ran", doubt)]
        }
        Cause::Gc(_, pauses) => collections(finding, pauses),
        Cause::Inversion(lock) => {
            let standing = [&finding.victims[0], &lock.holders[0]].map(wording::name_and_standing);
            let ranks = Line::new(standing.join(" waits for "), &None);
            vec![
                waiters,
                wording::holders(lock),
                labelled("ran", wording::rivals(&lock.starvers)),
                labelled("priority", [ranks]),
            ]
        }
        Cause::Chain { path, .. } => {
            let head = &finding.victims[0];
            let text = format!(
                "{}, {}",
                wording::name(&head.thread),
                wording::doing(head.conduct.activity, &path.links[0].0)
            );
            let mut links = wording::path(path);
            let on_the_way = links.iter_mut().zip(&finding.victims[1..path.links.len()]);
            on_the_way.for_each(|(line, party)| {
                *line = Line::new(line.text.trim_end_matches(" for").into(), &party.conduct.stack)
            });
            links.iter_mut().for_each(|line| line.label = "for");
            let others =
                labelled("likewise", wording::places(&finding.victims[path.links.len()..]));
            vec![labelled("waiter", [Line::new(text, &head.conduct.stack)]), links, others]
        }
        Cause::Cpu { rivals, pinned_to, culprits_delay } => {
            let worst_hit = Line::new(wording::name_and_standing(&finding.victims[0]), &None);
            let pinned = pinned_to
                .map(|cpu| Line::new(format!("the waiters may run only on CPU {cpu}"), &None));
            let besides = (*culprits_delay >= finding.cost)
                .then(|| format!("those who ran waited {culprits_delay} for a CPU themselves"));
            let standing = if finding.victims.len() == 1 {
                labelled("priority", [worst_hit])
            } else {
                labelled("affinity", pinned)
            };
            vec![
                waiters,
                labelled(
                    "ran",
                    competition(finding, rivals).into_iter().chain(wording::rivals(rivals)),
                ),
                standing,
                labelled("besides", besides.map(|text| Line::new(text, &None))),
            ]
        }
        Cause::Quota(_) | Cause::Disk => vec![waiters],
    };
    parts.into_iter().flatten().collect()
}

pub fn cycle(deadlock: &Deadlock) -> Vec<Line> {
    let holders = deadlock.steps.iter().cycle().skip(1);
    let lines = deadlock.steps.iter().zip(holders).map(|((party, lock), (holder, _))| {
        let [waiter, holder] = [party, holder].map(|party| wording::name(&party.thread));
        Line::new(
            format!("{waiter} wants {}, held by {holder}", printable(&lock.name)),
            &party.conduct.stack,
        )
    });
    labelled("cycle", lines)
}

/// What to make of a delay for which no thread is to blame.
fn competition(finding: &Finding, rivals: &[Party]) -> Option<Line> {
    let share = |counts: &dyn Fn(Tid) -> bool| {
        rivals.iter().filter(|rival| counts(rival.thread.tid)).map(|rival| rival.share).sum::<f64>()
    };
    let text = if !finding.culprits.is_empty() {
        return None;
    } else if share(&|tid| tid == Tid::IDLE) >= MOSTLY {
        "no other thread: the time went to leaving idle, to interrupts or to the hypervisor"
    } else if share(&|tid| finding.victims.iter().any(|victim| victim.thread.tid == tid)) >= MOSTLY
    {
        "no single culprit: they compete with each other, for too few CPUs"
    } else {
        "no single culprit"
    };
    Some(Line::new(text.into(), &None))
}
