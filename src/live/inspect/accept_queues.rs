//! Finds the listening sockets of the target at which connections wait to be accepted.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use super::holders::descriptors_of;
use super::tcp_listeners::{self, Listener};
use crate::model::{AcceptQueue, Nanos, Pid};

/// No more network namespaces are looked at.
const MAX_NAMESPACES: usize = 16;
/// A listener is opened early, so it is among a process's first descriptors.
const MAX_DESCRIPTORS: usize = 256;
/// The kernel goes through its sockets until it has filled a read, so reads are of about a line.
const READ_BYTES: usize = 128;

#[derive(Default)]
pub struct AcceptQueues {
    namespaces: FxHashMap<Pid, PathBuf>,
    /// For each process that has been searched for a listener, whether it has that.
    has_listener: FxHashMap<(Pid, u64), bool>,
}

impl AcceptQueues {
    /// `processes` are in order, and the result stands for the `interval` since the last call.
    pub fn waiting(&mut self, processes: &[Pid], interval: Nanos) -> Vec<AcceptQueue> {
        let is_alive = |pid: &Pid| processes.binary_search(pid).is_ok();
        self.namespaces.retain(|pid, _| is_alive(pid));
        self.has_listener.retain(|(pid, _), _| is_alive(pid));

        let mut queues = Vec::new();
        for Listener { inode, address, length } in self.listeners(processes) {
            let link = PathBuf::from(format!("socket:[{inode}]"));
            for &pid in processes {
                let search =
                    || descriptors_of(pid).take(MAX_DESCRIPTORS).any(|(_, own)| own == link);
                if *self.has_listener.entry((pid, inode)).or_insert_with(search) {
                    queues.push(AcceptQueue { pid, address: address.clone(), length, interval });
                }
            }
        }
        queues
    }

    fn listeners(&mut self, processes: &[Pid]) -> Vec<Listener> {
        let mut visited = FxHashSet::default();
        let mut listeners = Vec::new();
        for &pid in processes {
            let look_up = || fs::read_link(format!("/proc/{pid}/ns/net")).unwrap_or_default();
            let namespace = self.namespaces.entry(pid).or_insert_with(look_up);
            if visited.len() < MAX_NAMESPACES && visited.insert(namespace.clone()) {
                let table = |name| lines(&format!("/proc/{pid}/net/{name}"));
                let is_ours = fs::read_link("/proc/self/ns/net").is_ok_and(|own| own == *namespace);
                let in_tables = || {
                    ["tcp", "tcp6"]
                        .into_iter()
                        .map(table)
                        .flat_map(tcp_listeners::in_table)
                        .collect()
                };
                listeners.extend(
                    is_ours.then(tcp_listeners::by_netlink).flatten().unwrap_or_else(in_tables),
                );
                listeners.extend(unix_listeners(table("unix")));
            }
        }
        listeners
    }
}

/// The rows of a table, without its heading.
fn lines(path: &str) -> impl Iterator<Item = String> + use<> {
    let reader = File::open(path).map(|file| BufReader::with_capacity(READ_BYTES, file));
    let rows = reader.into_iter().flat_map(|reader| reader.split(b'\n').map_while(Result::ok));
    rows.skip(1).map(|row| String::from_utf8_lossy(&row).into_owned())
}

/// A connection that has yet to be accepted is listed under its listener's path, in state 02.
fn unix_listeners(rows: impl Iterator<Item = String>) -> Vec<Listener> {
    let mut inodes = FxHashMap::<String, u64>::default();
    let mut lengths = FxHashMap::<String, u32>::default();
    for row in rows {
        match row.split_whitespace().collect::<Vec<_>>()[..] {
            [_, _, _, "00010000", _, _, inode, path] => {
                inodes.extend(inode.parse().map(|inode| (path.to_owned(), inode)));
            }
            [_, _, _, _, _, "02", _, path] => *lengths.entry(path.to_owned()).or_default() += 1,
            _ => {}
        }
    }
    let with_inode =
        |(address, length)| Some(Listener { inode: *inodes.get(&address)?, address, length });
    lengths.into_iter().filter_map(with_inode).collect()
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::unix::net::{UnixListener, UnixStream};

    use super::*;

    #[test]
    fn connections_count_until_they_are_accepted() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("server");
        let (tcp, unix) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), UnixListener::bind(&path).unwrap());
        let address = tcp.local_addr().unwrap();
        let _tcp_clients = [(); 3].map(|()| TcpStream::connect(address).unwrap());
        let _unix_clients = [(); 2].map(|()| UnixStream::connect(&path).unwrap());
        let _accepted = (tcp.accept().unwrap(), unix.accept().unwrap());

        let queues = AcceptQueues::default().waiting(&[Pid::own()], Nanos::ZERO);
        let length_at =
            |name: String| queues.iter().find(|queue| queue.address == name).unwrap().length;
        assert_eq!(length_at(address.to_string()), 2);
        assert_eq!(length_at(path.display().to_string()), 1);
    }
}
