//! `why` as one page, with no script and no outside resource.

mod charts;

use std::io::{self, Write};

use super::why::{COLUMNS, NO_FINDING, columns};
use super::wording::{self, Line};
use super::{stack_in, timeline, verdicts};
use crate::analysis::profile::Profile;
use crate::analysis::waits::Report;
use crate::model::text::counted;
use crate::model::{Capture, Header, Nanos};
use crate::render::profile::flame;
use crate::render::text::{capture_lines, markup};

/// The most threads that get a bar.
const THREADS: usize = 100;
const STACK_COLUMNS: usize = 200;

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
        self.write_threads(out)?;

        writeln!(
            out,
            "<h2>Latency over time</h2>\n<p class=\"aside\">Each wait, by when it ended and how much time it lost to a CPU, a lock or a disk. Darker is more.</p>"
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
            writeln!(out, "<p>{NO_FINDING}</p>")?;
        }
        for finding in self.report.findings.iter().take(top) {
            let summary = verdicts::summary(finding);
            let (kind, rest) = summary.split_at(finding.kind().len());
            writeln!(
                out,
                r#"<section class="finding"><h3><mark>{kind}</mark>{}</h3><table>"#,
                markup(rest)
            )?;
            verdicts::evidence(finding).iter().try_for_each(|line| write_line(out, line))?;
            writeln!(out, "</table></section>")?;
        }
        wording::idle(&self.report.locks)
            .into_iter()
            .try_for_each(|idle| writeln!(out, r#"<p class="aside">{}</p>"#, markup(&idle)))
    }

    fn write_threads(&self, out: &mut dyn Write) -> io::Result<()> {
        let legend = COLUMNS.map(|name| format!(r#"<i class="key {name}"></i>{name}"#)).concat();
        writeln!(
            out,
            "<h2>Each thread's time</h2>\n<p class=\"aside\">{legend}</p>\n<table class=\"threads\">"
        )?;
        for (thread, time) in self.report.threads.iter().take(THREADS) {
            write!(out, r#"<tr><th>{}<td><div class="bar">"#, markup(&wording::name(thread)))?;
            for (name, time) in
                COLUMNS.iter().zip(columns(time)).filter(|part| part.1 > Nanos::ZERO)
            {
                let width = 100.0 * time.share_of(self.report.window.length());
                let label = if width > 8.0 { time.to_string() } else { String::new() };
                write!(
                    out,
                    r#"<span class="{name}" style="width:{width:.2}%" title="{name} {time}">{label}</span>"#
                )?;
            }
            writeln!(out, "</div>")?;
        }
        writeln!(out, "</table>")?;
        match self.report.threads.len().saturating_sub(THREADS) {
            0 => Ok(()),
            more => writeln!(out, r#"<p class="aside">And {}.</p>"#, counted(more, "more thread")),
        }
    }

    fn write_worst_waits(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "<h2>The worst waits</h2>")?;
        for wait in &self.report.explanations {
            writeln!(
                out,
                r#"<section class="wait"><h3>{}</h3>"#,
                markup(&timeline::summary(wait))
            )?;
            charts::write_lanes(out, wait)?;
            writeln!(out, "<table>")?;
            for step in timeline::steps(wait) {
                writeln!(out, r#"<tr class="step"><th>{}<td>{}"#, step.time, markup(&step.text))?;
                step.lines.iter().try_for_each(|line| write_line(out, line))?;
            }
            writeln!(out, "</table></section>")?;
        }
        Ok(())
    }
}

fn write_line(out: &mut dyn Write, line: &Line) -> io::Result<()> {
    let stack = markup(&stack_in(&line.calls, STACK_COLUMNS));
    writeln!(out, "<tr><th>{}<td>{} <code>{stack}</code>", line.label, markup(&line.text))
}
