//! The files, pipes and sockets that threads wait on.

use super::{Nanos, Tid};

/// Tells one file from another. Sockets have no device, and an epoll instance has no identity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Inode {
    /// The major number, shifted left by 20 bits, and the minor.
    pub device: u32,
    pub number: u64,
}

/// A file's number in its process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Descriptor(pub i32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FileKind {
    /// A terminal, an eventfd, a timerfd and so on.
    #[default]
    Other,
    Epoll,
    /// A regular file, a directory or a block device.
    Stored,
    Pipe,
    /// A socket that has no role, such as one of a pair.
    Socket,
    /// A socket with which this process has connected to a server.
    Connected,
    Listening,
    /// A socket with which this process serves a client.
    Accepted,
}

impl FileKind {
    /// Whether input on it comes from clients.
    pub fn is_inbound(self) -> bool {
        matches!(self, Self::Listening | Self::Accepted)
    }

    /// Whether another process or host may be at its other end.
    pub fn has_peer(self) -> bool {
        matches!(self, Self::Pipe | Self::Socket | Self::Connected | Self::Accepted)
    }
}

/// The file that one wait is for. Of the files of a poll or select, it is the one that tells most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FileUse {
    pub inode: Inode,
    pub descriptor: Descriptor,
    pub kind: FileKind,
    /// The thread waits to write, rather than to read.
    pub awaits_room: bool,
    /// The thread polls other sockets too.
    pub is_among_sockets: bool,
    /// This is known for a connected TCP socket.
    pub turn: Option<Turn>,
}

/// Where a conversation over TCP stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Turn {
    /// This end has sent something since it last received.
    pub awaits_answer: bool,
    /// Nagle's algorithm keeps some of that back, until the rest is acknowledged.
    pub holds_data_back: bool,
    /// This end has received data, and has put off its acknowledgement.
    pub owes_acknowledgement: bool,
}

/// Comes just before the waking of a target by a socket: one that its epoll watches, or the TCP
/// socket that it is blocked on. It is left out while one client alone keeps waking an epoll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Readiness {
    pub tid: Tid,
    pub inode: Inode,
    pub kind: FileKind,
    pub arrival: Option<Arrival>,
}

/// What a connected TCP socket tells when something arrives on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Arrival {
    /// It is the first to arrive since this end last sent.
    pub is_answer: bool,
    /// This is exact to a tick of the kernel's clock.
    pub since_sent: Nanos,
    /// The average, which a peer that delays its acknowledgements makes longer.
    pub round_trip: Nanos,
    pub least_round_trip: Nanos,
    /// This end has had to send something again since the socket was last seen.
    pub has_retransmitted: bool,
}

/// Comes before a wait on the file, and again every few seconds while the file is in use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileName {
    pub inode: Inode,
    /// A path, or for a socket the address of its other end. Untrusted.
    pub name: String,
    /// The block device that holds it, such as `nvme0n1p2`.
    pub device: Option<String>,
}
