use anyhow::Result;

use super::*;
use crate::diff::capture::{Analysed, compare_captures, request};
use crate::model::{Batch, Call, Capture, Contents, Feed, FileKind, Header, Nanos, Next, Pid};
use crate::model::{EventKind, Target, Window};
use crate::why::Scope;
use crate::why::tests::{TraceBuilder, socket};

/// It delivers all of a built trace at once.
struct BuiltFeed {
    header: Header,
    trace: TraceBuilder,
}

impl Feed for BuiltFeed {
    fn header(&self) -> &Header {
        &self.header
    }

    fn poll(&mut self, batch: &mut Batch) -> Result<Next> {
        batch.events.append(&mut self.trace.events);
        Ok(Next::Never)
    }

    fn checkpoint(&mut self, _: &mut Batch) -> Result<Capture> {
        let window = Window::new(self.header.start, self.trace.now());
        Ok(Capture { window, ..Capture::default() })
    }

    fn finish(&mut self, batch: &mut Batch) -> Result<Capture> {
        self.checkpoint(batch)
    }
}

/// One thread serves a request in each interval. The times are in milliseconds.
#[derive(Clone, Copy)]
struct Service {
    length: u64,
    interval: u64,
    parsing: u64,
    /// This is a sleep in the middle of each request.
    backoff: u64,
    /// This is one longer sleep, in the tenth request.
    hiccup: u64,
    has_calls: bool,
}

const HEALTHY: Service =
    Service { length: 20_000, interval: 100, parsing: 10, backoff: 2, hiccup: 0, has_calls: true };

impl Service {
    fn analysed(self) -> Analysed {
        let mut trace = TraceBuilder::new(1);
        for number in 0..self.length / self.interval {
            let backoff = self.backoff + if number == 10 { self.hiccup } else { 0 };
            trace.block_on(1, Call::Read, socket(FileKind::Accepted, 1));
            trace.pass(self.interval - self.parsing - 10 - self.backoff);
            trace.wake(1, 0).at(1, "c:read < serve < main");
            trace.compute(1, self.parsing, "parse < handle < serve < main");
            trace.nap(1, backoff, "c:usleep < retry < handle < serve < main");
            // The builder leaves the length of a sampled wait open.
            if let Some(EventKind::WaitSample(sample)) =
                trace.events.last_mut().map(|e| &mut e.kind)
            {
                sample.blocked = Nanos::millis(backoff);
                sample.weight = sample.blocked;
            }
            trace.compute(1, 10, "reply < handle < serve < main");
        }
        let target = Target { pids: vec![Pid(1)], ..Target::default() };
        let scope = Scope { target, ..Scope::default() };
        let contents = Contents {
            exact_states: true,
            calls: self.has_calls,
            cpu_sample_interval: Some(Nanos::millis(10)),
            ..request(&scope).events
        };
        let header = Header { contents, ..Header::default() };
        Analysed::read(&mut BuiltFeed { header, trace }, scope).unwrap()
    }
}

fn keys_with(before: Service, after: Service, options: Options) -> Vec<String> {
    let diff = compare_captures(before.analysed(), after.analysed(), options).unwrap();
    let changes = diff.changes.iter();
    changes.map(|change| format!("{} {}", change.direction.label(), change.key)).collect()
}

fn keys(before: Service, after: Service) -> Vec<String> {
    keys_with(before, after, USUAL)
}

#[test]
fn twice_the_length_or_the_load_is_no_change() {
    let (longer, busier) =
        (Service { length: 40_000, ..HEALTHY }, Service { interval: 50, ..HEALTHY });
    for other in [longer, busier] {
        assert_eq!(keys(HEALTHY, other), NONE);
        assert_eq!(keys(other, HEALTHY), NONE);
    }
    let by_length = Options { scaling: Scaling::Length, ..USUAL };
    assert!(keys_with(HEALTHY, busier, by_length)[0].starts_with("WORSE function:"));
}

#[test]
fn a_slower_function_is_named_even_if_half_the_load_hides_it_from_the_total() {
    let slower = Service { parsing: 20, interval: 200, ..HEALTHY };
    assert_eq!(keys(HEALTHY, slower), ["WORSE function:parse:t"]);
    assert_eq!(keys(slower, HEALTHY), ["BETTER function:parse:t"]);
}

#[test]
fn a_longer_wait_is_a_change_before_it_is_a_finding() {
    let slower = Service { backoff: 8, ..HEALTHY };
    let diff = compare_captures(HEALTHY.analysed(), slower.analysed(), USUAL).unwrap();
    assert_eq!(lines(&diff), ["WORSE t1 asleep: 400 ms to 1.60 s (4.0 times)"]);
    assert_eq!(diff.changes[0].stack[1], "retry");
}

#[test]
fn a_new_finding_is_not_repeated_as_a_reason() {
    let faulty = Service { backoff: 70, ..HEALTHY };
    assert_eq!(keys(HEALTHY, faulty), ["NEW sleep:retry"]);
    assert_eq!(keys(faulty, HEALTHY), ["GONE sleep:retry"]);
    assert_eq!(keys(faulty, Service { backoff: 75, ..HEALTHY }), NONE);
}

#[test]
fn a_finding_that_only_just_crosses_its_threshold_is_no_change() {
    let services = (20..70).step_by(4).map(|backoff| Service { backoff, ..HEALTHY });
    let has_finding = |service: &Service| keys(HEALTHY, *service)[0].starts_with("NEW sleep");
    let just_above = services.into_iter().find(has_finding).unwrap();
    let just_below = Service { backoff: just_above.backoff - 4, ..HEALTHY };
    assert!(!has_finding(&just_below));
    assert_eq!(keys(just_below, just_above), NONE);
}

#[test]
fn threads_that_are_held_up_have_not_got_better_at_running() {
    let stuck = Service { interval: 1_000, backoff: 970, ..HEALTHY };
    assert_eq!(keys(HEALTHY, stuck), ["NEW sleep:retry"]);
    assert_eq!(keys(stuck, HEALTHY), ["GONE sleep:retry"]);
}

#[test]
fn a_rare_stall_is_a_change_though_it_fills_one_block() {
    let stalled = Service { length: 3_000, hiccup: 500, ..HEALTHY };
    assert_eq!(keys(HEALTHY, stalled), ["NEW sleep:retry"]);
}

#[test]
fn what_only_one_file_can_see_is_no_change() {
    let faulty = Service { backoff: 70, ..HEALTHY };
    let blind = Service { has_calls: false, ..HEALTHY };
    let diff = compare_captures(blind.analysed(), faulty.analysed(), USUAL).unwrap();
    assert_eq!(lines(&diff), NONE);
    assert!(diff.notices[0].contains("only running and delay"), "{:?}", diff.notices);
}
