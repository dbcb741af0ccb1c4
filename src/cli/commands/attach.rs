//! `peeka attach` and `peeka detach`, and the file in which they keep the target.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use nix::unistd::geteuid;
use procfs::process::Process;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::cli::args;
use crate::cli::files;
use crate::live;
use crate::model::Pid;
use crate::model::text::printable;

const LARGEST_FILE: u64 = 4096;

/// Remember a process as the target of `top` and the terminal UI
#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(value_parser = args::parse_pid)]
    pid: Pid,
}

/// A pid is reused, but never in the same boot and clock tick.
#[derive(Debug, Deserialize, Serialize)]
pub struct Attachment {
    pid: i32,
    comm: String,
    boot_id: String,
    start_ticks: u64,
}

pub fn attach(args: Args) -> Result<ExitCode> {
    live::check_process(args.pid)?;
    let attachment = Attachment::of(args.pid)?;
    let path = state_path();
    attachment.save().with_context(|| format!("set TMPDIR elsewhere, as {path:?} is unusable"))?;
    writeln!(io::stdout(), "Attached to {attachment}: `peeka top` and `peeka` now show it.")?;
    Ok(ExitCode::SUCCESS)
}

pub fn detach() -> Result<ExitCode> {
    let path = state_path();
    let said = match fs::remove_file(&path) {
        Ok(()) => "Detached.",
        Err(error) if error.kind() == ErrorKind::NotFound => "Nothing was attached.",
        Err(error) => return Err(error).context(format!("use sudo to remove {path:?}")),
    };
    writeln!(io::stdout(), "{said}")?;
    Ok(ExitCode::SUCCESS)
}

impl Attachment {
    /// The one in force. It is an error if its process has gone: the whole machine is no stand-in.
    pub fn current() -> Result<Option<Self>> {
        let path = state_path();
        let loaded = Self::load().with_context(|| format!("run `peeka detach` to remove {path:?}"));
        let Some(saved) = loaded? else { return Ok(None) };
        let is_same =
            |now: Self| (&now.boot_id, now.start_ticks) == (&saved.boot_id, saved.start_ticks);
        ensure!(
            Self::of(saved.pid()).is_ok_and(is_same),
            "the attached process {saved} has exited; attach another, or run `peeka detach`"
        );
        Ok(Some(saved))
    }

    pub fn pid(&self) -> Pid {
        Pid(self.pid)
    }

    fn of(pid: Pid) -> Result<Self> {
        let stat = Process::new(pid.0)?.stat()?;
        let boot_id = procfs::sys::kernel::random::boot_id()?;
        Ok(Self { pid: pid.0, comm: stat.comm, boot_id, start_ticks: stat.starttime })
    }

    /// Renames a new file into place, which replaces a symlink and does not follow it.
    fn save(&self) -> io::Result<()> {
        let file = NamedTempFile::new()?;
        serde_json::to_writer(&file, self)?;
        if let Some((uid, gid)) = files::invoker() {
            fchown(&file, Some(uid), Some(gid))?;
        }
        file.persist(state_path())?;
        Ok(())
    }

    fn load() -> Result<Option<Self>> {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = match OpenOptions::new().read(true).custom_flags(flags).open(state_path()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        let metadata = file.metadata()?;
        ensure!(metadata.is_file() && metadata.uid() == user(), "it is not a file of yours");
        Ok(Some(serde_json::from_reader(file.take(LARGEST_FILE))?))
    }
}

impl std::fmt::Display for Attachment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.pid, printable(&self.comm))
    }
}

/// The same with and without sudo.
fn user() -> u32 {
    files::invoker().map_or(geteuid().as_raw(), |(uid, _)| uid)
}

fn state_path() -> PathBuf {
    std::env::temp_dir().join(format!("peeka-{}.attached", user()))
}
