//! `why` as one page, with no script and no outside resource.

mod charts;
mod time;

use std::io::{self, Write};

use self::time::STACK_COLUMNS;
use super::layout::stack_within;
use super::single_wait;
use crate::analysis::profile::Profile;
use crate::model::{Capture, Header};
use crate::render::profile::flame;
use crate::render::text::{capture_lines, markup};
use crate::why::report::{EvidenceLine, Report, words};

pub struct Page<'a> {
    pub header: &'a Header,
    pub capture: &'a Capture,
    pub report: &'a Report,
    pub off_cpu: &'a Profile,
    pub on_cpu: &'a Profile,
}

impl Page<'_> {
    pub fn write(&self, out: &mut dyn Write, top: usize) -> io::Result<()> {
        let machine = [&self.header.host, &self.header.kernel].into_iter().flatten();
        let machine = markup(&machine.map(String::as_str).collect::<Vec<_>>().join(", Linux "));
        let capture = Vec::from_iter(capture_lines(self.capture).iter().map(|line| markup(line)));
        write!(
            out,
            r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>peeka why: {machine}</title>
<style>
{}</style>
<h1>Why these threads wait <small>{machine}</small></h1>
<p class="aside">{}</p>
"#,
            include_str!("page.css"),
            capture.join("<br>")
        )?;
        self.write_findings(out, top)?;
        time::write_groups(out, self.report)?;
        time::write_threads(out, self.report)?;

        writeln!(
            out,
            "<h2>Latency over time</h2>\n<p class=\"aside\">Each wait, by when it ended and how much working time it took. Darker is more.</p>"
        )?;
        charts::write_heat(out, &self.report.heat, self.report.window)?;
        self.write_worst_waits(out)?;
        writeln!(out, "<h2>Flame graphs</h2>")?;
        for (kind, profile) in [("waiting", self.off_cpu), ("running", self.on_cpu)] {
            if profile.entries.iter().any(|entry| entry.stack.is_some()) {
                flame::write(out, profile, self.capture)?;
            } else {
                writeln!(out, "<p>This capture has no stack of a {kind} thread.</p>")?;
            }
        }
        writeln!(out, "</html>")
    }

    fn write_findings(&self, out: &mut dyn Write, top: usize) -> io::Result<()> {
        writeln!(out, "<h2>Findings</h2>")?;
        if self.report.findings.is_empty() {
            writeln!(out, "<p>{}</p>", markup(&self.report.without_finding))?;
        }
        for finding in self.report.findings.iter().take(top) {
            let summary = &finding.summary;
            let rest = format!("{} {}", summary.middle(), summary.effect);
            writeln!(
                out,
                r#"<section class="finding"><h3><mark>{}</mark>{}</h3><table>"#,
                summary.label,
                markup(&rest)
            )?;
            finding.evidence.iter().try_for_each(|line| write_line(out, line))?;
            writeln!(out, "</table></section>")?;
        }
        if let Some(idle) = words::idle_signals(&self.report.locks) {
            writeln!(out, r#"<p class="aside">{}</p>"#, markup(&idle))?;
        }
        Ok(())
    }

    fn write_worst_waits(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "<h2>The worst waits</h2>")?;
        for wait in &self.report.single_waits {
            writeln!(
                out,
                r#"<section class="wait"><h3>{}</h3>"#,
                markup(&single_wait::summary(wait))
            )?;
            charts::write_lanes(out, wait)?;
            writeln!(out, "<table>")?;
            for step in single_wait::steps(wait) {
                writeln!(out, r#"<tr class="step"><th>{}<td>{}"#, step.time, markup(&step.text))?;
                step.lines.iter().try_for_each(|line| write_line(out, line))?;
            }
            writeln!(out, "</table></section>")?;
        }
        Ok(())
    }
}

pub fn write_line(out: &mut dyn Write, line: &EvidenceLine) -> io::Result<()> {
    let stack = markup(&stack_within(&line.calls, STACK_COLUMNS));
    writeln!(out, "<tr><th>{}<td>{} <code>{stack}</code>", line.label, markup(&line.text))
}
