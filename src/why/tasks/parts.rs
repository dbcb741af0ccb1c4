//! Puts each group of tasks into the form that a report has for a group of threads.

use std::cmp::Reverse;

use super::account::{TaskAccount, TaskGroup};
use super::purpose::Purpose;
use super::resource::TaskAt;
use crate::model::text::printable;
use crate::model::{Nanos, TaskState};
use crate::why::report::words::part_name;
use crate::why::report::{AccountPart, GroupAccount, PartReason, PeriodSummary, SampledTasks};
use crate::why::stats::group_by;

/// The smaller parts of a group are added up as one.
const MAX_PARTS: usize = 32;

pub fn group_accounts(account: &TaskAccount) -> Vec<GroupAccount> {
    let process = account.process;
    let of_group = |group: &TaskGroup| {
        let purposes = [Purpose::Idle, Purpose::Working, Purpose::Undecided];
        let [idle, working, undecided] = purposes.map(|purpose| group.time_for(purpose));
        let on_average = (idle + working + undecided).share_of(process.observed);
        GroupAccount {
            name: printable(&group.crowd.entry).into_owned(),
            function: None,
            threads: (on_average.round() as usize).max(1),
            tids: Vec::new(),
            tasks: Some(SampledTasks { kind: process.kind, pid: process.pid }),
            idle,
            working,
            undecided,
            saturated: group.saturated,
            periods: PeriodSummary::default(),
            parts: parts(group),
        }
    };
    account.groups.iter().map(of_group).collect()
}

fn parts(group: &TaskGroup) -> Vec<AccountPart> {
    // Work is spread over many functions, so only waits are told apart by theirs.
    let alike = group_by(
        &group.work,
        |(_, time)| *time,
        |(at, _)| {
            let (reason, detail) = reason_for(at);
            let is_wait = !matches!(reason, PartReason::Running | PartReason::Cpu | PartReason::Gc);
            (reason, detail, at.site.own_function().filter(|_| is_wait))
        },
    );
    let mut parts = Vec::new();
    for each in alike {
        let by_function = group_by(each.items, |(_, time)| *time, |(at, _)| at.site.own_function());
        let (usual, _) = by_function[0].heaviest();
        parts.push(part(usual, each.time));
    }
    if parts.len() > MAX_PARTS {
        let time = parts.drain(MAX_PARTS..).map(|part| part.time).sum();
        let detail = Some("in other places".into());
        parts.push(AccountPart {
            reason: PartReason::Other,
            detail,
            time,
            tail: None,
            stack: None,
        });
        parts.sort_by_key(|part| Reverse(part.time));
    }
    parts
}

fn part(at: &TaskAt, time: Nanos) -> AccountPart {
    let (reason, detail) = reason_for(at);
    AccountPart { reason, detail, time, tail: None, stack: at.site.stack.clone() }
}

fn reason_for(at: &TaskAt) -> (PartReason, Option<String>) {
    let kind = at.task.task.kind;
    let name = at.awaits.as_ref().and_then(|key| key.name.clone());
    let state =
        if at.site.is_held_up_by_collector() { TaskState::Collector } else { at.site.state };
    match state {
        TaskState::Running => (PartReason::Running, None),
        TaskState::Runnable => (PartReason::Cpu, Some(kind.processor().into())),
        TaskState::Mutex | TaskState::RwLock => (PartReason::Lock, name),
        TaskState::Send => (PartReason::Pool, Some(format!("room in a {}", kind.queue()))),
        TaskState::Slot => (PartReason::Pool, None),
        TaskState::Receive => (PartReason::Thread, Some(format!("a {}", kind.queue()))),
        TaskState::Condition | TaskState::Join => {
            (PartReason::Thread, Some(format!("other {}s", kind.noun())))
        }
        TaskState::Sleep => (PartReason::Sleep, None),
        TaskState::Client => (PartReason::Peer, Some("its client".into())),
        TaskState::Connect | TaskState::Read | TaskState::Answer | TaskState::Write => {
            (PartReason::Peer, name)
        }
        TaskState::Collector => (PartReason::Gc, Some("assisting the collector".into())),
        TaskState::SystemCall => (PartReason::Other, Some("in a system call".into())),
        TaskState::Other => (PartReason::Other, None),
    }
}

/// `asleep`, `waiting for 127.0.0.1:5432`
pub fn doing(at: &TaskAt) -> String {
    part_name(&part(at, Nanos::ZERO))
}
