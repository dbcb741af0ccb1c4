//! The terminal UI in a real terminal: a tmux server of the test's own.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use super::record;
use crate::support::*;

const PATIENCE: Duration = Duration::from_secs(20);

/// Says how peeka ended, and whether it left the terminal's settings as they were.
const SHELL: &str = r#"before=$(stty -g); sh -c 'echo $$ >"$TMPDIR/pid"; exec "$@"' sh "$@"
status=$?; [ "$(stty -g)" = "$before" ] && echo "restored, status $status"; sleep 60"#;

struct Tmux(TempDir);

impl Tmux {
    /// 80 by 24.
    fn running(arguments: &[&str]) -> Self {
        // A socket's path must be short.
        let tmux = Self(TempDir::new().unwrap());
        let peeka = peeka_path();
        let session = ["new-session", "-d", "-x80", "-y24", "sh", "-c", SHELL, "sh"];
        tmux.command(&[&session[..], &[peeka.to_str().unwrap()], arguments].concat()).success();
        tmux
    }

    fn command(&self, words: &[&str]) -> Outcome {
        let mut tmux = Command::new("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.path().join("socket"));
        run(tmux.args(words).env("TMPDIR", self.0.path()))
    }

    fn press(&self, keys: &str) -> &Self {
        self.command(&["send-keys"].into_iter().chain(keys.split(' ')).collect::<Vec<_>>())
            .success();
        self
    }

    #[track_caller]
    fn shows(&self, texts: &[&str]) -> &Self {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let screen = self.command(&["capture-pane", "-p"]).text();
            if texts.iter().all(|text| screen.contains(text)) {
                return self;
            }
            assert!(Instant::now() < deadline, "the screen never showed {texts:?}:\n{screen}");
            sleep(Duration::from_millis(40));
        }
    }

    #[track_caller]
    fn is_restored(&self, status: i32) {
        self.shows(&[&format!("restored, status {status}")]);
        let modes = self.command(&["display", "-p", "#{alternate_on} #{cursor_flag}"]).text();
        assert_eq!(modes, "0 1\n");
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        self.command(&["kill-server"]);
    }
}

#[test]
fn a_picked_process_is_shown_in_every_view() {
    let _live = live();
    require_tool("tmux");
    // Its duration tells it from every other process.
    let seconds = format!("60.{}1", std::process::id());
    let workload = planted("convoy", seconds.parse().unwrap());
    let tmux = Tmux::running(&[]);
    tmux.shows(&["Processes", "the whole machine"]);
    tmux.press(&format!("/ {seconds} Enter Enter"));
    tmux.shows(&[&format!("pl-main ({})", workload.pid()), "live", "samples of 10.0 ms"]);
    tmux.shows(&["LOCK g_account_lock"]);
    tmux.press("0").shows(&["On CPU", "Off CPU", "pool_park_forever"]);
    tmux.press("1").shows(&["Run-queue delay of 12 threads", "▾Max", "█"]);
    tmux.press("s").shows(&["▾Avg"]);
    tmux.press("2 / balance Enter").shows(&["pthread_mutex_lock < read_balance", "locks.c:"]);
    tmux.press("3").shows(&["g_account_lock", "waiters", "slow_flush_under_lock"]);
    tmux.press("4").shows(&["LOCK g_account_lock", "holder   pl-holder"]);

    tmux.press("1").command(&["resize-window", "-x", "120", "-y", "40"]).success();
    tmux.shows(&["p50"]);
    tmux.press("Space").shows(&["paused"]);
    tmux.press("Delete").shows(&["stopped"]);
    tmux.press("Enter").shows(&["live"]);
    workload.stop().success();
    tmux.shows(&["exited"]).press("?").shows(&["Stop the capture"]);
    tmux.press("q").is_restored(0);
}

#[test]
fn a_deadlock_has_its_stacks_while_the_capture_goes_on() {
    let _live = live();
    require_tool("tmux");
    let workload = planted("deadlock", 60.0);
    let tmux = Tmux::running(&["top", "--pid", &workload.pid().to_string()]);
    let stuck = ["live", "transfer_left_to_right", "transfer_right_to_left"];
    tmux.shows(&stuck).press("4").shows(&["Press c"]);
    tmux.press("c").shows(&[&stuck[..], &["DEADLOCK"]].concat());
}

#[test]
fn a_recording_opens_and_a_signal_restores_the_terminal() {
    let _live = live();
    require_tool("tmux");
    let directory = scratch();
    let file = record(planted_held("cpusplit", 0.3), directory.path());
    let tmux = Tmux::running(&["top", "--input", file.to_str().unwrap()]);
    tmux.shows(&["recording", "split_D"]);
    let pid = std::fs::read_to_string(tmux.0.path().join("pid")).unwrap();
    kill(Pid::from_raw(pid.trim().parse().unwrap()), Signal::SIGTERM).unwrap();
    tmux.is_restored(0);
}

#[test]
fn an_error_is_left_on_a_restored_terminal() {
    require_tool("tmux");
    let tmux = Tmux::running(&["-i", "no-such.data"]);
    tmux.shows(&["peeka: cannot open no-such.data"]).is_restored(1);
}

#[test]
fn without_a_terminal_there_is_help() {
    assert!(peeka("").text().contains("Usage: peeka"));
    assert!(peeka("-p 1").run().error(2).contains("needs a terminal"));
}

#[test]
fn it_takes_the_target_flags_of_the_reports() {
    let _live = live();
    require_tool("tmux");
    let script = r#""$0" cpusplit 30 & trap 'kill $!' TERM; wait"#;
    let parent = start_workload(Command::new("sh").args(["-c", script]).arg(build("planted")));
    let pid = parent.pid().to_string();
    let alone = Tmux::running(&["-p", &pid]);
    alone.shows(&["1 child process that is not traced"]).press("q").is_restored(0);
    let tmux = Tmux::running(&["-p", &pid, "--children"]);
    tmux.shows(&["split_D"]).press("q").is_restored(0);
}
