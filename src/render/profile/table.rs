//! A profile by function, in the columns of `pprof -top`.

use std::io::{self, Write};

use super::{amount, few_samples, percent, summary};
use crate::analysis::profile::{Function, FunctionOrder, Profile};
use crate::model::text::{counted, printable};
use crate::model::{Capture, Layer};
use crate::render::text::{Palette, Style, write_capture};

/// Without a number of rows, a function with a smaller cum% is left out, as in pprof.
pub(super) const SMALLEST_PERCENT: f64 = 0.5;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub palette: Palette,
    pub order: FunctionOrder,
    pub rows: Option<usize>,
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
    let total = profile.total();
    let mut functions = profile.functions(layout.order);
    let all = functions.len();
    match layout.rows {
        Some(rows) => functions.truncate(rows),
        None => functions.retain(|f| percent(f.total.weight(), total) >= SMALLEST_PERCENT),
    }

    let is_wall = profile.has_waits && profile.period.is_some();
    if !functions.is_empty() {
        let split = if is_wall { "    on-CPU   off-CPU" } else { "" };
        let heading = format!("     flat   flat%    sum%       cum    cum%{split}  function");
        writeln!(out, "\n{}", palette.paint(Style::Bold, heading))?;
    }
    let mut sum = 0u64;
    for function in &functions {
        let (flat, cum) = (function.own.weight(), function.total.weight());
        sum = sum.saturating_add(flat);
        let [flat_share, sum_share, cum_share] = [flat, sum, cum].map(|part| percent(part, total));
        let [flat, cum, on_cpu] = [flat, cum, function.total.on_cpu].map(|w| cell(profile, w));
        write!(out, "{flat} {flat_share:>6.2}% {sum_share:>6.2}% {cum} {cum_share:>6.2}%")?;
        if is_wall {
            let off_cpu = cell(profile, function.total.off_cpu.0);
            write!(out, " {on_cpu} {}", palette.paint(Style::Blue, off_cpu))?;
        }
        writeln!(out, "  {}{}", printable(&function.frame.name), mark(function))?;
    }

    writeln!(out)?;
    if functions.len() < all {
        writeln!(out, "Not shown: {} (raise --top).", counted(all - functions.len(), "function"))?;
    }
    write_capture(out, palette, capture)
}

pub(super) fn cell(profile: &Profile, weight: u64) -> String {
    format!("{:>9}", if weight == 0 { "0".into() } else { amount(profile, weight) })
}

pub fn mark(function: &Function) -> &'static str {
    match function.frame.layer {
        Layer::Kernel => " [kernel]",
        _ if function.frame.inlined && function.own.weight() == 0 => " (inlined)",
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::super::rendered;
    use super::*;
    use crate::analysis::profile::fixtures::{Script, bank, capture};

    fn text(profile: &Profile, rows: Option<usize>) -> String {
        let layout = Layout { palette: Palette::default(), order: FunctionOrder::OwnTime, rows };
        rendered(|out| write(out, layout, profile, &capture()))
    }

    #[test]
    fn on_cpu() {
        insta::assert_snapshot!(text(&bank().on_cpu(), None));
    }

    #[test]
    fn wall_time_is_split() {
        insta::assert_snapshot!(text(&bank().wall(), Some(10)));
    }

    #[test]
    fn a_thin_profile_says_so() {
        let mut script = Script::default();
        script.thread(1, "idler");
        script.run(1, "main", 7);
        assert!(text(&script.on_cpu(), None).contains("Too few samples (7)"));
    }
}
