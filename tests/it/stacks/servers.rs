//! Debian's stripped servers, under their own benchmark clients on loopback.

use std::net::TcpListener;
use std::process::Command;

use super::Report;
use crate::support::*;

fn free_port() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string()
}

#[test]
fn redis() {
    let Some(_live) = live().filter(|_| has_tool("redis-server")) else { return };
    let (directory, port) = (scratch(), free_port());
    let mut command = Command::new("redis-server");
    command.args(["--bind", "127.0.0.1", "--port", &port, "--save", ""]).current_dir(&directory);
    let mut server = Process::spawn(&mut command);
    server.wait_until("readiness", |server| server.stdout().contains("Ready to accept"));
    let _load = Process::spawn(Command::new("redis-benchmark").args(["-q", "-l", "-p", &port]));

    let report = Report::of(peeka("offcpu -d 1").pid(server.pid()));
    report.assert_whole();
    report.rows("aeMain < main");
}

#[test]
fn postgresql() {
    let Some(_live) = live().filter(|_| has_tool("pg_config")) else { return };
    let programs = run(Command::new("pg_config").arg("--bindir")).text();
    let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
    std::os::unix::fs::chown(&directory, Some(65534), Some(65534)).unwrap();
    // The server refuses to run as root.
    let by_nobody = |words: &str| {
        let mut command = Command::new("setpriv");
        command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]).args(words.split(' '));
        command.env("PATH", format!("{}:/usr/bin:/bin", programs.trim())).current_dir(&directory);
        command.envs([("PGHOST", "127.0.0.1"), ("PGPORT", &port), ("PGDATABASE", "postgres")]);
        command
    };
    run(&mut by_nobody("initdb --no-sync -D data")).success();
    let mut server = Process::spawn(&mut by_nobody("postgres -D data -h 127.0.0.1 -k ."));
    server.wait_until("readiness", |server| server.stderr().contains("ready to accept"));
    run(&mut by_nobody("pgbench -i -s 1")).success();

    let offcpu = peeka("offcpu --json -d 60 --children").pid(server.pid()).start();
    run(&mut by_nobody("pgbench -c 8 -T 1")).success();
    let report = Report::new(offcpu.stop().json());
    report.assert_whole();
    report.rows("XactLockTableWait");
}
