//! The state of the UI, and what each key does to it. No I/O.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::report::Report;
use super::sheet::{Cursor, Sheet};
use super::views::{View, picker};
use crate::model::Pid;

const PAGE: isize = 10;

/// What a key asks of the world outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Quit,
    /// Show the processes as they are now.
    List,
    /// Capture this process, or the whole machine.
    Choose(Option<Pid>),
    Restart,
    Refresh,
    Stop,
}

/// Where the user is in one view.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pub sort: usize,
    pub filter: String,
    /// Which of two sheets the keys move in.
    pub side: usize,
    pub cursors: [Cursor; 2],
    pub details_scroll: u16,
}

pub struct Picker {
    pub sheet: Sheet,
    pub remark: Option<String>,
}

/// What has the keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Browsing,
    Filtering,
    Help,
}

#[derive(Default)]
pub struct App {
    pub is_file: bool,
    /// Names the target.
    pub subject: String,
    pub mode: Mode,
    pub view: View,
    /// Shown instead of the views, if set.
    pub picker: Option<Picker>,
    /// `None` until the first one comes.
    pub report: Option<Report>,
    pub is_paused: bool,
    /// The latest that came while paused.
    withheld: Option<Report>,
    /// One for each view, and last the picker's.
    pub places: [Place; View::ALL.len() + 1],
}

impl App {
    pub fn new(is_file: bool) -> Self {
        Self { is_file, ..Self::default() }
    }

    /// Whether the view needs every switch on the machine, which costs too much to trace unasked.
    pub fn shows_causes(&self) -> bool {
        matches!(self.view, View::Locks | View::Why)
    }

    /// A capture has been started.
    pub fn begin(&mut self) {
        (self.picker, self.report, self.withheld, self.is_paused) = (None, None, None, false);
    }

    pub fn pick_from(&mut self, processes: Vec<picker::Process>, remark: Option<String>) {
        self.picker = Some(Picker { sheet: picker::sheet(processes), remark });
    }

    pub fn receive(&mut self, report: Report) {
        *(if self.is_paused { &mut self.withheld } else { &mut self.report }) = Some(report);
    }

    /// The sheets on the screen, and the user's place in them.
    pub fn shown(&mut self) -> (&[Sheet], &mut Place) {
        let index = self.view as usize;
        match (&self.picker, &self.report) {
            (Some(picker), _) => {
                (std::slice::from_ref(&picker.sheet), &mut self.places[View::ALL.len()])
            }
            (None, Some(report)) => (&report.sheets[index], &mut self.places[index]),
            (None, None) => (&[], &mut self.places[index]),
        }
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Action> {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return (key.code == KeyCode::Char('c')).then_some(Action::Quit);
        }
        match (self.mode, key.code) {
            (Mode::Filtering, code) => self.edit_filter(code),
            (_, KeyCode::Char('q')) => return Some(Action::Quit),
            (Mode::Help, _) => self.mode = Mode::Browsing,
            (_, KeyCode::Char('?')) => self.mode = Mode::Help,
            (_, KeyCode::Char('/')) => self.mode = Mode::Filtering,
            (_, KeyCode::Esc) if !self.shown().1.filter.is_empty() => self.shown().1.filter.clear(),
            (_, KeyCode::Char('s')) => self.shown().1.sort += 1,
            (_, code) if self.navigate(code) => {}
            (_, code) if self.picker.is_some() => return self.pick(code),
            (_, code) => return self.control(code),
        }
        None
    }

    fn edit_filter(&mut self, code: KeyCode) {
        let filter = &mut self.shown().1.filter;
        match code {
            KeyCode::Char(letter) => filter.push(letter),
            KeyCode::Backspace => drop(filter.pop()),
            KeyCode::Esc => filter.clear(),
            _ => drop(self.navigate(code)),
        }
        if matches!(code, KeyCode::Enter | KeyCode::Esc) {
            self.mode = Mode::Browsing;
        }
    }

    /// Tells whether the key is one that moves.
    fn navigate(&mut self, code: KeyCode) -> bool {
        let (sheets, place) = self.shown();
        let scroll = std::mem::take(&mut place.details_scroll);
        let mut step = |by| {
            if let Some(sheet) = sheets.get(place.side) {
                place.cursors[place.side].step(&sheet.arranged(place.sort, &place.filter), by);
            }
        };
        match code {
            KeyCode::Up | KeyCode::Char('k') => step(-1),
            KeyCode::Down | KeyCode::Char('j') => step(1),
            KeyCode::PageUp => step(-PAGE),
            KeyCode::PageDown => step(PAGE),
            KeyCode::Home => step(isize::MIN),
            KeyCode::End => step(isize::MAX),
            KeyCode::Left | KeyCode::Char('h') => place.side = 0,
            KeyCode::Right | KeyCode::Char('l') => place.side = sheets.len().saturating_sub(1),
            KeyCode::Char('K') => place.details_scroll = scroll.saturating_sub(1),
            KeyCode::Char('J') => place.details_scroll = scroll.saturating_add(1),
            _ => {
                place.details_scroll = scroll;
                return false;
            }
        }
        true
    }

    fn pick(&mut self, code: KeyCode) -> Option<Action> {
        let (sheets, place) = self.shown();
        let rows = sheets[0].arranged(place.sort, &place.filter);
        match code {
            KeyCode::Char('r') => Some(Action::List),
            KeyCode::Enter => {
                Some(Action::Choose(picker::pid_of(rows.get(place.cursors[0].index(&rows))?)))
            }
            _ => None,
        }
    }

    fn control(&mut self, code: KeyCode) -> Option<Action> {
        let latest = self.withheld.as_ref().or(self.report.as_ref());
        let has_ended = latest.is_some_and(|report| report.end.is_some());
        let ahead = |steps| View::ALL[(self.view as usize + steps) % View::ALL.len()];
        match code {
            KeyCode::Char(digit @ '0'..='9') => {
                self.view = *View::ALL.get(digit.to_digit(10)? as usize)?;
            }
            KeyCode::Tab => self.view = ahead(1),
            KeyCode::BackTab => self.view = ahead(View::ALL.len() - 1),
            _ if self.is_file => {}
            KeyCode::Esc | KeyCode::Char('p') => return Some(Action::List),
            KeyCode::Char('c') => return Some(Action::Restart),
            KeyCode::Enter if has_ended => return Some(Action::Restart),
            KeyCode::Char(' ') if !self.is_paused && !has_ended => self.is_paused = true,
            KeyCode::Char(' ') | KeyCode::Enter => self.resume(),
            KeyCode::Char('r') => {
                self.resume();
                return Some(Action::Refresh);
            }
            // A Mac's delete key sends a backspace.
            KeyCode::Delete | KeyCode::Backspace => {
                self.resume();
                return Some(Action::Stop);
            }
            _ => {}
        }
        None
    }

    fn resume(&mut self) {
        self.is_paused = false;
        self.report = self.withheld.take().or(self.report.take());
    }
}
