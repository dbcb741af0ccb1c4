//! A profile's call graph, in the language of Graphviz.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::table::{SMALLEST_PERCENT, mark};
use super::{amount, few_samples, percent, summary};
use crate::analysis::profile::{CallEdge, Function, FunctionOrder, Profile, Weight};
use crate::model::Capture;
use crate::model::names::shortened;
use crate::model::text::{counted, printable};
use crate::render::text::capture_lines;

/// A graph with more nodes is hard to read, and slow to lay out.
const DEFAULT_NODES: usize = 80;
/// A lighter edge is drawn only if no other leads to its callee.
const SMALLEST_EDGE_PERCENT: f64 = 0.1;
const LONGEST_LABEL: usize = 60;
/// Graphviz refuses a string of more than 16 KiB.
const LONGEST_TOOLTIP: usize = 1000;

/// Without a number of `nodes`, it draws the functions that a table would list, up to a limit.
pub fn write(
    out: &mut dyn Write,
    nodes: Option<usize>,
    profile: &Profile,
    capture: &Capture,
) -> io::Result<()> {
    let whole = profile.total();
    let mut functions = profile.functions(FunctionOrder::OwnTime);
    let function_count = functions.len();
    if nodes.is_none() {
        functions.retain(|function| percent(function.total.weight(), whole) >= SMALLEST_PERCENT);
    }
    keep_heaviest(&mut functions, nodes.unwrap_or(DEFAULT_NODES));

    let mut heading = summary(profile, capture);
    heading.extend(few_samples(profile));
    if functions.len() < function_count {
        let rest = counted(function_count - functions.len(), "function");
        heading.push(format!("Not shown: {rest} (raise --top). Dashed calls pass through them."));
    }
    heading.extend(capture_lines(capture));
    let heading: String = heading.iter().map(|line| escaped(line) + "\\l").collect();

    writeln!(out, "digraph peeka {{")?;
    writeln!(out, r#"  graph [label="{heading}" labelloc=t labeljust=l fontname=sans];"#)?;
    writeln!(out, "  node [shape=box style=filled fontname=sans];")?;
    writeln!(out, "  edge [fontname=sans fontsize=10];")?;
    for (index, function) in functions.iter().enumerate() {
        write_node(out, profile, whole, index, function)?;
    }
    let mut has_caller = vec![false; functions.len()];
    for edge in profile.call_edges(&functions) {
        if percent(edge.weight, whole) >= SMALLEST_EDGE_PERCENT || !has_caller[edge.callee] {
            has_caller[edge.callee] = true;
            write_edge(out, profile, whole, edge)?;
        }
    }
    writeln!(out, "}}")
}

/// Half of the places go by own time, so that deep stacks do not crowd out where the time is spent.
/// The rest go by total time. The functions must come in the order of their own time.
fn keep_heaviest(functions: &mut Vec<Function>, places: usize) {
    let with_own_time = functions.iter().filter(|function| function.own.weight() > 0).count();
    let by_own_time = with_own_time.min(places.div_ceil(2));
    functions[by_own_time..].sort_by_key(|function| Reverse(function.total.weight()));
    functions.truncate(places);
}

/// More own time makes the text larger, and more total time makes the box darker.
fn write_node(
    out: &mut dyn Write,
    profile: &Profile,
    whole: Weight,
    index: usize,
    function: &Function,
) -> io::Result<()> {
    let own_percent = percent(function.own.weight(), whole);
    let total_percent = percent(function.total.weight(), whole);
    let own = amount(profile, function.own.weight());
    let total = amount(profile, function.total.weight());

    let mut label = escaped(&shortened(&function.frame.name, LONGEST_LABEL)) + mark(function);
    if function.own.weight() > 0 {
        label += &format!("\\nown {own} ({own_percent:.1}%)");
    }
    label += &format!("\\ntotal {total} ({total_percent:.1}%)");
    let tooltip = escaped(&shortened(&function.frame.name, LONGEST_TOOLTIP));
    let font_size = 10.0 + 1.6 * own_percent.sqrt();
    let saturation = 0.05 + 0.006 * total_percent;
    let paint = format!(r#"fontsize={font_size:.0} fillcolor="0.08 {saturation:.2} 1""#);
    writeln!(out, r#"  f{index} [label="{label}" tooltip="{tooltip}" {paint}];"#)
}

fn write_edge(
    out: &mut dyn Write,
    profile: &Profile,
    whole: Weight,
    edge: CallEdge,
) -> io::Result<()> {
    let CallEdge { caller, callee, weight, is_indirect } = edge;
    let label = amount(profile, weight);
    let width = 1.0 + 0.04 * percent(weight, whole);
    let style = if is_indirect { "dashed" } else { "solid" };
    writeln!(
        out,
        r#"  f{caller} -> f{callee} [label=" {label}" penwidth={width:.1} style={style}];"#
    )
}

/// Untrusted text, to stand between double quotes. Graphviz also reads HTML's entities there.
fn escaped(text: &str) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

#[cfg(test)]
mod tests {
    use super::super::rendered;
    use super::*;
    use crate::analysis::profile::fixtures::{Script, capture};

    #[test]
    fn a_small_graph_keeps_the_leaf_of_a_deep_stack() {
        let mut script = Script::default();
        script.thread(1, "main");
        script.run(1, "leaf < c < b < a", 3);
        script.run(1, "other < a", 1);
        let graph = rendered(|out| write(out, Some(2), &script.on_cpu(), &capture()));
        assert!(graph.contains(r#"f0 [label="leaf\nown 30.0 ms (75.0%)\ntotal"#), "{graph}");
        assert!(graph.contains(r#"f1 [label="a\ntotal 40.0 ms (100.0%)""#), "{graph}");
        assert!(graph.contains(r#"f1 -> f0 [label=" 30.0 ms" penwidth=4.0 style=dashed]"#));
    }

    #[test]
    fn a_name_cannot_end_its_string() {
        assert_eq!(escaped("a\\\"];\n&lt;"), r#"a\\\"];\\x0a&amp;lt;"#);
    }
}
