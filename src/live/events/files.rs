//! Turns the kernel's account of a file (bpf/files.h) into the model's.

use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;

use nix::time::{ClockId, clock_getres};

use crate::live::bpf::abi::types;
use crate::model::{Arrival, Descriptor, FileKind, FileName, FileUse, Inode, Nanos, Readiness};
use crate::model::{Tid, Turn};

type Flag = types::file_flag;

/// Each part of a path takes up this much of a name's text.
const PATH_PART_BYTES: usize = 32;

/// The length of the kernel's jiffy.
static TICK: LazyLock<Nanos> = LazyLock::new(|| {
    let tick = clock_getres(ClockId::CLOCK_MONOTONIC_COARSE).expect("Linux has that clock");
    std::time::Duration::from(tick).into()
});

/// Returns `None` for a call without a file.
#[inline]
pub fn used(raw: &types::file_use) -> Option<FileUse> {
    let turn = Turn {
        awaits_answer: has(raw, Flag::FILE_AWAITS_ANSWER),
        holds_data_back: has(raw, Flag::FILE_HOLDS_DATA_BACK),
        owes_acknowledgement: has(raw, Flag::FILE_OWES_ACKNOWLEDGEMENT),
    };
    Some(FileUse {
        kind: kind(raw)?,
        inode: Inode { device: raw.device, number: raw.inode },
        descriptor: Descriptor(raw.descriptor),
        awaits_room: has(raw, Flag::FILE_AWAITS_ROOM),
        is_among_sockets: has(raw, Flag::FILE_AMONG_SOCKETS),
        turn: has(raw, Flag::FILE_IS_TCP).then_some(turn),
    })
}

pub fn readiness(tid: Tid, raw: &types::file_use) -> Readiness {
    let arrival = has(raw, Flag::FILE_IS_TCP).then(|| Arrival {
        is_answer: has(raw, Flag::FILE_AWAITS_ANSWER),
        since_sent: TICK.scaled(raw.ticks_since_sent.into()),
        round_trip: Nanos::micros(raw.round_trip_us.into()),
        // Until it is measured, the least is the largest number.
        least_round_trip: Nanos::micros(raw.least_round_trip_us.min(raw.round_trip_us).into()),
        has_retransmitted: has(raw, Flag::FILE_HAS_RETRANSMITTED),
    });
    let inode = Inode { device: raw.device, number: raw.inode };
    Readiness { tid, inode, kind: kind(raw).unwrap_or_default(), arrival }
}

fn has(raw: &types::file_use, flag: Flag) -> bool {
    u32::from(raw.flags) & flag.0 != 0
}

fn kind(raw: &types::file_use) -> Option<FileKind> {
    type Kind = types::file_kind;
    Some(match types::file_kind(raw.kind.into()) {
        Kind::FILE_NONE => return None,
        Kind::FILE_EPOLL => FileKind::Epoll,
        Kind::FILE_STORED => FileKind::Stored,
        Kind::FILE_PIPE => FileKind::Pipe,
        Kind::FILE_SOCKET => FileKind::Socket,
        Kind::FILE_CONNECTED => FileKind::Connected,
        Kind::FILE_LISTENING => FileKind::Listening,
        Kind::FILE_ACCEPTED => FileKind::Accepted,
        _ => FileKind::Other,
    })
}

/// The name is empty for a pipe or a socket that has none. `tid` is a thread that has the file.
pub fn name(tid: Tid, raw: &types::file_name) -> FileName {
    let name = match i32::from(raw.family) {
        0 => path(tid, raw),
        libc::AF_UNIX => unix_address(&raw.text),
        _ => peer_address(raw).map(|address| address.to_string()).unwrap_or_default(),
    };
    let inode = Inode { device: raw.device, number: raw.inode };
    FileName { inode, name, device: block_device(raw.device) }
}

/// The other end of a connected Internet socket.
pub fn peer_address(raw: &types::file_name) -> Option<SocketAddr> {
    let host = match i32::from(raw.family) {
        libc::AF_INET => IpAddr::from(*raw.text.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*raw.text.first_chunk::<16>()?).to_canonical(),
        _ => return None,
    };
    (raw.port != 0).then_some(SocketAddr::new(host, raw.port))
}

/// An abstract address begins with a zero byte, which is usually shown as `@`.
fn unix_address(bytes: &[u8]) -> String {
    match until_zero(bytes) {
        path if !path.is_empty() => path,
        _ => match until_zero(&bytes[1..]) {
            name if name.is_empty() => name,
            name => format!("@{name}"),
        },
    }
}

/// The kernel has given only the last parts. /proc has all of it, while the file is open.
fn path(tid: Tid, raw: &types::file_name) -> String {
    let parts = raw.text.chunks(PATH_PART_BYTES).map(until_zero);
    let mut parts: Vec<String> = parts.take_while(|part| !part.is_empty()).collect();
    let Some(leaf) = parts.first() else { return String::new() };
    // The descriptor may be another file's by now. A stat could hang with its file system.
    if let Ok(whole) = fs::read_link(format!("/proc/{tid}/fd/{}", raw.descriptor))
        && whole.file_name().is_some_and(|name| name.to_string_lossy().starts_with(leaf))
    {
        return whole.to_string_lossy().into_owned();
    }
    parts.reverse();
    format!("…/{}", parts.join("/"))
}

fn block_device(device: u32) -> Option<String> {
    let (major, minor) = (device >> 20, device & 0xf_ffff);
    if major == 0 {
        return None;
    }
    let directory = fs::read_link(format!("/sys/dev/block/{major}:{minor}")).ok()?;
    Some(directory.file_name()?.to_string_lossy().into_owned())
}

fn until_zero(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}
