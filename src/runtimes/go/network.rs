//! Tells to whom a connection or an HTTP request goes.

use std::net::{IpAddr, SocketAddr};

use super::layout::{RequestLayout, SocketLayout};
use crate::symbols::Memory;

/// No host name or path of a socket is longer.
const MAX_NAME_BYTES: u64 = 300;
/// In a `TCPAddr` or a `UDPAddr`, the port follows the slice of the address.
const PORT: u64 = 24;

/// Whether the process has opened a connection, rather than accepted it.
pub fn is_dialled(memory: &dyn Memory, layout: &SocketLayout, socket: u64) -> Option<bool> {
    match memory.u8(socket.checked_add(layout.is_dialled)?)? {
        0 => Some(false),
        1 => Some(true),
        _ => None,
    }
}

/// The address or the path at the other end of a `netFD`.
pub fn remote_of(memory: &dyn Memory, layout: &SocketLayout, socket: u64) -> Option<String> {
    // An interface has a word for its type, and then one for its value.
    let remote = memory.word(socket.checked_add(layout.remote + 8)?)?;
    match i32::try_from(memory.word(socket.checked_add(layout.family)?)?).ok()? {
        libc::AF_UNIX => text_at(memory, remote),
        libc::AF_INET | libc::AF_INET6 => {
            let bytes = bytes_at(memory, remote)?;
            let short = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from);
            let long = <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from);
            let port = memory.word(remote.checked_add(PORT)?)?.try_into().ok()?;
            Some(SocketAddr::new(short.or(long).ok()?.to_canonical(), port).to_string())
        }
        _ => None,
    }
}

/// The host of a request's URL, with the port if the URL has one. Nothing else of it is read.
pub fn host_of(memory: &dyn Memory, layout: &RequestLayout, request: u64) -> Option<String> {
    let url = memory.word(request.checked_add(layout.url)?)?;
    let host = text_at(memory, url.checked_add(layout.url_host)?)?;
    let is_of_host = |c: char| c.is_alphanumeric() || "-._:[]%".contains(c);
    host.chars().all(is_of_host).then_some(host)
}

/// The contents of a string or a slice of bytes, which both begin with a pointer and a length.
fn bytes_at(memory: &dyn Memory, header: u64) -> Option<Vec<u8>> {
    let length = memory.word(header.checked_add(8)?)?;
    if !(1..=MAX_NAME_BYTES).contains(&length) {
        return None;
    }
    memory.bytes(memory.word(header)?, length as usize)
}

fn text_at(memory: &dyn Memory, header: u64) -> Option<String> {
    String::from_utf8(bytes_at(memory, header)?).ok()
}
