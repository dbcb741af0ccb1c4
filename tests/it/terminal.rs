//! What reaches a terminal: colour only there, and never a task's control bytes.

use std::process::Command;

use crate::support::*;

const ESCAPE: char = '\x1b';

/// All that a terminal would receive.
fn on_terminal(arguments: &str, no_color: Option<&str>) -> String {
    let mut command = Command::new("script");
    command.args(["-qec", &format!("'{}' {arguments}", peeka_path().display()), "/dev/null"]);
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
    let Some(_live) = live() else { return };
    if !has_tool("script") {
        return;
    }
    let lat = "sched lat -- sleep 0.05";
    assert!(has_colour(&on_terminal(lat, None)));
    assert!(!has_colour(&on_terminal(lat, Some("1"))));
    let piped = peeka(lat).run().success();
    assert!(!piped.stdout.contains(ESCAPE) && piped.stderr.is_empty(), "{}", piped.stderr);
}

#[test]
fn control_bytes_in_a_name_stay_text() {
    let Some(_live) = live() else { return };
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
