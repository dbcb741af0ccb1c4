//! Java's frames, locks and pauses.

mod emulated;
mod frames;
mod locks;
mod why;

use serde_json::Value;

const COLLECTORS: [&str; 4] =
    ["-XX:+UseG1GC", "-XX:+UseSerialGC", "-XX:+UseParallelGC", "-XX:+UseZGC"];

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is no list"))
}

/// The names of some threads, sorted.
fn comms(threads: &Value) -> Vec<&str> {
    let mut comms: Vec<_> =
        items(threads).iter().map(|thread| thread["comm"].as_str().unwrap()).collect();
    comms.sort();
    comms
}

/// The notices of a capture, but for the one that a distribution's stripped launcher brings.
fn notices(capture: &Value) -> Vec<&str> {
    let all = items(&capture["notices"]).iter().map(|notice| notice.as_str().unwrap());
    all.filter(|notice| !notice.starts_with("Names are stripped")).collect()
}
