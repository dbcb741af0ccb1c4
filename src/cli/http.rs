//! An HTTP server of one page, which never waits for a client: no socket blocks, every connection
//! has one deadline for its whole life, and a new connection displaces the oldest.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};

use crate::render::prometheus::CONTENT_TYPE;

const MAX_CONNECTIONS: usize = 64;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 100;
/// Prometheus's own default timeout.
const CONNECTION_LIFE: Duration = Duration::from_secs(10);

pub type Page = Rc<str>;

pub struct Server {
    listener: TcpListener,
    /// The oldest first.
    connections: VecDeque<Connection>,
}

impl Server {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, connections: VecDeque::new() })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Waits at most `timeout` for a socket to be ready, and takes one step with each that is.
    /// A client's failure only ends its connection.
    pub fn exchange(
        &mut self,
        timeout: Duration,
        mut page: impl FnMut() -> Result<Page>,
    ) -> Result<()> {
        let mut sockets: Vec<_> = self.connections.iter().map(Connection::interest).collect();
        sockets.push(PollFd::new(self.listener.as_fd(), PollFlags::POLLIN));
        match ppoll(&mut sockets, Some(timeout.into()), None) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        let ready: Vec<_> = sockets.iter().map(|socket| socket.any() != Some(false)).collect();

        for (connection, _) in self.connections.iter_mut().zip(&ready).filter(|pair| *pair.1) {
            if let Some(request) = connection.step() {
                connection.stage = respond(request, &mut page)?;
            }
        }
        self.connections.retain(Connection::is_alive);
        if ready.last() == Some(&true)
            && let Ok(connection) = self.listener.accept().and_then(|new| Connection::new(new.0))
        {
            if self.connections.len() == MAX_CONNECTIONS {
                self.connections.pop_front();
            }
            self.connections.push_back(connection);
        }
        Ok(())
    }
}

struct Connection {
    stream: TcpStream,
    opened: Instant,
    stage: Stage,
}

enum Stage {
    Receiving(Vec<u8>),
    Sending {
        head: String,
        body: Page,
        sent: usize,
    },
    /// Closing with unread input would reset the connection, and might cut the response.
    Draining,
    Closed,
}

impl Connection {
    fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, opened: Instant::now(), stage: Stage::Receiving(Vec::new()) })
    }

    fn is_alive(&self) -> bool {
        !matches!(self.stage, Stage::Closed) && self.opened.elapsed() < CONNECTION_LIFE
    }

    fn interest(&self) -> PollFd<'_> {
        let sends = matches!(self.stage, Stage::Sending { .. });
        PollFd::new(self.stream.as_fd(), if sends { PollFlags::POLLOUT } else { PollFlags::POLLIN })
    }

    /// Reads or writes once. Returns the request when that completes it.
    fn step(&mut self) -> Option<Request> {
        let mut chunk = [0; 4096];
        let moved = match &self.stage {
            Stage::Sending { head, body, sent } => match sent.checked_sub(head.len()) {
                None => self.stream.write(&head.as_bytes()[*sent..]),
                Some(of_body) => self.stream.write(&body.as_bytes()[of_body..]),
            },
            _ => self.stream.read(&mut chunk),
        };
        match (moved, &mut self.stage) {
            (Err(error), _) if error.kind() == ErrorKind::WouldBlock => {}
            (Ok(0) | Err(_), stage) => *stage = Stage::Closed,
            (Ok(count), Stage::Receiving(received)) => {
                received.extend(&chunk[..count]);
                return parse(received);
            }
            (Ok(count), Stage::Sending { head, body, sent }) => {
                *sent += count;
                if *sent == head.len() + body.len() {
                    let shut = self.stream.shutdown(Shutdown::Write);
                    self.stage = shut.map_or(Stage::Closed, |()| Stage::Draining);
                }
            }
            (Ok(_), Stage::Draining | Stage::Closed) => {}
        }
        None
    }
}

enum Request {
    Metrics { wants_body: bool },
    Elsewhere { wants_body: bool },
    OtherMethod,
    TooLarge,
    Malformed,
}

/// `None` while more is to come.
fn parse(received: &[u8]) -> Option<Request> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    match request.parse(&received[..received.len().min(MAX_REQUEST_BYTES)]) {
        Ok(httparse::Status::Complete(_)) => {}
        Ok(httparse::Status::Partial) if received.len() < MAX_REQUEST_BYTES => return None,
        Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
            return Some(Request::TooLarge);
        }
        Err(_) => return Some(Request::Malformed),
    }
    let wants_body = request.method == Some("GET");
    Some(match request.path?.split('?').next() {
        _ if !wants_body && request.method != Some("HEAD") => Request::OtherMethod,
        Some("/metrics") => Request::Metrics { wants_body },
        _ => Request::Elsewhere { wants_body },
    })
}

fn respond(request: Request, page: impl FnOnce() -> Result<Page>) -> Result<Stage> {
    let (status, body, wants_body) = match request {
        Request::Metrics { wants_body } => ("200 OK", page()?, wants_body),
        Request::Elsewhere { wants_body } => {
            ("404 Not Found", "peeka's metrics are at /metrics\n".into(), wants_body)
        }
        Request::OtherMethod => ("405 Method Not Allowed", "Use GET\n".into(), true),
        Request::TooLarge => {
            let limits = format!("Send at most {MAX_HEADERS} headers, {MAX_REQUEST_BYTES} bytes\n");
            ("431 Request Header Fields Too Large", limits.into(), true)
        }
        Request::Malformed => ("400 Bad Request", "Use HTTP/1.1, without TLS\n".into(), true),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {CONTENT_TYPE}\r\nContent-Length: {}\r\n\
         X-Content-Type-Options: nosniff\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
        body.len()
    );
    Ok(Stage::Sending { head, body: if wants_body { body } else { Page::default() }, sent: 0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    const REQUEST: &[u8] = b"GET /metrics HTTP/1.1\r\n\r\n";

    #[test]
    fn a_client_that_does_not_read_delays_no_other_and_expires() {
        // Far more than the socket buffers hold.
        let page = Page::from("x".repeat(32 << 20));
        let mut server = Server::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let [_stuck, mut reader] = [(); 2].map(|()| {
            let mut client = TcpStream::connect(server.address().unwrap()).unwrap();
            client.write_all(REQUEST).unwrap();
            client
        });
        let reading = std::thread::spawn(move || io::copy(&mut reader, &mut io::sink()).unwrap());
        let exchange = |server: &mut Server| {
            server.exchange(Duration::from_millis(10), || Ok(Rc::clone(&page))).unwrap();
        };
        while !reading.is_finished() {
            exchange(&mut server);
        }
        assert!(reading.join().unwrap() > page.len() as u64);

        exchange(&mut server);
        assert_eq!(server.connections.len(), 1);
        assert!(matches!(server.connections[0].stage, Stage::Sending { .. }));
        server.connections[0].opened -= CONNECTION_LIFE;
        exchange(&mut server);
        assert!(server.connections.is_empty());
    }
}
