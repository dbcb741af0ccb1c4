//! `peeka watch`
//!
//! A `Watch` runs one `Session` of tracing after another: a new one begins when the target's cgroup
//! is replaced, or memory is short. Each session hands its incidents to the `Reporter`, which saves
//! and prints them on a thread of its own.

mod args;
mod metrics;
mod reporter;
mod session;
mod windows;

use std::process::ExitCode;

use anyhow::Result;

pub use self::args::Args;
use self::reporter::Reporter;
use self::session::{Lasting, Session};
use crate::analysis::metrics::Meter;
use crate::cli::capture::Live;
use crate::cli::capture::signals::Signals;
use crate::cli::exporter::{self, Exporter};
use crate::cli::files::Archive;
use crate::cli::http::Server;
use crate::cli::messages::warn;
use crate::live::{self, TargetCgroup, UntracedChildren};
use crate::model::{Nanos, Target, Timestamp};
use crate::watch::{CpuBudget, Detail, Detector};

/// The budgets and the target are looked at this often.
const REVIEW_INTERVAL: Nanos = Nanos::millis(250);
/// A target that is gone is looked for this often.
const SEARCH_INTERVAL: Nanos = Nanos::millis(500);
const LONGEST_RETRY_INTERVAL: Nanos = Nanos::millis(60_000);

pub fn run(args: Args) -> Result<ExitCode> {
    let target = args.target.target(!args.live.command.is_empty());
    let archive = Archive::open(&args.dir, args.max_size, args.max_age.into())?;
    let server = args.listen.map(exporter::listen).transpose()?;
    let signals = Signals::install()?;
    let cgroup = TargetCgroup::of(&target)?;
    let session = Session::start(&args, &target, Detail::Stacks)?;
    server.iter().try_for_each(exporter::announce)?;
    warn(format!("watching; incidents will be saved in {:?}", args.dir));
    UntracedChildren::of(&target).notice().into_iter().for_each(warn);
    let mut live = Live::begin(&args.live, signals, &target, session.start_time(), None)?;
    live.hide_progress();

    let meter = Meter::new(args.ready.into(), args.max_cgroups).with_watch(metrics::labels());
    let mut watch = Watch {
        args: &args,
        target: live.target_from_now_on(),
        cgroup,
        server,
        budget: CpuBudget::new(args.max_cpu, live::now(), live::own_cpu_time()),
        lasting: Lasting {
            detector: Detector::new(args.threshold),
            exporter: Exporter::new(meter),
            reporter: Reporter::start(archive, args.json)?,
        },
        review_due: live::now(),
        live,
    };
    let mut next = Some(session);
    while let Some(mut session) = next {
        let restart = watch.follow(&mut session)?;
        session.finish(&mut watch.lasting)?;
        live::give_back_memory();
        next = restart.map(|detail| watch.restart(detail)).transpose()?.flatten();
    }
    watch.lasting.reporter.finish();
    Ok(watch.live.exit_code())
}

struct Watch<'a> {
    args: &'a Args,
    target: Target,
    cgroup: Option<TargetCgroup>,
    live: Live,
    server: Option<Server>,
    budget: CpuBudget,
    lasting: Lasting,
    review_due: Timestamp,
}

impl Watch<'_> {
    /// Drives a session to its end. Returns the detail of the next, unless it is time to stop.
    fn follow(&mut self, session: &mut Session) -> Result<Option<Detail>> {
        while self.lasting.reporter.has_reader() {
            let pause = session.step(&mut self.lasting)?;
            if live::now() >= self.review_due {
                self.review_due = live::now() + REVIEW_INTERVAL;
                if let Some(detail) = self.review(session)? {
                    return Ok(Some(detail));
                }
            }
            if !self.wait(pause, Some(session))? {
                break;
            }
        }
        Ok(None)
    }

    /// Answers scrapes for at most this time, and tells whether the watch goes on.
    fn wait(&mut self, time: Nanos, mut session: Option<&mut Session>) -> Result<bool> {
        let Some(server) = self.server.as_mut().filter(|_| time > Nanos::ZERO) else {
            return Ok(self.live.pause(time));
        };
        let Lasting { exporter, reporter, .. } = &mut self.lasting;
        server.exchange(time.into(), || {
            match &mut session {
                Some(session) if exporter.is_stale() => session.read_totals(exporter)?,
                Some(_) => {}
                None => exporter.forget_page(),
            }
            exporter.meter.set_unsaved_incidents(reporter.unsaved_incidents());
            Ok(exporter.page())
        })?;
        Ok(self.live.pause(Nanos::ZERO))
    }

    /// Returns the detail of the next session, if this one must end.
    fn review(&mut self, session: &mut Session) -> Result<Option<Detail>> {
        if self.cgroup.as_ref().is_some_and(TargetCgroup::is_gone) {
            warn("the target's cgroup is gone");
            return Ok(Some(session.detail()));
        }
        let must_rest = self.budget.calls_for_rest(live::now(), live::own_cpu_time());
        session.set_resting(must_rest, self.args.max_cpu, &mut self.lasting)?;

        let (memory, limit) = (live::own_memory()?, self.args.max_memory);
        let next = session.detail().next(live::now() - session.start_time(), memory > limit);
        let cause = format!("{memory} of memory is over --max-memory {limit}");
        match next {
            Some(Detail::Stacks) if memory > limit => warn(format!("{cause}; starting afresh")),
            Some(Detail::Stacks) => warn("trying again with all detail"),
            Some(Detail::Events) => warn(format!("{cause}; for an hour, incidents have no stacks")),
            Some(Detail::Totals) => warn(format!("{cause}; for an hour, no incident is noticed")),
            None => {}
        }
        Ok(next)
    }

    /// Starts a session as soon as it can. Returns `None` if it is time to stop first.
    fn restart(&mut self, detail: Detail) -> Result<Option<Session>> {
        let (mut last_error, mut pause) = (String::new(), SEARCH_INTERVAL);
        let mut blind_since = live::now();
        while !live::has_exited(&self.target) {
            let target = live::without_exited(&self.target);
            let attempt = TargetCgroup::of(&target).and_then(|cgroup| {
                // Loading the programs costs far more than looking for a cgroup.
                pause = pause.scaled(2.0).min(LONGEST_RETRY_INTERVAL);
                Ok((cgroup, Session::start(self.args, &target, detail)?))
            });
            let blind = live::now() - std::mem::replace(&mut blind_since, live::now());
            self.lasting.exporter.meter.add_blind_time(blind);
            match attempt {
                Ok((cgroup, session)) => {
                    warn("watching again");
                    self.cgroup = cgroup;
                    return Ok(Some(session));
                }
                Err(error) if format!("{error:#}") == last_error => {}
                Err(error) => {
                    last_error = format!("{error:#}");
                    warn(format!("waiting, as {last_error}"));
                }
            }
            let next_attempt = live::now() + pause;
            while live::now() < next_attempt {
                if !self.wait(next_attempt - live::now(), None)? {
                    return Ok(None);
                }
            }
        }
        Ok(None)
    }
}
