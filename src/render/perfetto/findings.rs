//! The findings of `why`, as a group of tracks. Each has one slice, as long as the capture.

use std::io::{self, Write};

use super::packets::{slice, text_annotation, time_annotation, write_packet};
use crate::perfetto_schema::{Annotation, ORDER_BY_RANK, TracePacket, TrackDescriptor, TrackEvent};
use crate::why::report::{Finding, Report, ThreadShare};

/// The ids of the findings' tracks follow this one. Those of threads count from 1.
const GROUP_TRACK: u64 = 1 << 48;
const MAX_LISTED_THREADS: usize = 20;

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    if report.findings.is_empty() {
        return Ok(());
    }
    let group = TrackDescriptor {
        uuid: GROUP_TRACK,
        name: Some("Findings".into()),
        child_ordering: Some(ORDER_BY_RANK),
        ..Default::default()
    };
    write_packet(out, TracePacket { track_descriptor: Some(group), ..Default::default() })?;
    for (rank, finding) in (1..).zip(&report.findings) {
        let track = TrackDescriptor {
            uuid: GROUP_TRACK + rank as u64,
            name: Some(format!("{rank}. {}", finding.summary.label)),
            parent_uuid: Some(GROUP_TRACK),
            sibling_order_rank: Some(rank),
            ..Default::default()
        };
        let event = TrackEvent {
            track_uuid: track.uuid,
            name: Some(finding.summary.to_string()),
            categories: vec!["finding".into()],
            annotations: details(finding),
            ..Default::default()
        };
        write_packet(out, TracePacket { track_descriptor: Some(track), ..Default::default() })?;
        for packet in slice(report.window, event) {
            write_packet(out, packet)?;
        }
    }
    Ok(())
}

fn details(finding: &Finding) -> Vec<Annotation> {
    let mut details = vec![
        text_annotation("kind", finding.kind),
        text_annotation("key", &finding.key.to_string()),
        time_annotation("cost_ns", finding.loss.cost),
    ];
    if let Some(cause) = &finding.explained_by {
        details.push(text_annotation("explained_by", &cause.to_string()));
    }
    for (name, threads) in [("victims", &finding.loss.victims), ("culprits", &finding.culprits)] {
        if !threads.is_empty() {
            details.push(text_annotation(name, &listed(threads)));
        }
    }
    for (number, line) in (1..).zip(&finding.evidence) {
        let calls = line.calls.join(" < ");
        let parts = [line.label, line.text.trim(), &calls];
        let text = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(" ");
        details.push(text_annotation(&format!("evidence_{number}"), &text));
    }
    details
}

fn listed(threads: &[ThreadShare]) -> String {
    let name = |share: &ThreadShare| format!("{}:{}", share.thread.comm, share.thread.tid);
    let mut names: Vec<_> = threads.iter().take(MAX_LISTED_THREADS).map(name).collect();
    if threads.len() > MAX_LISTED_THREADS {
        names.push(format!("and {} more", threads.len() - MAX_LISTED_THREADS));
    }
    names.join(", ")
}
