//! The thread that drives a feed, and reports on it every second.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;

use anyhow::Result;

use super::Plan;
use super::report::{Analyses, End, Report};
use crate::live::{self, LiveFeed, UntracedChildren};
use crate::model::{Batch, Feed, Nanos, Next, OpenWaits, Timestamp};
use crate::trace;

const FIRST_REPORT: Nanos = Nanos::millis(250);
const REPORT_INTERVAL: Nanos = Nanos::millis(1_000);

pub enum Order {
    Report,
    /// Ends the capture with a last report.
    Stop,
}

/// Dropping it abandons the capture.
pub struct Capturing(Sender<Order>);

impl Capturing {
    pub fn start(plan: Plan, send: impl Fn(Result<Report>) + Send + 'static) -> Result<Self> {
        let (orders, inbox) = mpsc::channel();
        thread::Builder::new().name("peeka-capture".into()).spawn(move || {
            capture(&plan, &inbox, |report| send(Ok(report))).unwrap_or_else(|e| send(Err(e)));
        })?;
        Ok(Self(orders))
    }

    pub fn order(&self, order: Order) {
        // A capture that has ended has sent its last report.
        let _ = self.0.send(order);
    }
}

fn capture(plan: &Plan, orders: &Receiver<Order>, send: impl Fn(Report)) -> Result<()> {
    let request = Analyses::request(plan);
    let children = plan.input.is_none().then(|| UntracedChildren::of(&plan.request.target));
    let children_notice = children.and_then(|children| children.notice());
    let (mut feed, mut due): (Box<dyn Feed>, _) = match &plan.input {
        Some((path, time)) => (trace::open(path, &request, *time)?, Timestamp::MAX),
        None => (Box::new(LiveFeed::start(&request, &plan.options)?), live::now() + FIRST_REPORT),
    };
    let mut analyses = Analyses::new(plan, feed.header());
    let mut batch = Batch::default();
    let end = loop {
        let next = feed.poll(&mut batch)?;
        analyses.take(&mut batch);
        let Next::After(pause) = next else { break End::OfFile };
        match orders.recv_timeout(pause.into()) {
            Ok(Order::Report) => due = live::now(),
            Ok(Order::Stop) => break End::Stopped,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        if live::now() >= due {
            if live::has_exited(&plan.request.target) {
                break End::TargetExited;
            }
            due = live::now() + REPORT_INTERVAL;
            let mut capture = feed.checkpoint(&mut batch)?;
            capture.notices.extend(children_notice.clone());
            analyses.take(&mut batch);
            analyses.merge_exited();
            let open_waits = feed.open_waits(OpenWaits::All, &mut batch)?;
            analyses.take(&mut batch);
            send(analyses.report(capture, &open_waits, None));
        }
    };
    let capture = feed.finish(&mut batch)?;
    analyses.take(&mut batch);
    send(analyses.report(capture, &[], Some(end)));
    Ok(())
}
