//! The places where threads wait, longest first, on one screen.

use std::io::{self, Write};

use super::{by_activity, percent, summary};
use crate::analysis::profile::{Profile, Ranked};
use crate::model::names::{shortened, thread_names};
use crate::model::text::{counted, printable};
use crate::model::{Capture, Frame, Layer, Nanos, Window};
use crate::render::text::{Palette, Style, write_capture};

/// As wide as the time and the share before a row's first line.
const INDENT: &str = "                 ";
/// The lines that an abridged stack may take.
const STACK_LINES: usize = 2;
const LONG_WAIT: Nanos = Nanos::millis(1_000);

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub palette: Palette,
    pub rows: usize,
    pub columns: usize,
    /// Every frame, one to a line.
    pub full: bool,
}

pub fn write(
    out: &mut dyn Write,
    layout: Layout,
    profile: &Profile,
    capture: &Capture,
) -> io::Result<()> {
    let palette = layout.palette;
    writeln!(out, "{}\n", summary(profile, capture).join("\n"))?;
    let (mut idle, mut places): (Vec<_>, Vec<_>) =
        profile.ranked(layout.full).into_iter().partition(Ranked::is_idle_kernel_thread);
    if places.is_empty() {
        places = std::mem::take(&mut idle);
    }
    let total = time_in(&places);
    let rest = places.split_off(layout.rows.min(places.len()));

    let room = layout.columns.saturating_sub(INDENT.len()).max(40);
    if !places.is_empty() {
        let heading = "    Time   Share  Threads, then their stack from the leaf";
        writeln!(out, "{}", palette.paint(Style::Bold, heading))?;
    }
    for place in &places {
        let time = place.waited.total();
        let figures = format!("{time:>8} {:>6.1}%", percent(time.0, total.0));
        let threads = shortened(&thread_names(place.threads.iter().copied()), room / 2);
        let headline = palette.paint(Style::Bold, format!("{figures}  {threads}"));
        write!(out, "{headline}  {}", palette.paint(Style::Dim, details(place)))?;
        match still_blocked(place, capture.window) {
            Some(mark) => writeln!(out, ", {}", palette.paint(Style::Yellow, mark))?,
            None => writeln!(out)?,
        }
        let lines = if layout.full { full_stack(place) } else { brief_stack(place, room) };
        lines.iter().try_for_each(|line| writeln!(out, "{INDENT} {line}"))?;
    }

    writeln!(out)?;
    if !rest.is_empty() {
        let (stacks, time) = (counted(rest.len(), "more stack"), time_in(&rest));
        writeln!(out, "Not shown: {time} in {stacks} (raise --top).")?;
    }
    if !idle.is_empty() {
        writeln!(out, "Not ranked: {} of kernel threads asleep.", time_in(&idle))?;
    }
    write_capture(out, palette, capture)
}

pub fn time_in(places: &[Ranked]) -> Nanos {
    places.iter().map(|place| place.waited.total()).sum()
}

/// `sleep 93%, runnable 7%, 270 waits, longest 24.1 ms`.
pub fn details(place: &Ranked) -> String {
    let total = place.waited.total();
    let mut parts: Vec<String> = by_activity(&place.waited)
        .filter_map(|(name, time)| match percent(time.0, total.0) {
            99.5.. => Some(name.into()),
            share @ 0.5.. => Some(format!("{name} {share:.0}%")),
            _ => None,
        })
        .collect();
    let waits = place.waits;
    if place.is_of_tasks() {
        parts.push("sampled".into());
    } else if place.has_stack() {
        let about = if waits.estimated { "~" } else { "" };
        parts.push(format!("{about}{}", counted(waits.count, "wait")));
        if waits.count > 1 {
            parts.push(format!("longest {}", waits.longest));
        }
    }
    parts.join(", ")
}

/// The end of a capture finds most threads in some short wait, so only long ones are marked.
pub fn still_blocked(place: &Ranked, window: Window) -> Option<String> {
    match place.waits.still_blocked {
        _ if place.waits.longest < LONG_WAIT.min(window.length().scaled(0.9)) => None,
        0 => None,
        _ if place.threads.len() == 1 => Some("still blocked".into()),
        count => Some(format!("{count} still blocked")),
    }
}

/// `[futex_wait] pthread_mutex_lock < read_balance < main`, wrapped to `room` columns.
fn brief_stack(place: &Ranked, room: usize) -> Vec<String> {
    let kernel = place.brief.kernel.map(|name| format!("[{}] ", printable(name)));
    let mut lines = vec![kernel.unwrap_or_default()];
    let calls = place.brief.calls.iter().copied().chain(place.cut.then_some("[cut short]"));
    for (index, name) in calls.enumerate() {
        let call =
            format!("{}{}", if index > 0 { " < " } else { "" }, shortened(name, room * 2 / 3));
        let (last, is_full) = (lines.len() - 1, lines.len() == STACK_LINES);
        if index == 0 || lines[last].chars().count() + call.chars().count() + " < …".len() <= room
        {
            lines[last] += &call;
        } else if is_full {
            lines[last] += " < …";
            break;
        } else {
            lines.push(call);
        }
    }
    lines
}

fn full_stack(place: &Ranked) -> Vec<String> {
    let cut = place.cut.then(|| "[cut short]".into());
    let line = |frame: &Frame| printable(&(frame.name.clone() + &location(frame))).into_owned();
    place.frames.iter().map(|frame| line(frame)).chain(cut).collect()
}

/// What follows a frame's name in a full stack.
pub fn location(frame: &Frame) -> String {
    let inlined = if frame.inlined { " (inlined)" } else { "" };
    let place = match (&frame.file, frame.line.or(frame.definition_line)) {
        (Some(file), Some(line)) => format!("{file}:{line}"),
        _ if frame.layer == Layer::Kernel => "[kernel]".into(),
        _ => frame.module.clone(),
    };
    format!("{inlined}  {place}").trim_end().into()
}

#[cfg(test)]
mod tests {
    use super::super::rendered;
    use super::*;
    use crate::analysis::profile::fixtures::{Script, bank, capture};
    use crate::model::Activity;

    fn text(script: &Script, rows: usize) -> String {
        let layout = Layout { palette: Palette::default(), rows, columns: 80, full: false };
        rendered(|out| write(out, layout, &script.off_cpu(), &capture()))
    }

    #[test]
    fn threads_in_one_place_share_a_row() {
        insta::assert_snapshot!(text(&bank(), 10));
    }

    #[test]
    fn what_is_not_listed_is_added_up() {
        let mut script = bank();
        script.process_thread(9, 9, "kworker/0:1");
        script.wait(9, "k:schedule < k:worker_thread", Activity::Sleep, 9000);
        let text = text(&script, 2);
        assert!(text.contains("Not shown: 1.70 s in 2 more stacks"), "{text}");
        assert!(text.contains("Not ranked: 9.00 s of kernel threads asleep"), "{text}");
        assert!(text.contains("4.50 s   54.9%"), "shares are of the ranked time: {text}");
        assert!(!text.contains("worker_thread"), "{text}");
    }

    #[test]
    fn a_deep_stack_keeps_to_two_lines() {
        let mut script = Script::default();
        script.thread(1, "deep");
        script.wait(1, &["a_function_that_calls_itself"; 40].join(" < "), Activity::Sleep, 5);
        let text = text(&script, 10);
        let stack: Vec<_> = text.lines().filter(|line| line.starts_with(INDENT)).collect();
        assert_eq!(stack.len(), 2, "{text}");
        assert!(stack[1].ends_with("< …") && stack.iter().all(|l| l.chars().count() <= 80));
    }
}
