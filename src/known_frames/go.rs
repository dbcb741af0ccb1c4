//! What the functions of Go's libraries tell of a goroutine's work.

use crate::model::{Frame, Stack};

/// A server calls the program's handler of one request below these.
const REQUEST_HANDLERS: [&str; 5] = [
    "net/http.serverHandler.ServeHTTP",
    "net/http.(*http2serverConn).runHandler",
    "golang.org/x/net/http2.(*serverConn).runHandler",
    "google.golang.org/grpc.(*Server).processUnaryRPC",
    "net/rpc.(*service).call",
];

/// These tend a client's connection, and wait in the same way whether or not a request is under way.
const CONNECTION_LOOPS: [&str; 5] = [
    "net/http.(*persistConn).readLoop",
    "net/http.(*persistConn).writeLoop",
    "net/http.(*http2ClientConn).readLoop",
    "golang.org/x/net/http2.(*ClientConn).readLoop",
    "google.golang.org/grpc/internal/transport.(*http2Client).reader",
];

/// The top directories of the standard library's packages in which goroutines wait.
const STANDARD_PACKAGES: [&str; 14] = [
    "bufio", "compress", "context", "crypto", "database", "encoding", "fmt", "io", "log", "net",
    "os", "runtime", "sync", "time",
];

fn has_any(stack: &Stack, names: &[&str]) -> bool {
    stack.frames.iter().any(|frame| names.contains(&&*frame.name))
}

pub fn is_serving_request(stack: &Stack) -> bool {
    has_any(stack, &REQUEST_HANDLERS)
}

pub fn is_tending_connection(stack: &Stack) -> bool {
    has_any(stack, &CONNECTION_LOOPS)
}

/// Whether code that allocates is made to do the garbage collector's work.
pub fn is_assisting_collector(stack: &Stack) -> bool {
    has_any(stack, &["runtime.gcAssistAlloc"])
}

pub(super) fn is_in_standard_library(frame: &Frame) -> bool {
    let Some((top_directory, _)) = frame.name.split_once(['.', '/']) else { return false };
    // A module's path begins with a host's name, which may begin like one of these.
    let has_host = frame.name.split_once('/').is_some_and(|(first, _)| first.contains('.'));
    !has_host && STANDARD_PACKAGES.contains(&top_directory)
}
