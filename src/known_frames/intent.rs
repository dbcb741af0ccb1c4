//! What a function's name says about the wait beneath it.
//!
//! An empty queue and a full one block their threads in the same way, and so do a long poll and a
//! slow query. Where nothing else tells them apart, the words that programmers agree on do.

use super::intent_kind::Intent;
use super::java;
use super::words::Words;

const WORK: [&str; 6] = ["job", "jobs", "task", "tasks", "work", "queue"];
const INPUT: [&str; 8] =
    ["message", "messages", "msg", "events", "item", "request", "command", "updates"];
const RESOURCES: [&str; 6] = ["connection", "conn", "pool", "future", "slot", "room"];

pub fn intent_of(function: &str) -> Option<Intent> {
    if java::is_librarys(function) {
        return java::intent_of(function);
    }
    let words = Words::of(function);
    if runs_other_code(&words) {
        return None;
    }
    let gets = words.has(&["next", "get", "fetch", "wait", "await", "poll", "pull", "read"]);
    if words.has(&["retry", "retries", "backoff"]) {
        Some(Intent::Retries)
    } else if gets && words.has(&["wakeup"]) {
        Some(Intent::AwaitsWork)
    } else if words.has(&["enqueue", "push", "put", "send", "submit", "offer", "result"])
        || words.has(&["borrow", "checkout", "lease", "reserve", "permit"])
        || (words.has(&["block"]) && words.has(&["on"]))
    {
        Some(Intent::AwaitsResource)
    } else if gets && (words.has(&WORK) || words.has(&INPUT)) {
        Some(Intent::AwaitsWork)
    } else if (gets || words.has(&["take", "acquire"])) && words.has(&RESOURCES) {
        Some(Intent::AwaitsResource)
    } else if words.has(&["dequeue", "pop", "take", "recv", "receive", "park", "idle"]) {
        Some(Intent::AwaitsWork)
    } else {
        None
    }
}

/// Whether a function asks a server for work, which that may hold back until there is some.
pub fn polls_for_work(function: &str) -> bool {
    let words = Words::of(function);
    let waits = words.has(&["next", "wait", "await", "poll", "pull"]);
    let gets = words.has(&["get", "fetch", "take", "receive", "claim"]);
    !runs_other_code(&words)
        && (words.has(&["longpoll", "subscribe", "consume", "watch", "listen", "dequeue"])
            || (words.has(&["long"]) && words.has(&["poll"]))
            || (waits && words.has(&["message", "messages", "events", "updates"]))
            || ((waits || gets) && words.has(&WORK)))
}

/// Whether a function is one of Redis's commands that block until there is data.
pub fn pops_blocking(function: &str) -> bool {
    Words::of(function).has(&["blpop", "brpop", "blmove", "brpoplpush", "xread", "xreadgroup"])
}

/// Whether a function only passes a read or a wait on, so that its caller says more.
pub fn is_plain_input(function: &str) -> bool {
    Words::of(function).has(&["read", "recv", "receive", "rpc", "call", "http", "wait"])
}

/// Whether a function is only a way to sleep.
pub fn is_plain_sleep(function: &str) -> bool {
    Words::of(function).has(&["sleep", "usleep", "msleep", "nap"])
}

/// Anything may be going on beneath such a function.
fn runs_other_code(words: &Words) -> bool {
    words.has(&["loop", "main", "run", "thread", "worker", "process", "handle", "serve"])
        && !words.has(&["get", "park"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_two_ends_of_a_queue_differ() {
        for name in ["Queue.get", "LinkedBlockingQueue.take", "ThreadPool::getTask()", "next_job"] {
            assert_eq!(intent_of(name), Some(Intent::AwaitsWork), "{name}");
        }
        for name in
            ["Queue.put", "HikariPool.getConnection", "Future.result", "mpsc::Sender<T>::send"]
        {
            assert_eq!(intent_of(name), Some(Intent::AwaitsResource), "{name}");
        }
        for name in ["send_loop", "process_next_job", "compute", "sender"] {
            assert_eq!(intent_of(name), None, "{name}");
        }
    }

    #[test]
    fn a_long_poll_is_no_query() {
        assert!(["long_poll", "fetch_job"].into_iter().all(polls_for_work));
        assert!(!["load_events", "read_reply", "consume_loop"].into_iter().any(polls_for_work));
    }
}
