//! The page of `serve`, in Prometheus's text format. docs/serve.md lists the metrics.

use std::fmt;
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, NoLabelSet, prometheus_text};
use prometheus_client::metrics::{MetricType, counter::ConstCounter};
use prometheus_client::registry::Registry;
pub use prometheus_text::CONTENT_TYPE;

use crate::analysis::metrics::{Counters, DELAY_BOUNDS, Metrics};
use crate::model::text::printable;
use crate::model::{Nanos, Ready};

type Labels = Vec<(&'static str, String)>;
type TimeOf = fn(&Counters) -> Duration;

const TIMES: [(&str, &str, TimeOf); 4] = [
    ("run", "Time that threads spent on a CPU.", |of| of.run),
    ("wait", "Time that threads spent off CPU, for any reason.", |of| of.wait),
    ("runnable", "Time that threads waited for a free CPU.", |of| of.runnable),
    ("throttled", "Time that threads waited for their cgroup's CPU quota.", |of| of.throttled),
];

pub fn page(metrics: &Metrics) -> String {
    let mut registry = Registry::with_prefix("peeka");
    registry.register_collector(Box::new(metrics.clone()));
    let mut page = String::new();
    prometheus_text::encode(&mut page, &registry).expect("a string takes any text");
    page
}

impl Collector for Metrics {
    fn encode(&self, mut out: DescriptorEncoder<'_>) -> fmt::Result {
        let labels = |path: &str, name: &str| {
            vec![("cgroup", printable(path).into()), ("name", printable(name).into())]
        };
        let named = (self.cgroups.iter())
            .map(|(path, of)| (labels(path, &of.cgroup.short_name()), &of.counters));
        // No path can be mistaken for these, as every path starts with a slash.
        let rest = [("other", &self.other), ("unknown", &self.unknown)];
        let cgroups: Vec<_> =
            named.chain(rest.map(|(name, of)| (labels(name, name), of))).collect();
        encode_counters(&mut out, "", &[(Labels::new(), &self.host)])?;
        encode_counters(&mut out, "cgroup_", &cgroups)?;

        for (name, help, count) in [
            ("lost_events", "Delays that are missing from the histograms.", self.lost_events),
            ("unknown_slices", "Slices that lack a scheduler event.", self.unknown_slices),
            ("untracked_tasks", "Threads left out, past --max-tasks.", self.untracked_tasks),
        ] {
            let encoder = out.encode_descriptor(name, help, None, MetricType::Counter)?;
            ConstCounter::new(count).encode(encoder)?;
        }
        let help = "Cgroups past --max-cgroups, which add up as \"other\".";
        out.encode_descriptor("other_cgroups", help, None, MetricType::Gauge)?
            .encode_gauge(&self.other_cgroups)?;

        let ready = if self.ready == Ready::Waking { "waking" } else { "wakeup" };
        let help = "The version of peeka, and the event at which a delay begins.";
        out.encode_descriptor("build", help, None, MetricType::Info)?
            .encode_info(&[("version", env!("CARGO_PKG_VERSION")), ("ready", ready)])
    }
}

fn encode_counters(
    out: &mut DescriptorEncoder<'_>,
    scope: &str,
    series: &[(Labels, &Counters)],
) -> fmt::Result {
    let name = format!("{scope}runqueue_delay_seconds");
    let help = "Time from when a thread is ready until it runs, throttling included.";
    let mut family = out.encode_descriptor(&name, help, None, MetricType::Histogram)?;
    for (labels, of) in series {
        let bounds = DELAY_BOUNDS.map(|bits| Nanos(1 << bits).as_secs_f64());
        let buckets: Vec<_> = bounds.chain([f64::INFINITY]).zip(of.delays).collect();
        let (sum, count) = (of.delay.as_secs_f64(), of.delays.iter().sum());
        family.encode_family(labels)?.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
    }

    for (name, help, time_of) in TIMES {
        let name = format!("{scope}{name}_seconds");
        let mut family = out.encode_descriptor(&name, help, None, MetricType::Counter)?;
        for (labels, of) in series {
            ConstCounter::new(time_of(of).as_secs_f64()).encode(family.encode_family(labels)?)?;
        }
    }

    let (name, help) = (format!("{scope}switches"), "Times that a thread left a CPU.");
    let mut family = out.encode_descriptor(&name, help, None, MetricType::Counter)?;
    for (labels, of) in series {
        for (kind, count) in [("voluntary", of.voluntary), ("involuntary", of.involuntary)] {
            let labels = [labels.as_slice(), &[("kind", kind.into())]].concat();
            ConstCounter::new(count).encode(family.encode_family(&labels)?)?;
        }
    }
    Ok(())
}
