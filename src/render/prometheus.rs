//! The page of `serve` and `watch`, in Prometheus's text format. docs/serve.md lists the metrics.

use std::fmt;
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, NoLabelSet, prometheus_text};
use prometheus_client::metrics::{MetricType, counter::ConstCounter};
use prometheus_client::registry::Registry;
pub use prometheus_text::CONTENT_TYPE;

use crate::analysis::metrics::{CgroupCounters, Counters, DELAY_BOUNDS, Metrics, WatchLabels};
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
        let named = self.cgroups.values().map(|of| (labels_of(of), &of.counters));
        // No path can be mistaken for these, as every path starts with a slash.
        let rest = [("other", &self.other), ("unknown", &self.unknown)];
        let cgroups: Vec<_> = named
            .chain(
                rest.map(|(name, of)| (vec![("cgroup", name.into()), ("name", name.into())], of)),
            )
            .collect();
        for (scope, series) in [("", &[(Labels::new(), &self.host)][..]), ("cgroup_", &cgroups)] {
            encode_counters(&mut out, scope, series)?;
            if let Some(labels) = &self.watch_labels {
                encode_causes(&mut out, scope, series, labels)?;
            }
        }
        if self.watch_labels.is_some() {
            encode_health_of_watch(&mut out, self)?;
        }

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

fn labels_of(of: &CgroupCounters) -> Labels {
    let mut labels = vec![("cgroup", of.cgroup.path.clone()), ("name", of.cgroup.short_name())];
    if let Some(container) = &of.container {
        labels.extend(container.name.clone().map(|name| ("container", name)));
        if let Some(pod) = &container.pod {
            labels.extend([("namespace", pod.namespace.clone()), ("pod", pod.name.clone())]);
        }
    }
    labels.into_iter().map(|(label, value)| (label, printable(&value).into())).collect()
}

fn with_label(labels: &Labels, label: &'static str, value: &str) -> Labels {
    [labels.as_slice(), &[(label, value.into())]].concat()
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
            let labels = with_label(labels, "kind", kind);
            ConstCounter::new(count).encode(family.encode_family(&labels)?)?;
        }
    }
    Ok(())
}

fn encode_causes(
    out: &mut DescriptorEncoder<'_>,
    scope: &str,
    series: &[(Labels, &Counters)],
    WatchLabels { reasons, kinds }: &WatchLabels,
) -> fmt::Result {
    let name = format!("{scope}lost_seconds");
    let help = "Time that threads waited in the middle of their work.";
    let mut family = out.encode_descriptor(&name, help, None, MetricType::Counter)?;
    for (labels, of) in series {
        for reason in reasons {
            let lost = ConstCounter::new(of.lost.get(reason).map_or(0.0, Duration::as_secs_f64));
            lost.encode(family.encode_family(&with_label(labels, "reason", reason))?)?;
        }
    }

    let (name, help) = (format!("{scope}incidents"), "Incidents, by the kind of their cause.");
    let mut family = out.encode_descriptor(&name, help, None, MetricType::Counter)?;
    for (labels, of) in series {
        for kind in kinds {
            let count = ConstCounter::new(of.incidents.get(kind).copied().unwrap_or(0));
            count.encode(family.encode_family(&with_label(labels, "kind", kind))?)?;
        }
    }
    Ok(())
}

fn encode_health_of_watch(out: &mut DescriptorEncoder<'_>, metrics: &Metrics) -> fmt::Result {
    let help = "Time in which watch could notice no incident.";
    let encoder = out.encode_descriptor("blind_seconds", help, None, MetricType::Counter)?;
    ConstCounter::new(metrics.blind.as_secs_f64()).encode(encoder)?;

    let help = "Incidents whose recording could not be saved.";
    let encoder = out.encode_descriptor("unsaved_incidents", help, None, MetricType::Counter)?;
    ConstCounter::new(metrics.unsaved_incidents).encode(encoder)
}
