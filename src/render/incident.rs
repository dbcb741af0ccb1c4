//! An incident of `watch`, on one line of text or JSON.

use std::io::{self, Write};
use std::path::Path;

use serde_json::json;

use super::json::report as write_report;
use crate::model::text::{counted, printable};
use crate::watch::report::{Change, Incident};
use crate::why::report::EvidenceLine;
use crate::why::report::words::{KEPT_CALLS, part_name, percent};

const MAX_EVIDENCE: usize = 5;
const MAX_OTHER_CAUSES: usize = 3;
const SEPARATOR: &str = " | ";

/// `recording` is `None` if it could not be saved.
pub fn json(out: &mut dyn Write, incident: &Incident, recording: Option<&Path>) -> io::Result<()> {
    let body = json!({
        "time": humantime::format_rfc3339_millis(incident.time).to_string(),
        "recording": recording.map(Path::to_string_lossy),
        "findings": incident.findings,
        "new": incident.new,
        "changes": incident.changes,
    });
    write_report(out, "incident", &incident.capture, body)
}

pub fn text(out: &mut dyn Write, incident: &Incident, recording: Option<&Path>) -> io::Result<()> {
    let first = &incident.findings[0];
    let time = humantime::format_rfc3339_seconds(incident.time);
    let mut parts = vec![format!("{time} {}", first.summary)];
    parts.extend(first.evidence.iter().take(MAX_EVIDENCE).map(evidence));
    match incident.changes.as_deref() {
        Some([]) => {}
        Some(changes) => {
            let changes: Vec<String> = changes.iter().map(change).collect();
            parts.push(format!("changed: {}", changes.join("; ")));
        }
        None => parts.push("there was no quiet time to compare with".into()),
    }
    let others =
        incident.findings[1..].iter().filter(|finding| incident.new.contains(&finding.key));
    parts.extend(others.take(MAX_OTHER_CAUSES).map(|other| format!("also {}", other.summary)));
    if incident.capture.lost_events > 0 {
        parts.push(format!("{} lost", counted(incident.capture.lost_events, "event")));
    }
    parts.push(match recording {
        Some(path) => format!("saved in {}", printable(&path.to_string_lossy())),
        None => "not saved".into(),
    });
    writeln!(out, "{}", parts.join(SEPARATOR))
}

/// `waiters worker-{0,1}: read_balance < handle_request`
fn evidence(line: &EvidenceLine) -> String {
    let words = format!("{} {}", line.label, line.text);
    let calls = line.calls[..line.calls.len().min(KEPT_CALLS)].join(" < ");
    if calls.is_empty() { words.trim().into() } else { format!("{}: {calls}", words.trim()) }
}

/// `worker-* waiting for g_lock, from 0% to 41% of the time`
fn change(change: &Change) -> String {
    let (before, during) = (percent(change.share_before), percent(change.share));
    format!("{} {}, from {before} to {during} of the time", change.group, part_name(&change.part()))
}
