//! peeka has no library, so the modules that parse are compiled in here, without BPF or the CLI.

#[path = "../../src/account/mod.rs"]
pub mod account;
#[path = "../../src/known_frames/mod.rs"]
pub mod known_frames;
#[path = "../../src/model/mod.rs"]
pub mod model;
#[path = "../../src/perfetto_schema.rs"]
pub mod perfetto_schema;
#[path = "../../src/diff/profile/mod.rs"]
pub mod profile;
#[path = "../../src/runtimes/mod.rs"]
pub mod runtimes;
#[path = "../../src/symbols/mod.rs"]
pub mod symbols;
#[path = "../../src/trace/mod.rs"]
pub mod trace;

use std::io::Cursor;

use model::*;

/// Reads a file as the reports do: for its samples alone, whole, and then its later half for one
/// process.
pub fn replay(file: &[u8]) {
    let cpu_sample_interval = Some(Contents::USUAL_SAMPLE_INTERVAL);
    let events = Contents { cpu_sample_interval, ..Contents::default() };
    replay_for(file, &Request { events, ..Request::default() }, Window::ALWAYS);

    let Some(whole) = replay_part(file, Target::default(), Window::ALWAYS) else { return };
    let target = Target { pids: vec![Pid(800)], children: true, ..Target::default() };
    replay_part(file, target, Window { start: whole.start + Nanos(whole.length().0 / 2), ..whole });
}

fn replay_part(file: &[u8], target: Target, time: Window) -> Option<Window> {
    let (switches, wakeups, wakings, migrations, wait_samples) = (true, true, true, true, true);
    let request = Request {
        target,
        totals: Some(TotalsRequest::with(Some((Metric::Delay, Per::Thread)))),
        slices: Some(SliceFilter::default()),
        events: Contents {
            switches,
            wakeups,
            wakings,
            migrations,
            wait_samples,
            cpu_sample_interval: Some(Contents::USUAL_SAMPLE_INTERVAL),
            ..Contents::default()
        },
        ..Request::default()
    };
    replay_for(file, &request, time)
}

fn replay_for(file: &[u8], request: &Request, time: Window) -> Option<Window> {
    let mut feed = trace::replay(Cursor::new(file.to_vec()), request, time).ok()?;
    let (mut batch, mut latest) = (Batch::default(), feed.header().start);
    loop {
        batch.events.clear();
        let next = feed.poll(&mut batch).ok()?;
        for event in &batch.events {
            assert!(event.time >= latest, "{event:?} follows {latest:?}");
            latest = event.time;
        }
        if next == Next::Never {
            break;
        }
    }
    let window = feed.finish(&mut batch).ok()?.window;
    for ThreadTotals { thread, totals, .. } in &batch.threads {
        assert!(totals.time.total() <= window.length(), "{thread:?}: {totals:?} in {window:?}");
        totals.distribution.quantiles([0.5, 0.99]);
    }
    Some(window)
}
