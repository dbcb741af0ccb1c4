//! The account and the findings of a runtime's tasks, on built sweeps.

use std::sync::Arc;

use super::{TraceBuilder, kinds, says, verdict};
use crate::model::fixtures::Stacks;
use crate::model::*;
use crate::why::report::{GroupAccount, PartReason, Report};

const SWEEPS: u64 = 100;
const INTERVAL_MILLIS: u64 = 20;
const SERVE: &str = "net/http.(*conn).serve";
const HANDLER: &str = "main.handle < net/http.serverHandler.ServeHTTP < net/http.(*conn).serve";

/// One sweep that is being built.
struct Scene<'a> {
    number: u64,
    now: Timestamp,
    sweep: TaskSweep,
    stacks: &'a mut Stacks,
    /// The stack of an on-CPU sample that comes with it.
    on_cpu: Option<String>,
}

impl Scene<'_> {
    /// Adds a task whose wait has just begun. The last frame is its entry.
    fn task(&mut self, id: u64, state: TaskState, stack: &str) -> &mut Self {
        let entry = stack.rsplit(" < ").next().unwrap().into();
        self.sweep.stacks.push(Some(self.stacks.get(stack)));
        let stack = Some(self.sweep.stacks.len() - 1).filter(|_| state != TaskState::Running);
        let (id, since) = (Some(TaskId(id)), Some(self.now));
        self.sweep.samples.push(TaskSample {
            id,
            count: 1,
            entry,
            state,
            stack,
            resource: None,
            since,
        });
        self
    }

    fn last(&mut self) -> &mut TaskSample {
        self.sweep.samples.last_mut().unwrap()
    }

    /// Each of the last task's waits lasts for this many sweeps.
    fn lasting(&mut self, sweeps: u64) -> &mut Self {
        self.last().since = Some(self.now - Nanos::millis(self.number % sweeps * INTERVAL_MILLIS));
        self
    }

    fn resource(&mut self, name: &str) -> usize {
        let resources = &mut self.sweep.resources;
        let known = resources.iter().position(|each| each.name.as_deref() == Some(name));
        known.unwrap_or_else(|| {
            resources.push(Resource {
                name: Some(name.into()),
                capacity: Some(4),
                ..Resource::default()
            });
            resources.len() - 1
        })
    }

    fn awaits(&mut self, name: &str) -> &mut Self {
        self.last().resource = Some(self.resource(name));
        self
    }

    fn holds(&mut self, name: &str) -> &mut Self {
        let TaskSample { id, entry, state, stack, resource, .. } = self.last().clone();
        let held = self.resource(name);
        self.sweep.resources[held].holders.push(TaskHolder { id, entry, state, stack, resource });
        self
    }

    fn handler(&mut self, id: u64, state: TaskState, calls: &str) -> &mut Self {
        self.task(id, state, &format!("{calls} < {HANDLER}"))
    }

    fn idle_connection(&mut self, id: u64) -> &mut Self {
        self.task(id, TaskState::Client, &format!("net.(*conn).Read < {SERVE}"))
    }
}

fn report(build: impl Fn(&mut Scene)) -> Report {
    let mut trace = TraceBuilder::new(1);
    trace.sleep(1);
    let mut stacks = Stacks::default();
    for number in 0..SWEEPS {
        let sweep = TaskSweep {
            pid: Pid(1),
            kind: TaskKind::Goroutine,
            interval: Nanos::millis(INTERVAL_MILLIS),
            stacks: Vec::new(),
            resources: Vec::new(),
            samples: Vec::new(),
            pauses: Vec::new(),
        };
        let now = trace.pass(INTERVAL_MILLIS).now();
        let mut scene = Scene { number, now, sweep, stacks: &mut stacks, on_cpu: None };
        build(&mut scene);
        let Scene { sweep, on_cpu, .. } = scene;
        trace.push(1, EventKind::Tasks(Arc::new(sweep)));
        if let Some(stack) = on_cpu {
            trace.sample(1, &stacks.get(&stack));
        }
    }
    trace.report()
}

fn group<'a>(report: &'a Report, name: &str) -> &'a GroupAccount {
    report.groups.iter().find(|group| group.name == name).unwrap()
}

/// A group's idle, working and undecided milliseconds.
fn division(report: &Report, name: &str) -> [u64; 3] {
    let group = group(report, name);
    assert_eq!(group.parts.iter().map(|part| part.time).sum::<Nanos>(), group.working);
    [group.idle, group.working, group.undecided].map(|time| time.0 / 1_000_000)
}

#[test]
fn a_lock_names_its_holder_and_an_outer_lock_stands_under_it() {
    let report = report(|scene| {
        scene
            .task(7, TaskState::Sleep, "time.Sleep < main.flush < main.committer")
            .holds("main.inner");
        scene.handler(8, TaskState::Mutex, "main.post").awaits("main.inner").holds("main.outer");
        for id in 10..14 {
            scene.handler(id, TaskState::Mutex, "main.balance").awaits("main.outer");
        }
    });
    assert_eq!(kinds(&report), ["lock", "lock"]);
    assert_eq!(
        verdict(&report),
        "LOCK main.inner (mutex): 1 goroutine waited about 2.00 s for it (sampled), 20% of its work"
    );
    assert!(says(&report, "main.committer [goroutine 7], 100% of the wait, asleep"));
    assert_eq!(report.findings[1].explained_by.as_ref(), Some(&report.findings[0].key));
    let culprit = serde_json::to_value(&report.findings[0].culprits[0]).unwrap();
    assert!(culprit["goroutine"] == 7 && culprit.get("tid").is_none(), "{culprit}");
    assert_eq!(division(&report, "main.committer"), [0, 2000, 0]);
}

#[test]
fn a_lock_that_a_few_sweeps_meet_is_no_finding() {
    let report = report(|scene| match scene.number % 40 {
        0 => _ = scene.handler(1, TaskState::Mutex, "main.balance").awaits("main.lock"),
        _ => _ = scene.idle_connection(1),
    });
    assert_eq!(kinds(&report), [""; 0]);
    assert_eq!(division(&report, SERVE), [1940, 60, 0]);
}

#[test]
fn a_workers_home_is_idle_and_what_lies_deeper_is_work() {
    let report = report(|scene| {
        match scene.number % 4 {
            0 => scene.task(1, TaskState::Sleep, "time.Sleep < main.retry < main.worker"),
            _ => scene.task(1, TaskState::Condition, "sync.(*Cond).Wait < main.pop < main.worker"),
        };
        scene.task(2, TaskState::Sleep, "time.Sleep < main.ticker");
        scene
            .task(3, TaskState::Read, "net.(*conn).Read < main.subscribe")
            .awaits("bus:1")
            .lasting(SWEEPS);
        scene.task(100 + scene.number, TaskState::Sleep, "time.Sleep < main.job");
    });
    assert_eq!(kinds(&report), [""; 0]);
    assert_eq!(division(&report, "main.worker"), [1500, 500, 0]);
    assert_eq!(group(&report, "main.worker").saturated, 0.25);
    assert_eq!(division(&report, "main.ticker"), [2000, 0, 0]);
    assert_eq!(division(&report, "main.subscribe"), [0, 0, 2000]);
    assert_eq!(division(&report, "main.job"), [0, 2000, 0]);
}

#[test]
fn a_full_queue_is_a_pool_only_where_it_holds_work_back() {
    let with_taker = report(|scene| {
        scene.task(1, TaskState::Send, "main.enqueue < main.producer").awaits("queue");
        scene.task(2, TaskState::Sleep, "time.Sleep < main.ship < main.drain").holds("queue");
    });
    assert!(
        verdict(&with_taker).starts_with("POOL full channel of 4 in main.enqueue: 1 goroutine")
    );
    assert!(says(&with_taker, "main.drain [goroutine 2], 100% of the wait, asleep"));

    let healthy = report(|scene| {
        scene.task(1, TaskState::Send, "main.fillBucket").awaits("tokens");
        scene.handler(2, TaskState::Sleep, "time.Sleep").holds("tokens");
        for id in 3..9 {
            scene.task(id, TaskState::Send, "main.leaked").awaits("abandoned").lasting(SWEEPS);
            scene.task(10 + id, TaskState::Receive, "main.worker").awaits("jobs");
        }
    });
    assert_eq!(kinds(&healthy), [""; 0]);
}

#[test]
fn an_exhausted_pool_shows_what_the_others_do() {
    let report = report(|scene| {
        scene.handler(1, TaskState::Answer, "main.query").awaits("db:5432");
        for id in 2..6 {
            scene.handler(id, TaskState::Slot, "database/sql.(*DB).conn < main.query").awaits("db");
        }
    });
    assert!(verdict(&report).starts_with("POOL exhausted pool in main.query: 4 goroutines"));
    assert!(says(&report, "100% of the rest, waiting for db:5432"));
}

#[test]
fn a_peer_is_a_finding_only_if_it_is_slow_and_delays_somebody() {
    let asking = |sweeps| {
        report(|scene| {
            scene.handler(1, TaskState::Answer, "main.fetch").awaits("api:80").lasting(sweeps);
            scene.task(2, TaskState::Answer, "main.longPoll").awaits("hub:80").lasting(SWEEPS);
        })
    };
    assert_eq!(kinds(&asking(1)), [""; 0]);
    assert_eq!(kinds(&asking(10)), ["peer"]);
    assert!(
        verdict(&asking(10))
            .starts_with("PEER api:80: 1 goroutine waited about 2.00 s for its answers")
    );
}

#[test]
fn assists_name_who_allocates_and_runnable_tasks_wait_for_a_p() {
    let assisting = |every| {
        report(|scene| {
            scene.handler(1, TaskState::Running, "main.decode");
            scene.handler(2, TaskState::Runnable, "main.decode");
            let leaf =
                if scene.number % every == 1 { "runtime.gcAssistAlloc" } else { "runtime.memmove" };
            scene.on_cpu = Some(format!("{leaf} < main.decode < {HANDLER}"));
            scene.sweep.pauses.push(Nanos::micros(100));
        })
    };
    let rarely = assisting(50);
    assert_eq!(kinds(&rarely), [""; 0]);
    let for_cpu =
        group(&rarely, SERVE).parts.iter().find(|part| part.reason == PartReason::Cpu).unwrap();
    assert_eq!((for_cpu.detail.as_deref(), for_cpu.time), (Some("a P"), Nanos::millis(2000)));

    let often = assisting(2);
    assert!(verdict(&often).contains("assisted it for about 1.00 s (sampled), 25% of their work"));
    assert!(often.findings[0].evidence[0].calls.contains(&"main.decode".into()));
}

#[test]
fn long_pauses_are_a_finding_without_any_assist() {
    let report = report(|scene| {
        scene.idle_connection(1);
        scene.sweep.pauses.extend((scene.number % 25 == 0).then_some(Nanos::millis(40)));
    });
    assert!(verdict(&report).starts_with("GC of process 1: 8% of the time in 4 pauses"));
}

#[test]
fn a_flood_of_resources_loses_neither_time_nor_the_one_that_matters() {
    let report = report(|scene| {
        scene.handler(1, TaskState::Mutex, "main.balance").awaits("main.lock").lasting(10);
        for id in 2..60 {
            let name = format!("{}-{id}", scene.number);
            scene.handler(id, TaskState::Mutex, "main.touch").awaits(&name);
        }
    });
    assert_eq!(kinds(&report), ["lock"]);
    assert_eq!(division(&report, SERVE), [0, 59 * 2000, 0]);
}
