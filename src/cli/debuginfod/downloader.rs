//! Starts the process that downloads, and asks it for files.
//!
//! It starts before tracing does, as any later child of peeka would be taken for the command.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result};

use super::helper;
use crate::cli::files::invoker;
use crate::model::text::printable;
use crate::symbols::Downloader;

/// The process ends when its input does, which is when peeka ends.
pub struct HelperProcess {
    pipes: Mutex<Pipes>,
}

struct Pipes {
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl HelperProcess {
    pub fn start(settings: &helper::Args) -> Result<Self> {
        let mut curl = Command::new("curl");
        let version = curl.arg("--version").stdout(Stdio::null()).status();
        version.context("--debuginfod needs curl; install it")?;

        let mut command = Command::new("/proc/self/exe");
        command.arg0("peeka").arg(helper::COMMAND).args(settings.words());
        // Ctrl-C ends a capture, whose last stacks may still need names.
        command.process_group(0);
        if let Some((uid, gid)) = invoker() {
            command.uid(uid).gid(gid);
        }
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let child = child.context("cannot start the process that downloads debug files")?;
        let requests = child.stdin.expect("it is piped");
        let answers = BufReader::new(child.stdout.expect("it is piped"));
        Ok(Self { pipes: Mutex::new(Pipes { requests, answers }) })
    }
}

impl Downloader for HelperProcess {
    fn download(&self, build_id: &str, shown_name: &str) -> Result<(), String> {
        let mut pipes = self.pipes.lock().expect("no holder panics");
        let mut answer = String::new();
        if writeln!(pipes.requests, "{build_id} {}", printable(shown_name)).is_ok() {
            // An answer that cannot be read stays empty.
            _ = pipes.answers.read_line(&mut answer);
        }
        match answer.trim_end() {
            helper::DONE => Ok(()),
            "" => Err("the process that downloads has ended".into()),
            cause => Err(cause.into()),
        }
    }
}
