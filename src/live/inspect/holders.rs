//! Finds the process that has the lock on a file, or the other end of a pipe or a socket.
//!
//! The kernel keeps no such list, so this goes through the descriptors of all processes. It reads
//! only their links and their fdinfo, since a stat could hang with its file system.

use std::fs;
use std::path::{Path, PathBuf};

use procfs::net::TcpState;
use procfs::process::Process;

use crate::live::bpf::abi::{self, types};
use crate::live::events::{calls, files};
use crate::live::host::now;
use crate::model::{Call, FileHolder, FileKind, FileUse, Nanos, Pid, Role, Tid};

/// A shorter wait will probably end, and its waker then tells more.
const LONG: Nanos = Nanos::millis(100);
/// On a machine with very many descriptors, the search gives up after this.
const MAX_SEARCH_TIME: Nanos = Nanos::millis(250);
/// No more files are searched for, and no more holders of each are kept.
const MAX_FILES: usize = 64;
const MAX_HOLDERS: usize = 8;

/// A target's wait for a file lock, or for the other end of a pipe or socket.
pub struct LongWait {
    tid: Tid,
    pid: Pid,
    is_for_lock: bool,
    file: FileUse,
    name: types::file_name,
}

impl LongWait {
    /// Returns `None` if nobody need be looked up for this wait.
    pub fn of(slot: &types::slot, listing: &types::listing, length: Nanos) -> Option<Self> {
        let (tid, pid) = (Tid(slot.tid), Pid(slot.identity.pid));
        let blocking = calls::blocking(tid, pid, &listing.call, &listing.file);
        let file = blocking.file?;
        let is_for_lock = blocking.call == Call::FileLock;
        let awaits_peer = file.kind.has_peer() && (file.awaits_room || !file.kind.is_inbound());
        let is_wanted = abi::role(slot.role) == Role::Target && (is_for_lock || awaits_peer);
        (is_wanted && length >= LONG && listing.has_name != 0).then_some(Self {
            tid,
            pid,
            is_for_lock,
            file,
            name: listing.name,
        })
    }

    /// How the link of a holder's descriptor ends. Another mount namespace has another start.
    fn sought_link(&self) -> Option<PathBuf> {
        if self.is_for_lock || self.file.kind == FileKind::Pipe {
            let own = fs::read_link(format!("/proc/{}/fd/{}", self.tid, self.file.descriptor.0));
            return Some(own.ok()?.file_name()?.into());
        }
        let other_end = match self.name.peer_inode {
            0 => self.other_tcp_end()?,
            inode => inode,
        };
        Some(format!("socket:[{other_end}]").into())
    }

    /// The inode of the socket that mirrors this one, or of the listener that has yet to accept it.
    fn other_tcp_end(&self) -> Option<u64> {
        let peer = files::peer_address(&self.name)?;
        let process = Process::new(self.pid.0).ok()?;
        let sockets =
            [process.tcp().unwrap_or_default(), process.tcp6().unwrap_or_default()].concat();
        let on_port = sockets.iter().filter(|socket| socket.local_address.port() == peer.port());
        let mirror = on_port.clone().find(|socket| {
            socket.local_address.ip().to_canonical() == peer.ip()
                && socket.remote_address.port() == self.name.own_port
        })?;
        let listener = || on_port.clone().find(|socket| socket.state == TcpState::Listen);
        if mirror.inode == 0 { Some(listener()?.inode) } else { Some(mirror.inode) }
    }

    /// Whether a descriptor with the sought link is really what this wait is for.
    fn is_held_through(&self, pid: Pid, descriptor: &Path) -> bool {
        if !self.is_for_lock && self.file.kind != FileKind::Pipe {
            return true;
        }
        let info = Path::new("/proc").join(pid.to_string()).join("fdinfo").join(descriptor);
        let info = fs::read_to_string(info).unwrap_or_default();
        let value_of = |key| info.lines().filter_map(move |line| line.strip_prefix(key));
        if self.is_for_lock {
            // A lock's line has its file as `major:minor:inode`.
            let inode = format!(":{} ", self.file.inode.number);
            return value_of("lock:").any(|lock| lock.contains(&inode));
        }
        // Linux 5.14 added the inode's line.
        let is_same =
            value_of("ino:").all(|inode| inode.trim().parse() == Ok(self.file.inode.number));
        let flags = value_of("flags:").find_map(|flags| i32::from_str_radix(flags.trim(), 8).ok());
        let own_end = if self.file.awaits_room { libc::O_WRONLY } else { libc::O_RDONLY };
        is_same && pid != self.pid && flags.is_some_and(|flags| flags & libc::O_ACCMODE != own_end)
    }
}

pub fn of(waits: &[LongWait]) -> Vec<FileHolder> {
    let deadline = now() + MAX_SEARCH_TIME;
    let mut sought: Vec<(&LongWait, PathBuf)> = Vec::new();
    for wait in waits {
        let is_new = sought.iter().all(|(known, _)| known.file.inode != wait.file.inode);
        if is_new && sought.len() < MAX_FILES && now() < deadline {
            sought.extend(wait.sought_link().map(|link| (wait, link)));
        }
    }
    let mut holders = Vec::new();
    for pid in all_processes().take_while(|_| !sought.is_empty() && now() < deadline) {
        for (descriptor, link) in descriptors_of(pid) {
            for (wait, _) in sought.iter().filter(|(_, ending)| link.ends_with(ending)) {
                let holder = FileHolder { inode: wait.file.inode, pid };
                let known =
                    holders.iter().filter(|known: &&FileHolder| known.inode == holder.inode);
                if known.count() < MAX_HOLDERS
                    && !holders.contains(&holder)
                    && wait.is_held_through(pid, &descriptor)
                {
                    holders.push(holder);
                }
            }
        }
    }
    holders
}

fn all_processes() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid)
}

/// Each descriptor's number, with what it links to.
pub(super) fn descriptors_of(pid: Pid) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().into(), fs::read_link(entry.path()).ok()?)))
}
