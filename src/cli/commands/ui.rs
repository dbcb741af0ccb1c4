//! `peeka` without a command: the terminal UI.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::attach::Attachment;
use super::top;
use crate::analysis::profile::Scope;
use crate::cli::args::TargetArgs;
use crate::cli::messages::usage;
use crate::model::{Contents, Pid, Request, Window};
use crate::tui::{self, Opening, Plan};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "The terminal UI (without a command)")]
#[command(mut_arg("all", |arg| arg.help("The whole machine")))]
pub struct Args {
    /// Open a recording, a perf.data or a text trace
    #[arg(short, long, value_name = "FILE")]
    input: Option<PathBuf>,
    #[command(flatten)]
    target: TargetArgs,
}

impl Args {
    pub fn is_empty(&self) -> bool {
        !self.target.is_given() && self.input.is_none()
    }
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    if !tui::is_available() {
        return Err(usage("the UI needs a terminal; give a command, such as `top` or `sched lat`"));
    }
    let opening = match args.is_empty().then(Attachment::current) {
        None => Opening::Capture { attached: false, by_total: false },
        Some(Ok(Some(attachment))) => {
            args.target.add_pids([attachment.pid()]);
            Opening::Capture { attached: true, by_total: false }
        }
        Some(unattached) => Opening::Picker { remark: unattached.err().map(|e| format!("{e:#}")) },
    };
    let cpu_sample_interval = Some(top::DEFAULT_INTERVAL);
    let target = args.target.target(false);
    let plan = Plan {
        finds_causes: target.selects_threads(),
        request: Request {
            target,
            events: Contents { cpu_sample_interval, ..Contents::default() },
            ..Request::default()
        },
        scope: Scope { without: args.input.is_none().then(Pid::own), ..Scope::default() },
        input: args.input.map(|path| (path, Window::ALWAYS)),
        ..Plan::default()
    };
    tui::run(plan, opening).map(|()| ExitCode::SUCCESS)
}
