//! The terminal UI.
//!
//! One thread captures and turns what it has into [`sheet::Sheet`]s, one reads keys, and one
//! awaits signals. The main thread takes their messages, keeps the [`App`] and draws it.

mod app;
mod capture;
mod report;
mod screen;
mod sheet;
mod terminal;
#[cfg(test)]
mod tests;
mod views;

use std::path::PathBuf;
use std::sync::mpsc::{self, Sender};

use anyhow::Result;
use ratatui::crossterm::event::KeyEvent;

use self::app::{Action, App};
use self::capture::{Capturing, Order};
use self::report::Report;
pub use self::terminal::is_available;
use self::views::{View, picker};
use crate::analysis::profile::Scope;
use crate::live;
use crate::model::text::printable;
use crate::model::{Request, Target, Window};

/// What to capture, and how.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The target, and how to sample the CPU. The UI adds what its other views need.
    pub request: Request,
    pub options: live::Options,
    pub input: Option<(PathBuf, Window)>,
    /// Of the on-CPU profile. Without a period, it has that of the source.
    pub scope: Scope,
    /// Keeps a language runtime's own frames.
    pub native: bool,
    /// It feeds the Locks and Why views too, and the UI opens on Why.
    pub finds_causes: bool,
}

/// What the UI begins with.
pub enum Opening {
    Picker { remark: Option<String> },
    Capture { attached: bool, by_total: bool },
}

enum Message {
    Key(KeyEvent),
    Resized,
    Quit,
    /// From the capture with this number.
    Report(u64, Box<Result<Report>>),
}

struct Ui {
    app: App,
    plan: Plan,
    capturing: Option<Capturing>,
    captures: u64,
    /// The target came from the command line, and nothing of it has been shown yet.
    is_opening: bool,
    messages: Sender<Message>,
}

pub fn run(plan: Plan, opening: Opening) -> Result<()> {
    let (messages, inbox) = mpsc::channel();
    let mut terminal = terminal::Terminal::enter(&messages)?;
    let app = App::new(plan.input.is_some());
    let mut ui = Ui { app, plan, capturing: None, captures: 0, is_opening: false, messages };
    match opening {
        Opening::Picker { remark } => ui.show_picker(remark),
        Opening::Capture { attached, by_total } => {
            if ui.plan.finds_causes {
                ui.app.view = View::Why;
            }
            ui.app.places[0].sort = by_total.into();
            ui.app.subject = ui.subject() + if attached { ", attached" } else { "" };
            ui.is_opening = true;
            ui.start()?;
        }
    }
    loop {
        terminal.draw(|frame| screen::draw(frame, &mut ui.app))?;
        // Keys may come faster than a slow link draws.
        for message in std::iter::once(inbox.recv()?).chain(inbox.try_iter()) {
            if !ui.handle(message)? {
                return Ok(());
            }
        }
    }
}

impl Ui {
    /// Tells whether to go on.
    fn handle(&mut self, message: Message) -> Result<bool> {
        match message {
            Message::Quit => return Ok(false),
            Message::Key(key) => return self.app.press(key).map_or(Ok(true), |act| self.act(act)),
            Message::Report(number, report) if number == self.captures => match *report {
                Ok(report) => {
                    self.is_opening = false;
                    self.app.receive(report);
                }
                Err(error) if self.is_opening => return Err(error),
                Err(error) => self.show_picker(Some(format!("{error:#}"))),
            },
            Message::Report(..) | Message::Resized => {}
        }
        Ok(true)
    }

    fn act(&mut self, action: Action) -> Result<bool> {
        match action {
            Action::Quit => return Ok(false),
            Action::List => self.show_picker(None),
            Action::Restart => self.start()?,
            Action::Choose(pid) => {
                self.plan.request.target =
                    Target { pids: Vec::from_iter(pid), ..Target::default() };
                self.app.subject = self.subject();
                if pid.is_some() && !self.plan.finds_causes {
                    self.app.view = View::Why;
                }
                self.start()?;
            }
            Action::Refresh => self.capturing.iter().for_each(|it| it.order(Order::Report)),
            Action::Stop => self.capturing.iter().for_each(|it| it.order(Order::Stop)),
        }
        Ok(true)
    }

    fn start(&mut self) -> Result<()> {
        self.plan.finds_causes |= self.app.is_file || self.app.shows_causes();
        self.captures += 1;
        let (number, messages) = (self.captures, self.messages.clone());
        // If that fails, the UI has ended.
        let send = move |report| drop(messages.send(Message::Report(number, Box::new(report))));
        self.capturing = Some(Capturing::start(self.plan.clone(), send)?);
        self.app.begin();
        Ok(())
    }

    fn show_picker(&mut self, remark: Option<String>) {
        (self.capturing, self.is_opening) = (None, false);
        self.captures += 1;
        self.app.pick_from(picker::processes(), remark);
    }

    fn subject(&self) -> String {
        let Target { pids, tids, comm, cgroup, cpus, .. } = &self.plan.request.target;
        let ids = pids.iter().map(|pid| pid.0).chain(tids.iter().map(|tid| tid.0));
        let named = |id| match picker::name_of(id).filter(|_| self.plan.input.is_none()) {
            Some(name) => format!("{name} ({id})"),
            None => id.to_string(),
        };
        let file = self.plan.input.iter().map(|input| input.0.display().to_string());
        let parts: Vec<String> = (file.chain(ids.map(named)).chain(comm.clone()))
            .chain(cgroup.iter().map(|path| path.display().to_string()))
            .chain(cpus.iter().map(|cpu| format!("CPU {cpu}")))
            .collect();
        if parts.is_empty() { picker::MACHINE.into() } else { printable(&parts.join(", ")).into() }
    }
}
