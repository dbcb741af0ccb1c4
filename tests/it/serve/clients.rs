//! Whatever one client does, the next is served.

use std::io::{Read, Write};
use std::net::TcpListener;

use super::Server;
use crate::support::*;

fn serve_this_test() -> Server {
    Server::start(peeka("serve").pid(std::process::id()))
}

#[test]
fn malformed_requests_get_their_status() {
    let _live = live();
    let server = serve_this_test();
    let long_header = format!("GET /metrics HTTP/1.1\r\nX: {}", "x".repeat(1 << 20));
    let many_headers = format!("GET /metrics HTTP/1.1\r\n{}\r\n", "X: x\r\n".repeat(101));
    let cases: [(&[u8], u16); 8] = [
        (b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03", 400),
        (b"GET /metrics\r\n\r\n", 400),
        (b"GET /metrics HTTP/1.1\r\nno colon\r\n\r\n", 400),
        (b"GET / HTTP/1.1\r\n\r\n", 404),
        (b"POST /metrics HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", 405),
        (long_header.as_bytes(), 431),
        (many_headers.as_bytes(), 431),
        (b"GET /metrics?x=1 HTTP/1.0\n\n", 200),
    ];
    for (index, (request, status)) in cases.into_iter().enumerate() {
        let response = server.ask(request);
        assert!(response.starts_with(&format!("HTTP/1.1 {status} ")), "case {index}: {response}");
    }
    assert!(server.ask("HEAD /metrics HTTP/1.1\r\n\r\n").ends_with("close\r\n\r\n"));
    server.process.stop().success();
}

#[test]
fn slow_and_vanishing_clients_stall_nothing() {
    let _live = live();
    let server = serve_this_test();
    let beginnings = ["", "GET /met", "GET /metrics HTTP/1.1\r\n\r\n"];
    let begin = |text: &str| {
        let mut client = server.connect();
        client.write_all(text.as_bytes()).unwrap();
        client
    };
    beginnings.into_iter().map(begin).for_each(drop);
    let mut stuck: Vec<_> = beginnings.into_iter().cycle().take(120).map(begin).collect();

    assert_eq!(server.scrape().values("peeka_build_info", ""), [1.0]);
    assert_eq!(stuck[0].read(&mut [0]).unwrap(), 0, "the oldest has made room");
    let mut resumed = &stuck[118];
    let mut response = String::new();
    resumed.write_all(b"rics HTTP/1.1\r\n\r\n").unwrap();
    resumed.read_to_string(&mut response).unwrap();
    assert!(response.contains("\npeeka_build_info{"), "{response}");
    server.process.stop().success();
}

#[test]
fn it_listens_on_loopback_unless_told_and_says_why_it_cannot() {
    assert!(peeka("serve --help").text().contains("[default: 127.0.0.1:9733]"));
    assert!(peeka("serve --listen 9733").run().error(2).contains("such as 0.0.0.0:9733"));

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let error = peeka("serve --listen").arg(&address).run().error(1);
    assert!(error.contains(&address) && error.contains("already in use"), "{error}");

    let by_name = format!("localhost:{}", taken.local_addr().unwrap().port());
    let error = peeka("serve --listen").arg(by_name).run().error(1);
    assert_mentions(&error, &[&address, "already in use"]);
}
