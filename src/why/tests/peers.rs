//! Waits for other processes and hosts.

use super::*;
use crate::model::{Arrival, Call, FileHolder, FileKind, FileUse, Nanos, Observation, Pid, Turn};

const QUERY: &str = "c:recv < load_orders < handle < worker";

/// An answer that has crossed a quick network.
fn answer() -> Arrival {
    let round_trip = Nanos::micros(300);
    Arrival { is_answer: true, round_trip, least_round_trip: round_trip, ..Arrival::default() }
}

/// Thread 1 pauses, and then asks a remote server, ten times.
fn client(stack: &str, millis: u64, turn: Turn, arrival: Arrival) -> Report {
    let server = FileUse { turn: Some(turn), ..socket(FileKind::Connected, 7) };
    let mut trace = TraceBuilder::new(1);
    trace.name(server, "10.0.0.5:5432");
    for _ in 0..10 {
        trace.nap(1, 5, "c:usleep < worker");
        trace
            .block_on(1, Call::Read, server)
            .pass(millis)
            .deliver(1, server, Some(arrival))
            .at(1, stack);
    }
    trace.report()
}

const ASKED: Turn =
    Turn { awaits_answer: true, holds_data_back: false, owes_acknowledgement: false };

#[test]
fn a_remote_peer_is_named_by_its_address_if_it_is_slow() {
    let report = client(QUERY, 80, ASKED, answer());
    assert!(
        verdict(&report).starts_with("PEER 10.0.0.5:5432: t1 waited for answers 800 ms"),
        "{report:?}"
    );
    assert_eq!(report.findings[0].key.to_string(), "peer:10.0.0.5:5432");
    assert_eq!(kinds(&client(QUERY, 4, ASKED, answer())), [""; 0]);
}

#[test]
fn the_network_is_told_from_the_service() {
    let cause = |millis, turn, arrival| {
        client(QUERY, millis, turn, arrival).findings[0].details["peer"]["cause"].clone()
    };
    let far = Nanos::millis(70);
    assert_eq!(cause(80, ASKED, answer()), "service");
    assert_eq!(
        cause(80, ASKED, Arrival { round_trip: far, least_round_trip: far, ..answer() }),
        "network"
    );
    assert_eq!(cause(210, ASKED, Arrival { has_retransmitted: true, ..answer() }), "network");
    assert_eq!(cause(42, Turn { holds_data_back: true, ..ASKED }, answer()), "nagle");
    // The acknowledgement came with the answer, so the average round trip may be either's.
    assert!(cause(30, ASKED, Arrival { round_trip: Nanos::millis(30), ..answer() }).is_null());
}

#[test]
fn a_long_poll_and_a_subscription_are_idle() {
    let findings = |stack, turn| {
        let server = FileUse { turn: Some(turn), ..socket(FileKind::Connected, 7) };
        let mut trace = TraceBuilder::new(1);
        for _ in 0..5 {
            trace.block_on(1, Call::Read, server).pass(300).wake(1, 0).at(1, stack).pass(1);
        }
        kinds(&trace.report()).join(" ")
    };
    assert_eq!(findings(QUERY, ASKED), "peer");
    assert_eq!(findings("c:recv < read_line < fetch_job < worker", ASKED), "");
    assert_eq!(findings(QUERY, Turn::default()), "");
}

#[test]
fn a_server_that_awaits_its_client_is_in_no_chain() {
    let mut trace = TraceBuilder::new(2);
    trace.outsider(2, "client");
    for _ in 0..5 {
        trace.block(2, Call::Read, None).wake(2, 1).block_on(
            1,
            Call::Read,
            socket(FileKind::Accepted, 1),
        );
        trace.pass(100).wake(1, 2).at(1, "c:read < serve");
    }
    assert_eq!(kinds(&trace.report()), [""; 0]);
}

#[test]
fn a_reader_that_never_reads_is_looked_up_and_ranks_above_the_lock_behind_it() {
    let pipe = FileUse { awaits_room: true, ..socket(FileKind::Pipe, 9) };
    let mut trace = TraceBuilder::new(4);
    trace.outsider(4, "shipper").sleep(4);
    trace.block_on(1, Call::Write, pipe).wait(2, mutex(None)).wait(3, mutex(None)).pass(500);
    trace.at(1, "c:write < emit < log < worker");
    trace.at(2, "c:pthread_mutex_lock < log < worker").at(3, "c:pthread_mutex_lock < log < worker");
    let report = trace
        .observe(Observation::FileHolder(FileHolder { inode: pipe.inode, pid: Pid(4) }))
        .report();
    assert_eq!(kinds(&report), ["peer", "lock"]);
    assert!(
        verdict(&report).starts_with("PEER shipper [4]: t1 waited to write 500 ms"),
        "{report:?}"
    );
    assert_eq!(report.findings[1].explained_by.as_ref(), Some(&report.findings[0].key));
}

#[test]
fn a_child_is_a_peer_only_within_a_request() {
    let findings = |serves: bool| {
        let mut trace = TraceBuilder::new(2);
        trace.outsider(2, "convert");
        for _ in 0..3 {
            if serves {
                trace.block(1, Call::Accept, None).pass(20).wake(1, 0).at(1, "c:accept < main");
            }
            trace
                .block(1, Call::Child, None)
                .pass(80)
                .wake(1, 2)
                .at(1, "c:waitpid < thumbnail < main");
        }
        verdict(&trace.report())
    };
    assert!(findings(true).starts_with("PEER convert [2]: t1 waited for it to end"));
    assert_eq!(findings(false), "");
}

#[test]
fn a_reader_is_behind_if_some_writer_waits_for_most_of_the_window() {
    let findings = |pause_millis| {
        let pipe = FileUse { awaits_room: true, ..socket(FileKind::Pipe, 5) };
        let mut trace = TraceBuilder::new(2);
        for writer in [1, 2].repeat(20) {
            trace.block_on(writer, Call::Write, pipe).pass(10).wake(writer, 0);
            trace.at(writer, "c:write < log < worker").nap(
                writer,
                pause_millis,
                "c:usleep < worker",
            );
        }
        kinds(&trace.report()).join(" ")
    };
    assert_eq!([findings(5), findings(20)], ["peer", ""]);
}
