//! Lists the TCP listeners at which connections wait, from the kernel's two interfaces for that.
//!
//! A table in /proc takes some 10 ms to read, as the kernel goes through a hash table that is sized by
//! the machine's memory. Netlink takes microseconds, but tells only of peeka's own network namespace.

use std::net::{IpAddr, SocketAddr};

use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, SocketId, StateFlags};
use netlink_packet_sock_diag::{AF_INET, AF_INET6, IPPROTO_TCP, SockDiagMessage};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_SOCK_DIAG;

/// A listening socket with a queue.
#[derive(Debug, PartialEq, Eq)]
pub struct Listener {
    pub inode: u64,
    pub address: String,
    pub length: u32,
}

/// Returns `None` if the kernel, or a sandbox, does not offer netlink for this.
pub fn by_netlink() -> Option<Vec<Listener>> {
    let socket = Socket::new(NETLINK_SOCK_DIAG).ok()?;
    let mut listeners = dump(&socket, AF_INET, SocketId::new_v4())?;
    listeners.extend(dump(&socket, AF_INET6, SocketId::new_v6())?);
    listeners.retain(|listener| listener.length > 0);
    Some(listeners)
}

fn dump(socket: &Socket, family: u8, socket_id: SocketId) -> Option<Vec<Listener>> {
    let (extensions, states) = (ExtensionFlags::empty(), StateFlags::LISTEN);
    let request = InetRequest { family, protocol: IPPROTO_TCP, extensions, states, socket_id };
    let mut request = NetlinkMessage::from(SockDiagMessage::InetRequest(request));
    request.header.flags = NLM_F_REQUEST | NLM_F_DUMP;
    request.finalize();
    let mut bytes = vec![0; request.buffer_len()];
    request.serialize(&mut bytes);
    socket.send(&bytes, 0).ok()?;

    let mut listeners = Vec::new();
    loop {
        let (datagram, _) = socket.recv_from_full().ok()?;
        let mut rest = &datagram[..];
        while !rest.is_empty() {
            let message = NetlinkMessage::<SockDiagMessage>::deserialize(rest).ok()?;
            rest = rest.get(message.header.length as usize..)?;
            let found = match message.payload {
                NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(found)) => found.header,
                NetlinkPayload::Done(done) if done.code == 0 => return Some(listeners),
                _ => return None,
            };
            let address = in_words(found.socket_id.source_address, found.socket_id.source_port);
            listeners.push(Listener {
                inode: found.inode.into(),
                address,
                length: found.recv_queue,
            });
        }
    }
}

fn in_words(host: IpAddr, port: u16) -> String {
    SocketAddr::new(host.to_canonical(), port).to_string()
}

/// Listeners come first in the table, so the rest, which may be huge, is not read.
pub fn in_table(rows: impl Iterator<Item = String>) -> Vec<Listener> {
    let mut listeners = Vec::new();
    for row in rows {
        let fields: Vec<&str> = row.split_whitespace().collect();
        let [_, address, _, "0A", queues, _, _, _, _, inode, ..] = fields[..] else { break };
        let parse = || {
            let length = u32::from_str_radix(queues.split_once(':')?.1, 16).ok()?;
            Some(Listener {
                inode: inode.parse().ok()?,
                address: address_in_table(address)?,
                length,
            })
        };
        listeners.extend(parse().filter(|listener| listener.length > 0));
    }
    listeners
}

/// The host is printed as words of 32 bits, each in the machine's own order.
fn address_in_table(text: &str) -> Option<String> {
    let (host, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..host.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(host.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let host = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(version_4) => IpAddr::from(version_4),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some(in_words(host, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn both_interfaces_tell_the_same() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let _clients = [(); 3].map(|()| TcpStream::connect(address).unwrap());
        let table = std::fs::read_to_string("/proc/self/net/tcp").unwrap();
        let [by_netlink, in_table] =
            [by_netlink().unwrap(), in_table(table.lines().skip(1).map(Into::into))].map(|all| {
                all.into_iter().find(|found| found.address == address.to_string()).unwrap()
            });
        assert_eq!(by_netlink, in_table);
        assert_eq!(by_netlink.length, 3);
    }
}
