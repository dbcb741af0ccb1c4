//! The page's account of each group, and its bar for each thread.

use std::collections::BTreeSet;
use std::io::{self, Write};

use crate::model::Nanos;
use crate::model::text::counted;
use crate::render::text::markup;
use crate::render::why::account::working_groups;
use crate::render::why::layout::stack_within;
use crate::why::report::{PartReason, Report, ThreadTime, words};

/// The most threads that get a bar.
const THREADS: usize = 100;
pub const STACK_COLUMNS: usize = 200;

/// A stretch of a bar.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stretch {
    Working(PartReason),
    Undecided,
    Idle,
    Unknown,
}

impl Stretch {
    /// Its class in page.css.
    fn class(self) -> &'static str {
        match self {
            Self::Working(reason) => reason.into(),
            Self::Undecided => "undecided",
            Self::Idle => "idle",
            Self::Unknown => "unknown",
        }
    }

    fn in_words(self) -> &'static str {
        match self {
            Self::Working(reason) => words::reason_name(reason),
            _ => self.class(),
        }
    }
}

pub fn write_groups(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    writeln!(out, "<h2>Working time</h2>")?;
    writeln!(
        out,
        r#"<p class="aside">Idle time is left out. The tail is what the slowest 1% of the busy periods have over typical ones.</p>"#
    )?;
    for group in working_groups(report) {
        let (name, summary) = (markup(&words::group_name(group)), words::group_summary(group));
        writeln!(out, r#"<section class="group"><h3>{name}: {}</h3>"#, markup(&summary))?;
        writeln!(out, "<table><tr><th>share<th>tail<td>")?;
        for part in words::part_lines(group) {
            writeln!(
                out,
                r#"<tr><th>{}<th>{}<td><i class="key {}"></i>{} <code>{}</code>"#,
                markup(&words::percent(part.share)),
                markup(&part.tail_share.map_or("-".into(), words::percent)),
                Stretch::Working(part.reason).class(),
                markup(&part.line.text),
                markup(&stack_within(&part.line.calls, STACK_COLUMNS))
            )?;
        }
        writeln!(out, "</table></section>")?;
    }
    Ok(())
}

pub fn write_threads(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let rows = &report.threads[..report.threads.len().min(THREADS)];
    let used: BTreeSet<Stretch> =
        rows.iter().flat_map(stretches).map(|(stretch, _)| stretch).collect();
    let key = |stretch: Stretch| {
        format!(r#"<i class="key {}"></i>{}"#, stretch.class(), stretch.in_words())
    };
    let legend: String = used.into_iter().map(key).collect();
    writeln!(
        out,
        "<h2>Each thread's time</h2>\n<p class=\"aside\">{legend}</p>\n<table class=\"threads\">"
    )?;
    for row in rows {
        write!(out, r#"<tr><th>{}<td><div class="bar">"#, markup(&words::name(&row.thread)))?;
        for (stretch, time) in stretches(row) {
            let width = 100.0 * time.share_of(report.window.length());
            let label = if width > 8.0 { time.to_string() } else { String::new() };
            let (class, name) = (stretch.class(), stretch.in_words());
            write!(
                out,
                r#"<span class="{class}" style="width:{width:.2}%" title="{name} {time}">{label}</span>"#
            )?;
        }
        writeln!(out, "</div>")?;
    }
    writeln!(out, "</table>")?;
    match report.threads.len() - rows.len() {
        0 => Ok(()),
        more => writeln!(out, r#"<p class="aside">And {}.</p>"#, counted(more, "more thread")),
    }
}

fn stretches(row: &ThreadTime) -> impl Iterator<Item = (Stretch, Nanos)> {
    let working = row.by_reason.iter().map(|(&reason, &time)| (Stretch::Working(reason), time));
    let rest = [
        (Stretch::Undecided, row.undecided),
        (Stretch::Idle, row.idle),
        (Stretch::Unknown, row.unknown),
    ];
    working.chain(rest).filter(|&(_, time)| time > Nanos::ZERO)
}
