//! `peeka` without a command: the terminal UI.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::attach::Attachment;
use super::{args, top, usage};
use crate::analysis::profile::Scope;
use crate::model::{Contents, Pid, Request, Target, Window};
use crate::tui::{self, Opening, Plan};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "The terminal UI (without a command)")]
pub struct Args {
    /// Begin with these processes, and not with the list of all
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', value_parser = args::parse_pid)]
    pid: Vec<Pid>,
    /// Open a recording, a perf.data or a text trace
    #[arg(short, long, value_name = "FILE")]
    input: Option<PathBuf>,
}

impl Args {
    pub fn is_empty(&self) -> bool {
        self.pid.is_empty() && self.input.is_none()
    }
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    if !tui::is_available() {
        return Err(usage("the UI needs a terminal; give a command, such as `top` or `sched lat`"));
    }
    let opening = match args.is_empty().then(Attachment::current) {
        None => Opening::Capture { attached: false, by_total: false },
        Some(Ok(Some(attachment))) => {
            args.pid.push(attachment.pid());
            Opening::Capture { attached: true, by_total: false }
        }
        Some(unattached) => Opening::Picker { remark: unattached.err().map(|e| format!("{e:#}")) },
    };
    let cpu_sample_interval = Some(top::DEFAULT_INTERVAL);
    let plan = Plan {
        request: Request {
            target: Target { pids: args.pid, ..Target::default() },
            events: Contents { cpu_sample_interval, ..Contents::default() },
            ..Request::default()
        },
        scope: Scope { without: args.input.is_none().then(Pid::own), ..Scope::default() },
        input: args.input.map(|path| (path, Window::ALWAYS)),
        ..Plan::default()
    };
    tui::run(plan, opening).map(|()| ExitCode::SUCCESS)
}
