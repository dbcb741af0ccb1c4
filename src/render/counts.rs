//! The reports of `stat` and `events`.

use std::io::{self, Write};

use serde::Serialize;

use super::json;
use super::text::{Palette, Style};
use crate::model::text::printable;
use crate::model::{Capture, Count, Nanos, PerfEvent, Reading, Thread, Uncounted};

/// An event, and whether it can be counted here.
pub type Offer = (&'static PerfEvent, Result<(), Uncounted>);

fn reason(why: Uncounted) -> &'static str {
    match why {
        Uncounted::NotSupported => "not supported",
        Uncounted::NotPermitted => "not permitted",
    }
}

/// The scaled count, or why there is none.
fn value(count: &Count) -> Result<u64, &'static str> {
    count.reading.map_err(reason)?.scaled().ok_or("not counted")
}

pub fn table(
    out: &mut dyn Write,
    palette: Palette,
    capture: &Capture,
    counts: &[Count],
) -> io::Result<()> {
    let duration = capture.window.length();
    let heading = format!("{:>18}  {:<24}{:>16}", "Count", "Event", "Rate");
    let thread = if counts.iter().any(|count| count.thread.is_some()) { "  Thread" } else { "" };
    writeln!(out, "{}", palette.paint(Style::Bold, heading + thread))?;
    for count in counts {
        let (shown, rate) = match value(count) {
            Ok(0) if count.thread.is_some() => continue,
            Ok(nanos) if count.event.is_clock() => (
                format!("{:.3} ms", nanos as f64 / 1e6),
                format!("{:.3} CPUs", Nanos(nanos).share_of(duration)),
            ),
            Ok(events) => {
                let per_second = Nanos(events).share_of(duration) * 1e9;
                (grouped(events), format!("{}/s", grouped(per_second.round() as u64)))
            }
            Err(why) => (why.into(), String::new()),
        };
        let mut line = format!("{shown:>18}  {:<24}{rate:>16}", count.event.name);
        match &count.thread {
            Some(thread) => line += &format!("  {}[{}]", printable(&thread.comm), thread.tid),
            None if !thread.is_empty() && !rate.is_empty() => line += "  all",
            None => {}
        }
        if let (Ok(share @ ..1.0), Ok(_)) =
            (count.reading.map(Reading::running_share), value(count))
        {
            line += &format!("  (scaled from {:.1}% of the time)", share * 100.0);
        }
        let style = if rate.is_empty() { Style::Dim } else { Style::Plain };
        writeln!(out, "{}", palette.paint(style, line.trim_end()))?;
    }
    writeln!(out, "\n{}", palette.paint(Style::Dim, format!("Counted for {duration}.")))?;
    let mut notices = capture.notices.iter();
    notices.try_for_each(|notice| writeln!(out, "{}", palette.paint(Style::Yellow, notice)))
}

pub fn json(out: &mut dyn Write, capture: &Capture, counts: &[Count]) -> io::Result<()> {
    #[derive(Serialize)]
    struct Row<'a> {
        event: &'a str,
        #[serde(flatten)]
        thread: Option<&'a Thread>,
        status: &'a str,
        count: Option<u64>,
        raw_count: Option<u64>,
        running_share: Option<f64>,
    }
    #[derive(Serialize)]
    struct Body<'a> {
        counts: Vec<Row<'a>>,
        threads: Vec<Row<'a>>,
    }
    let rows = counts.iter().map(|count| Row {
        event: &count.event.name,
        thread: count.thread.as_ref(),
        status: value(count).err().unwrap_or("counted"),
        count: value(count).ok(),
        raw_count: count.reading.ok().map(|reading| reading.count),
        running_share: count.reading.ok().map(Reading::running_share),
    });
    let (counts, threads) = rows.partition(|row| row.thread.is_none());
    json::report(out, "stat", capture, Body { counts, threads })
}

fn status(offer: &Offer) -> &'static str {
    offer.1.map_or_else(reason, |()| "available")
}

pub fn event_list(out: &mut dyn Write, palette: Palette, offers: &[Offer]) -> io::Result<()> {
    for kind in offers.chunk_by(|a, b| a.0.kind == b.0.kind) {
        writeln!(out, "{}", palette.paint(Style::Bold, format!("{:?} events", kind[0].0.kind)))?;
        let offered = kind.iter().filter(|offer| offer.1 != Err(Uncounted::NotSupported));
        for (event, countable) in offered.clone() {
            let remark = if countable.is_ok() { "" } else { " (needs sudo)" };
            writeln!(out, "  {:<27}{}{remark}", event.name, event.description)?;
        }
        if offered.count() == 0 {
            writeln!(out, "  not supported on this machine")?;
        }
    }
    Ok(())
}

pub fn event_details(out: &mut dyn Write, offer: &Offer) -> io::Result<()> {
    let event = offer.0;
    writeln!(out, "{}: {}", event.name, event.description)?;
    if let Some(alias) = event.alias {
        writeln!(out, "  alias   {alias}")?;
    }
    let (kind, number) = (format!("{:?}", event.kind).to_lowercase(), event.kind as u32);
    writeln!(out, "  kind    {kind} (type {number}, config {:#x})", event.config)?;
    writeln!(out, "  status  {}", status(offer))
}

pub fn events_json(out: &mut dyn Write, offers: &[Offer]) -> io::Result<()> {
    #[derive(Serialize)]
    struct Row<'a> {
        #[serde(flatten)]
        event: &'a PerfEvent,
        status: &'a str,
    }
    #[derive(Serialize)]
    struct Body<'a> {
        events: Vec<Row<'a>>,
    }
    let events = offers.iter().map(|offer| Row { event: offer.0, status: status(offer) }).collect();
    json::object(out, "events", Body { events })
}

/// `1,234,567`.
fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::profile::fixtures::capture;

    #[test]
    fn missing_and_scaled_counts_say_so() {
        let count =
            |name, reading| Count { event: PerfEvent::named(name).unwrap(), thread: None, reading };
        let counts = [
            count("task-clock", Ok(Reading { count: 1_500_000_000, enabled: 4, running: 4 })),
            count("cycles", Ok(Reading { count: 1_000_250, enabled: 4, running: 1 })),
            count("branches", Ok(Reading { count: 0, enabled: 4, running: 0 })),
            count("instructions", Err(Uncounted::NotSupported)),
        ];
        let mut out = Vec::new();
        table(&mut out, Palette::default(), &capture(), &counts).unwrap();
        insta::assert_snapshot!(String::from_utf8(out).unwrap());
    }
}
