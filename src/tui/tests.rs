//! The screens and keys, on made-up captures.

use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode;
use ratatui::style::Color;

use super::app::{Action, App};
use super::report::{Analyses, End, Report};
use super::views::picker::Process;
use super::{Plan, screen};
use crate::analysis::profile::fixtures::{Script, bank, capture};
use crate::model::{Activity, Capture, Contents, Header, Nanos, Pid, Timestamp};
use crate::model::{Layout, Tid, Window};
use crate::why::Scope;
use crate::why::tests::{TraceBuilder, futex};

fn with_stacks() -> Contents {
    let cpu_sample_interval = Some(Nanos::millis(10));
    Contents { exact_states: true, wait_samples: true, cpu_sample_interval, ..Contents::default() }
}

fn report(mut script: Script, contents: Contents, capture: Capture, end: Option<End>) -> Report {
    let plan = Plan { finds_causes: contents.calls, ..Plan::default() };
    let mut analyses = Analyses::new(&plan, &Header { contents, ..Header::default() });
    analyses.take(&mut script.batch);
    analyses.report(capture, &[], end)
}

fn showing(script: Script) -> App {
    let mut app = App::new(false);
    app.subject = "bank (1)".into();
    app.receive(report(script, with_stacks(), capture(), None));
    app
}

/// The bank, whose first teller has waited for a CPU.
fn delayed_bank() -> Script {
    let mut script = bank();
    script.unsampled(2, Activity::Running, 500);
    let totals = &mut script.batch.threads.last_mut().unwrap().totals;
    for (micros, times) in [(300, 40), (700, 12), (3_000, 3), (12_000, 1)] {
        (0..times).for_each(|_| totals.distribution.record(Nanos::micros(micros), Timestamp(0)));
        totals.voluntary += times;
    }
    script
}

fn picking() -> App {
    let process = |pid, name: &str, threads, cpu_percent| {
        let command = format!("/usr/bin/{name} --port {pid}");
        Process { pid: Pid(pid), name: name.into(), command, threads, cpu_percent }
    };
    let mut app = App::new(false);
    app.pick_from(vec![process(70, "cron", 1, 0.0), process(4242, "bank", 5, 90.0)], None);
    app
}

fn drawn(app: &mut App, width: u16, height: u16) -> Terminal<TestBackend> {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| screen::draw(frame, app)).unwrap();
    terminal
}

fn text(app: &mut App) -> String {
    drawn(app, 80, 24).backend().to_string()
}

/// Returns the action of the last key.
fn press(app: &mut App, keys: &str) -> Option<Action> {
    let code = |key| match key {
        '\n' => KeyCode::Enter,
        '\x1b' => KeyCode::Esc,
        '\x7f' => KeyCode::Delete,
        letter => KeyCode::Char(letter),
    };
    keys.chars().fold(None, |_, key| app.press(code(key).into()))
}

#[test]
fn every_screen_at_80_by_24() {
    insta::assert_snapshot!("picker", text(&mut picking()));
    let app = &mut showing(delayed_bank());
    for (keys, name) in [("0", "top"), ("1", "latency"), ("2", "stacks"), ("?", "help")] {
        press(app, keys);
        insta::assert_snapshot!(name, text(app));
    }
}

#[test]
fn locks_and_their_verdicts_at_80_by_24() {
    let mutex = |address, owner| futex(address, Layout::Mutex, Some(owner));
    let mut trace = TraceBuilder::new(5);
    trace.wait(4, mutex(0x2000, 5)).wait(5, mutex(0x3000, 4));
    trace.sleep(1).wait(2, mutex(0x1000, 1)).wait(3, mutex(0x1000, 1));
    trace.pass(400).wake(1, 0).wake(2, 1).wake(3, 2).pass(99);
    let capture = Capture { window: Window::new(Timestamp(0), trace.now()), ..capture() };
    let contents = Contents { exact_states: true, ..Scope::default().request().events };
    let mut script = Script::default();
    script.batch.events = trace.events;

    let app = &mut App::new(true);
    app.receive(report(script, contents, capture, Some(End::OfFile)));
    for (keys, name) in [("3", "locks"), ("4", "why")] {
        press(app, keys);
        insta::assert_snapshot!(name, text(app));
    }
}

#[test]
fn a_wide_terminal_has_more_columns() {
    let app = &mut showing(bank());
    press(app, "sl");
    insta::assert_snapshot!("top_wide", drawn(app, 120, 16).backend());
}

#[test]
fn no_size_is_too_small() {
    for mut app in [picking(), showing(delayed_bank())] {
        for keys in ["0jjJ", "1jJ", "2jJ", "3jJ", "4jJ", "?", "?/a"] {
            press(&mut app, keys);
            for (width, height) in [(0, 0), (1, 1), (3, 40), (200, 2), (20, 4), (30, 5), (40, 6)] {
                drawn(&mut app, width, height);
            }
        }
    }
}

#[test]
fn load_is_red_yellow_or_green() {
    let mut script = bank();
    script.run(5, "tick < audit", 2);
    let terminal = drawn(&mut showing(script), 80, 24);
    // The first row is chosen, and so has no colours.
    let own_share = |row: u16| terminal.backend().buffer()[(4, 4 + row)].fg;
    assert_eq!([own_share(1), own_share(2)], [Color::Yellow, Color::Green]);
    assert_eq!(terminal.backend().buffer()[(12, 7)].fg, Color::Red);
}

#[test]
fn the_picker_gives_the_process_that_is_left_by_a_filter() {
    let app = &mut picking();
    assert_eq!(press(app, "\n"), Some(Action::Choose(None)));
    assert_eq!(press(app, "j\n"), Some(Action::Choose(Some(Pid(4242)))));
    assert_eq!(press(app, "/CRON\n\n"), Some(Action::Choose(Some(Pid(70)))));
    assert_eq!(press(app, "/q\n\n"), None, "nothing matches, and q is only a letter there");
}

#[test]
fn the_cursor_stays_on_its_row_when_the_order_changes() {
    let app = &mut showing(bank());
    press(app, "j");
    assert!(text(app).contains("Called by commit 100%"));
    let mut later = bank();
    later.run(5, "checksum < commit < audit", 500);
    app.receive(report(later, with_stacks(), capture(), None));
    assert!(text(app).contains("Called by commit 100%"));
}

#[test]
fn a_pause_holds_the_picture_and_loses_no_report() {
    let app = &mut showing(bank());
    press(app, " ");
    let mut later = bank();
    later.run(5, "rebalance", 20);
    app.receive(report(later, with_stacks(), capture(), None));
    assert!(text(app).contains("paused 2.00 s, 180 samples"));
    press(app, " ");
    assert!(text(app).contains("live 2.00 s, 200 samples"));
}

#[test]
fn enter_starts_only_what_has_stopped() {
    let app = &mut showing(bank());
    assert_eq!(press(app, "\n"), None);
    assert_eq!(press(app, "\x7f"), Some(Action::Stop));
    app.receive(report(bank(), with_stacks(), capture(), Some(End::Stopped)));
    assert_eq!(press(app, "\n"), Some(Action::Restart));
}

#[test]
fn changing_the_view_never_restarts_the_capture() {
    let app = &mut showing(bank());
    for key in ["1", "2", "3", "4"] {
        assert_eq!(press(app, key), None);
    }
    assert!(text(app).contains("not traced yet"));
    assert_eq!((press(app, "c"), app.shows_causes()), (Some(Action::Restart), true));
}

#[test]
fn a_file_without_stacks_says_so_and_shows_its_losses() {
    let app = &mut App::new(true);
    let lossy = Capture { source: "perf.data", lost_events: 7, ..capture() };
    app.receive(report(bank(), Contents::default(), lossy, Some(End::OfFile)));
    let text = text(app);
    assert!(text.contains("Stacks are not in this capture") && text.contains("7 events lost."));
    assert_eq!(press(app, "c"), None);
}

#[test]
fn names_cannot_drive_the_terminal() {
    let mut script = Script::default();
    script.thread(1, "t\x1b[2J");
    script.run(1, "f\x1b[2J < g\x1b[2J", 1);
    script.wait(1, "k:k\x1b[2J < f\x1b[2J", Activity::Sleep, 5);
    let app = &mut showing(script);
    for view in ["0", "1", "2"] {
        press(app, view);
        assert!(text(app).contains("\\x1b[2J") && !text(app).contains('\x1b'), "{}", text(app));
    }
}

#[test]
fn causes_of_one_thread_trace_its_process_and_show_only_it() {
    let tid = nix::unistd::gettid().as_raw();
    let mut plan = Plan { finds_causes: true, ..Plan::default() };
    plan.request.target.tids = vec![Tid(tid)];
    assert_eq!(Analyses::request(&plan).target.pids, [Pid::own()]);

    let mut script = Script::default();
    for (tid, stack) in [(tid, "asked_for"), (tid + 1, "sibling")] {
        script.thread(tid, stack);
        script.wait(tid, stack, Activity::Sleep, 5);
    }
    let mut analyses =
        Analyses::new(&plan, &Header { contents: with_stacks(), ..Header::default() });
    analyses.take(&mut script.batch);
    let [_, latency, stacks, ..] = analyses.report(capture(), &[], None).sheets;
    assert_eq!((latency[0].rows.len(), stacks[0].rows.len()), (1, 1));
}
