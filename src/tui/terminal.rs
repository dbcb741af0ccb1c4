//! Takes the terminal over, and gives it back however peeka ends.

use std::io::{self, IsTerminal, Stdout};
use std::mem::ManuallyDrop;
use std::sync::mpsc::Sender;
use std::{panic, process, thread};

use anyhow::{Context, Result};
use ratatui::Frame;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event};
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::Message;

/// The status with which Rust ends after a panic.
const PANICKED: i32 = 101;

/// Whether standard output is a terminal that can draw it.
pub fn is_available() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// ratatui's own `Drop` would panic on a terminal that has hung up.
pub struct Terminal(ManuallyDrop<ratatui::Terminal<CrosstermBackend<Stdout>>>);

impl Terminal {
    pub fn enter(messages: &Sender<Message>) -> Result<Self> {
        let (mut signals, quit) =
            (Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?, messages.clone());
        let forward = move || signals.forever().try_for_each(|_| quit.send(Message::Quit)).is_ok();
        thread::Builder::new().name("peeka-signals".into()).spawn(forward)?;

        let print_panic = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            restore();
            print_panic(panic);
            // The other threads would draw over the message.
            process::exit(PANICKED);
        }));
        let inner = ratatui::Terminal::new(CrosstermBackend::new(io::stdout()))?;
        terminal::enable_raw_mode().context("the UI needs a keyboard; give --format table")?;
        let entered = Self(ManuallyDrop::new(inner));
        execute!(io::stdout(), EnterAlternateScreen, terminal::Clear(terminal::ClearType::All))?;

        let messages = messages.clone();
        thread::Builder::new().name("peeka-keys".into()).spawn(move || read_keys(&messages))?;
        Ok(entered)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.0.draw(draw).map(drop)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

/// These fail only if the terminal is gone.
fn restore() {
    let _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
    let _ = terminal::disable_raw_mode();
}

fn read_keys(messages: &Sender<Message>) {
    loop {
        let message = match event::read() {
            Ok(Event::Key(key)) => Message::Key(key),
            Ok(Event::Resize(..)) => Message::Resized,
            Ok(_) => continue,
            Err(_) => Message::Quit,
        };
        if messages.send(message).is_err() {
            return;
        }
    }
}
