//! The COMMAND that a capture starts.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::sync::LazyLock;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::cli::messages::warn;
use crate::live::LockMeter;
use crate::model;

/// How long a command gets to obey SIGTERM.
const GRACE: Duration = Duration::from_secs(2);

/// Peeka raises these limits for itself, and a command must not inherit that.
const RAISED: [Resource; 2] = [Resource::RLIMIT_NOFILE, Resource::RLIMIT_MEMLOCK];
static GIVEN_LIMITS: LazyLock<Limits> = LazyLock::new(limits);

/// The soft and hard limit of each of [`RAISED`].
type Limits = [nix::Result<(rlim_t, rlim_t)>; 2];

fn limits() -> Limits {
    RAISED.map(getrlimit)
}

fn set_limits(limits: Limits) -> nix::Result<()> {
    let mut each = RAISED.into_iter().zip(limits);
    each.try_for_each(|(resource, limit)| {
        limit.and_then(|(soft, hard)| setrlimit(resource, soft, hard))
    })
}

/// Call it before tracing begins.
pub fn remember_limits() {
    LazyLock::force(&GIVEN_LIMITS);
}

/// If the capture ends first, dropping this asks the command to end too.
pub struct TracedCommand {
    child: Child,
    status: Option<ExitStatus>,
}

impl TracedCommand {
    /// `None` for no words.
    pub fn start(words: &[OsString], meter: Option<&mut LockMeter>) -> Result<Option<Self>> {
        let Some((program, arguments)) = words.split_first() else { return Ok(None) };
        let mut command = Command::new(program);
        command.args(arguments);
        let spawned = match meter.filter(|meter| meter.counts_acquisitions()) {
            Some(meter) => spawn_after(command, |pid| meter.prepare_for_exec(pid, program)),
            None => {
                // Setting them in the child would take a fork, whose cost would count as the
                // command's.
                let raised = limits();
                set_limits(*GIVEN_LIMITS)?;
                let spawned = command.spawn();
                set_limits(raised)?;
                spawned
            }
        };
        let child = spawned.map_err(|error| {
            anyhow!("cannot start {program:?}: {error}; check its path and that it is executable")
        })?;
        Ok(Some(Self { child, status: None }))
    }

    pub fn pid(&self) -> model::Pid {
        model::Pid(self.child.id().cast_signed())
    }

    pub fn has_ended(&mut self) -> bool {
        self.status = self.status.or_else(|| self.child.try_wait().ok()?);
        self.status.is_some()
    }

    /// Its own status if it has been seen to end, as a shell would report it.
    pub fn exit_code(&self) -> ExitCode {
        let code = self
            .status
            .and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
        ExitCode::from(code.unwrap_or(0) as u8)
    }
}

/// Holds the child back between its fork and its exec, until `prepare` has returned.
fn spawn_after(mut command: Command, prepare: impl FnOnce(model::Pid) + Send) -> io::Result<Child> {
    let (mut our_end, mut childs_end) = UnixStream::pair()?;
    let given_limits = *GIVEN_LIMITS;
    let announce_and_wait = move || {
        set_limits(given_limits)?;
        childs_end.write_all(&std::process::id().to_ne_bytes())?;
        childs_end.read_exact(&mut [0])
    };
    // SAFETY: The closure only makes system calls. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(announce_and_wait) };
    // `spawn` returns only after the exec, so another thread must answer the child.
    thread::scope(|scope| {
        scope.spawn(move || -> io::Result<()> {
            let mut pid = [0; 4];
            our_end.read_exact(&mut pid)?;
            prepare(model::Pid(i32::from_ne_bytes(pid)));
            our_end.write_all(&[0])
        });
        let spawned = command.spawn();
        // If the fork has failed, this ends that thread's wait.
        drop(command);
        spawned
    })
}

impl Drop for TracedCommand {
    fn drop(&mut self) {
        let (pid, deadline) = (self.child.id(), Instant::now() + GRACE);
        if self.has_ended() || kill(Pid::from_raw(pid as i32), Signal::SIGTERM).is_err() {
            return;
        }
        while !self.has_ended() {
            if Instant::now() > deadline {
                return warn(format!(
                    "the command (pid {pid}) ignored SIGTERM and is still running"
                ));
            }
            sleep(Duration::from_millis(5));
        }
    }
}
