//! Each function of a profile between its callers and its callees.

use std::io::{self, Write};

use super::table::{Layout, SMALLEST_PERCENT, cell, mark};
use super::{few_samples, percent, summary};
use crate::analysis::profile::{Function, Profile, Weight};
use crate::model::Capture;
use crate::model::text::{counted, printable};
use crate::render::text::{Style, write_capture};

const HEADING: &str = "      own    own%     total  total%  function, after its callers (<) and \
                       before its callees (>)";
/// As wide as the two columns of own time.
const INDENT: &str = "                  ";
/// Past this many callers or callees, the lightest share a line.
const MAX_NEIGHBOURS: usize = 8;

/// A caller or a callee, with the time of the calls.
#[derive(Clone, Copy)]
struct Neighbour<'a> {
    function: &'a Function,
    weight: Weight,
}

pub fn write(
    out: &mut dyn Write,
    layout: Layout,
    profile: &Profile,
    capture: &Capture,
) -> io::Result<()> {
    let palette = layout.palette;
    writeln!(out, "{}", summary(profile, capture).join("\n"))?;
    if let Some(warning) = few_samples(profile) {
        writeln!(out, "{}", palette.paint(Style::Yellow, warning))?;
    }
    let functions = profile.functions(layout.order);
    let mut callers = vec![Vec::new(); functions.len()];
    let mut callees = vec![Vec::new(); functions.len()];
    for edge in profile.call_edges(&functions) {
        let weight = edge.weight;
        callers[edge.callee].push(Neighbour { function: &functions[edge.caller], weight });
        callees[edge.caller].push(Neighbour { function: &functions[edge.callee], weight });
    }

    let whole = profile.total();
    let mut shown: Vec<usize> = (0..functions.len()).collect();
    match layout.rows {
        Some(rows) => shown.truncate(rows),
        None => shown.retain(|&i| percent(functions[i].total.weight(), whole) >= SMALLEST_PERCENT),
    }
    if !shown.is_empty() {
        writeln!(out, "\n{}", palette.paint(Style::Bold, HEADING))?;
    }
    for &index in &shown {
        let function = &functions[index];
        write_neighbours(out, profile, whole, '<', &callers[index])?;
        let own = figures(profile, function.own.weight(), whole);
        let total = figures(profile, function.total.weight(), whole);
        let row = format!("{own} {total}  {}", name(function));
        writeln!(out, "{}", palette.paint(Style::Bold, row))?;
        write_neighbours(out, profile, whole, '>', &callees[index])?;
        writeln!(out)?;
    }
    if shown.len() < functions.len() {
        let rest = counted(functions.len() - shown.len(), "function");
        writeln!(out, "Not shown: {rest} (raise --top).")?;
    }
    write_capture(out, palette, capture)
}

fn write_neighbours(
    out: &mut dyn Write,
    profile: &Profile,
    whole: Weight,
    arrow: char,
    neighbours: &[Neighbour],
) -> io::Result<()> {
    let (listed, rest) = neighbours.split_at(neighbours.len().min(MAX_NEIGHBOURS));
    for neighbour in listed {
        let figures = figures(profile, neighbour.weight, whole);
        writeln!(out, "{INDENT}{figures}    {arrow} {}", name(neighbour.function))?;
    }
    if !rest.is_empty() {
        let weight = rest.iter().map(|neighbour| neighbour.weight).fold(0, Weight::saturating_add);
        let figures = figures(profile, weight, whole);
        writeln!(out, "{INDENT}{figures}    {arrow} ({} more)", rest.len())?;
    }
    Ok(())
}

fn figures(profile: &Profile, weight: Weight, whole: Weight) -> String {
    format!("{} {:>6.2}%", cell(profile, weight), percent(weight, whole))
}

fn name(function: &Function) -> String {
    format!("{}{}", printable(&function.frame.name), mark(function))
}

#[cfg(test)]
mod tests {
    use super::super::rendered;
    use super::*;
    use crate::analysis::profile::FunctionOrder;
    use crate::analysis::profile::fixtures::{Script, bank, capture};
    use crate::render::text::Palette;

    fn text(profile: &Profile, rows: usize) -> String {
        let order = FunctionOrder::TotalTime;
        let layout = Layout { palette: Palette::default(), order, rows: Some(rows) };
        rendered(|out| write(out, layout, profile, &capture()))
    }

    #[test]
    fn callers_stand_above_and_callees_below() {
        insta::assert_snapshot!(text(&bank().on_cpu(), 4));
    }

    #[test]
    fn the_lightest_of_many_callees_are_added_up() {
        let mut script = Script::default();
        script.thread(1, "main");
        for samples in 1..=10 {
            script.run(1, &format!("step_{samples} < main"), samples);
        }
        let text = text(&script.on_cpu(), 1);
        assert!(text.contains("> step_3\n"), "{text}");
        assert!(text.contains("30.0 ms   5.45%    > (2 more)"), "{text}");
    }
}
