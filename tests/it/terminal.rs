//! What reaches a terminal: colour only there, a verdict that fits, and never a task's control bytes.

use std::process::Command;

use crate::support::*;

const ESCAPE: char = '\x1b';

/// All that a terminal would receive.
fn on_terminal(arguments: &str, no_color: Option<&str>) -> String {
    on_terminal_of((80, 24), arguments, no_color)
}

fn on_terminal_of(
    (columns, rows): (usize, usize),
    arguments: &str,
    no_color: Option<&str>,
) -> String {
    let shell =
        format!("stty cols {columns} rows {rows}; '{}' {arguments}", peeka_path().display());
    let mut command = Command::new("script");
    command.args(["-qec", &shell, "/dev/null"]).current_dir(env!("CARGO_MANIFEST_DIR"));
    command.env("TERM", "xterm").env_remove("NO_COLOR").envs(no_color.map(|v| ("NO_COLOR", v)));
    run(&mut command).text()
}

fn has_colour(text: &str) -> bool {
    let is_colour =
        |code: &str| code.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('m');
    text.split("\x1b[").skip(1).any(is_colour)
}

#[test]
fn colour_is_for_terminals_that_want_it() {
    let _live = live();
    require_tool("script");
    let lat = "sched lat -- sleep 0.05";
    assert!(has_colour(&on_terminal(lat, None)));
    assert!(!has_colour(&on_terminal(lat, Some("1"))));
    let piped = peeka(lat).run().success();
    assert!(!piped.stdout.contains(ESCAPE) && piped.stderr.is_empty(), "{}", piped.stderr);
}

/// The demo's recording has two findings and six threads.
fn why_on(size: (usize, usize), options: &str) -> String {
    on_terminal_of(size, &format!("why -i src/cli/demo.data {options}"), Some("1"))
}

#[test]
fn why_gives_up_threads_then_evidence_then_findings_then_the_account_to_fit_the_screen() {
    require_tool("script");
    let shown = |rows| {
        let text = why_on((130, rows), "");
        assert!(
            text.lines().count() < rows && text.lines().all(|l| l.chars().count() <= 130),
            "{text}"
        );
        assert_mentions(&text, &["LOCK peeka::demo::ACCOUNTS", "flush_to_disk", "1 slice unknown"]);
        text
    };
    assert_eq!(shown(50), why_on((130, 50), "--top 5"));
    assert_mentions(&shown(27), &["ran      compactor", "more threads", "3 more groups"]);
    assert_mentions(&shown(21), &["ran      compactor", "--json has each thread's time"]);
    let text = shown(19);
    assert_mentions(&text, &["CPU 1: ticker", "--top 2 shows the evidence for each"]);
    assert!(!text.contains("compactor"), "{text}");
    assert_mentions(&shown(18), &["And 1 lesser finding; --top N", "request-* (3): working"]);
    assert!(!shown(12).contains("working"));
    assert_eq!(why_on((130, 16), "--top 5"), shown(50));
}

#[test]
fn why_counts_the_rows_that_wrap_and_breaks_a_long_verdict_after_its_cause() {
    require_tool("script");
    let text = why_on((80, 21), "");
    let rows: usize = text.lines().map(|line| line.chars().count().div_ceil(80).max(1)).sum();
    assert!(text.lines().count() < rows && rows < 21, "{text}");
    assert!(text.starts_with("LOCK peeka::demo::ACCOUNTS (mutex):\r\n  3 threads"), "{text}");

    let coloured = on_terminal_of((80, 21), "why -i src/cli/demo.data", None);
    assert!(
        has_colour(&coloured) && coloured.lines().count() == text.lines().count(),
        "{coloured}"
    );
    assert_eq!(why_on((200, 0), ""), why_on((200, 50), ""));
}

#[test]
fn control_bytes_in_a_name_stay_text() {
    let _live = live();
    let rename = r"printf 'a\033[2J\007\nb\302\233' > /proc/$$/comm; sleep 0.02";
    let reports =
        ["lat", "timehist --next", "timehist --summary", "hist --by thread", "lat --json"];
    for report in reports {
        let text = peeka(&format!("sched {report} -- sh -c")).arg(rename).text();
        assert!(text.chars().all(|c| c == '\n' || !c.is_control()), "{report}: {text:?}");
        let spelt = if report.ends_with("json") { r"a\u001b[2J" } else { r"a\x1b[2J\x07\x0ab" };
        assert!(text.contains(spelt), "{report}: {text}");
    }
}
