//! Debian's stripped servers, under their own benchmark clients on loopback.

use std::process::Command;

use super::Report;
use crate::support::*;

#[test]
fn redis() {
    let _live = live();
    require_tool("redis-server");
    let (directory, port) = (scratch(), free_port());
    let mut command = Command::new("redis-server");
    command.args(["--bind", "127.0.0.1", "--port", &port, "--save", ""]).current_dir(&directory);
    let mut server = Process::spawn(&mut command);
    server.wait_until("readiness", |server| server.stdout().contains("Ready to accept"));
    let _load = Process::spawn(Command::new("redis-benchmark").args(["-q", "-l", "-p", &port]));

    let report = Report::of(peeka("offcpu -d 1").pid(server.pid()));
    report.assert_whole();
    report.rows("aeMain < main");
    // Debian's server is a link to a file that is named for another use.
    let listing = report.listing(|_| true);
    assert!(listing.contains("redis-server+0x") && !listing.contains("redis-check"), "{listing}");
}

#[test]
fn postgresql() {
    let _live = live();
    let server = Postgres::start();
    let offcpu = peeka("offcpu --json -d 60 --children").pid(server.pid()).start();
    server.run("pgbench -c 8 -T 1");
    let report = Report::new(offcpu.stop().json());
    report.assert_whole();
    report.rows("XactLockTableWait");
}
