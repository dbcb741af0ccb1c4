//! A flame graph as one `<svg>` element, with no script and no outside resource.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::{activity_name, amount, few_samples, percent, summary};
use crate::analysis::profile::{Profile, Weight};
use crate::model::names::{family, thread_names};
use crate::model::{Activity, Capture, Layer};
use crate::render::flame_layout::{self, MARGIN, WIDTH, write_lines};
use crate::render::text::capture_lines;

/// A narrower box is not drawn. Its weight still shows in its parent's.
const NARROWEST: f64 = 0.2;

/// What a box stands for. A thread has a tower for each activity, so that a box has one colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Label<'a> {
    All,
    Thread(&'a str),
    Frame(Activity, &'a str, Layer),
}

struct Block<'a> {
    label: Label<'a>,
    depth: usize,
    start: Weight,
    weight: Weight,
}

pub fn write(out: &mut dyn Write, profile: &Profile, capture: &Capture) -> io::Result<()> {
    let scale = (WIDTH - 2.0 * MARGIN) / profile.total().max(1) as f64;
    let families = families(profile);
    let mut blocks = blocks(profile, &families);
    blocks.retain(|block| block.weight as f64 * scale >= NARROWEST);
    let depth = blocks.iter().map(|block| block.depth + 1).max().unwrap_or(0);

    let heading: Vec<_> =
        summary(profile, capture).into_iter().chain(few_samples(profile)).collect();
    let footing = capture_lines(capture);
    // In rows: the title, the heading, the legend and a gap stand above the graph.
    let base = heading.len() + 3 + depth;
    flame_layout::begin(out, title(profile), base + 1 + footing.len())?;
    write_lines(out, 1, &heading)?;
    write_legend(out, heading.len() + 1, &blocks)?;
    let total = profile.total();
    for block in &blocks {
        let (x, width) = (MARGIN + block.start as f64 * scale, block.weight as f64 * scale);
        let row = base - 1 - block.depth;
        let (name, kind) = describe(block.label);
        let figures =
            format!("{}, {:.2}%", amount(profile, block.weight), percent(block.weight, total));
        let paint = format!(r#"rx="2" fill="{}""#, colour(block.label));
        let rect = flame_layout::rect(row, x, width);
        rect.write(out, &paint, name, &format!("{name} ({figures}{kind})"))?;
    }
    write_lines(out, base + 1, &footing)?;
    writeln!(out, "</svg>")
}

/// The label of each family of threads. They share a box, or a pool would be a row of slivers.
fn families(profile: &Profile) -> BTreeMap<&str, String> {
    let mut families = BTreeMap::<_, BTreeMap<_, _>>::new();
    for thread in profile.entries.iter().map(|entry| &*entry.thread) {
        families
            .entry(family(thread))
            .or_default()
            .insert((thread.tid, thread.pid, thread.task), thread);
    }
    families.into_iter().map(|(stem, all)| (stem, thread_names(all.into_values()))).collect()
}

/// In sorted order, the paths that share a box are neighbours.
fn blocks<'a>(profile: &'a Profile, families: &'a BTreeMap<&str, String>) -> Vec<Block<'a>> {
    let mut paths = BTreeMap::<Vec<Label>, Weight>::new();
    for entry in &profile.entries {
        for (activity, weight) in profile.parts(entry) {
            let frames = profile.frames(entry).iter().rev();
            let frames = frames.map(|frame| Label::Frame(activity, &frame.name, frame.layer));
            let path = [Label::All, Label::Thread(&families[family(&entry.thread)])]
                .into_iter()
                .chain(frames);
            let sum = paths.entry(path.collect()).or_default();
            *sum = sum.saturating_add(weight);
        }
    }
    let mut blocks: Vec<Block> = Vec::new();
    // The blocks of the previous path, from the root.
    let mut open: Vec<usize> = Vec::new();
    let mut start: Weight = 0;
    for (path, weight) in paths {
        let shared = open.iter().zip(&path).take_while(|&(&at, label)| blocks[at].label == *label);
        open.truncate(shared.count());
        for (depth, &label) in path.iter().enumerate().skip(open.len()) {
            open.push(blocks.len());
            blocks.push(Block { label, depth, start, weight: 0 });
        }
        for &at in &open {
            blocks[at].weight = blocks[at].weight.saturating_add(weight);
        }
        start = start.saturating_add(weight);
    }
    blocks
}

fn write_legend(out: &mut dyn Write, row: usize, blocks: &[Block]) -> io::Result<()> {
    let mut keys = Vec::new();
    for activity in Activity::ALL {
        if blocks.iter().any(|b| matches!(b.label, Label::Frame(shown, ..) if shown == activity)) {
            let name = activity_name(activity);
            keys.push((name, colour(Label::Frame(activity, name, Layer::Native))));
        }
    }
    flame_layout::write_legend(out, row, &keys, "(kernel frames are paler)")
}

fn title(profile: &Profile) -> &'static str {
    match (&profile.period, profile.has_waits) {
        (None, _) => "Where threads wait",
        (Some(_), false) => "Where threads run",
        (Some(_), true) => "Where threads run and wait",
    }
}

/// A box's name, and what its tooltip adds.
fn describe(label: Label<'_>) -> (&str, String) {
    match label {
        Label::All => ("all", String::new()),
        Label::Thread(comm) => (comm, ", thread".into()),
        Label::Frame(activity, name, _) => (name, format!(", {}", activity_name(activity))),
    }
}

fn colour(label: Label) -> &'static str {
    let Label::Frame(activity, _, layer) = label else { return "#d9d9d9" };
    let [user, kernel] = match activity {
        Activity::Running => ["#f6a04d", "#fbd3ab"],
        Activity::Runnable => ["#ee7272", "#f7bdbd"],
        Activity::Throttled => ["#e3cf4a", "#f2e9ab"],
        Activity::Sleep => ["#7fb2ea", "#c5dcf6"],
        Activity::Io => ["#62c2a0", "#b7e4d4"],
        Activity::Uninterruptible => ["#b795e2", "#decff2"],
        Activity::Unknown => ["#bdbdbd", "#e0e0e0"],
    };
    if layer == Layer::Kernel { kernel } else { user }
}

#[cfg(test)]
mod tests {
    use super::super::rendered;
    use super::*;
    use crate::analysis::profile::fixtures::{Script, bank, capture};

    #[test]
    fn callees_divide_their_caller_and_each_activity_has_its_tower() {
        let mut script = Script::default();
        script.thread(1, "t");
        script.wait(1, "b < main", Activity::Sleep, 30);
        script.wait(1, "a < main", Activity::Sleep, 20);
        script.run(1, "a < main", 1);
        let profile = script.wall();
        let row = |block: &Block| {
            let (start, weight) = (block.start / 1_000_000, block.weight / 1_000_000);
            format!("{} {} {start}+{weight}", block.depth, describe(block.label).0)
        };
        let rows =
            blocks(&profile, &families(&profile)).iter().map(row).collect::<Vec<_>>().join(", ");
        let running = "0 all 0+60, 1 t 0+60, 2 main 0+10, 3 a 0+10";
        assert_eq!(rows, format!("{running}, 2 main 10+50, 3 a 10+20, 3 b 30+30"));
    }

    #[test]
    fn numbered_threads_share_a_box() {
        let svg = rendered(|out| write(out, &bank().off_cpu(), &capture()));
        assert!(svg.contains("<title>teller-{0,1,2} (4.50 s, 54.88%, thread)"), "{svg}");
    }

    #[test]
    fn names_stay_text() {
        let mut script = Script::default();
        script.thread(1, "<script>\x1b\u{ffff}");
        script.wait(1, "a&b", Activity::Io, 30);
        let svg = rendered(|out| write(out, &script.off_cpu(), &capture()));
        assert!(svg.contains("<title>&lt;script&gt;\\x1b\u{fffd} (30.0 ms, 100.00%, thread)"));
        assert!(svg.contains("<title>a&amp;b (30.0 ms, 100.00%, io)</title>"));
        assert!(!svg.contains("<script"));
    }
}
