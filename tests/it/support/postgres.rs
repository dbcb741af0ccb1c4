//! Debian's PostgreSQL on loopback, with pgbench's tables at scale 1.

use std::net::TcpListener;
use std::process::Command;

use tempfile::TempDir;

use super::{Process, require_tool, run};

pub fn free_port() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string()
}

pub struct Postgres {
    // Declared first, so stopped before its directory goes.
    server: Option<Process>,
    directory: TempDir,
    programs: String,
    port: String,
}

impl Postgres {
    pub fn start() -> Self {
        require_tool("pg_config");
        let programs = run(Command::new("pg_config").arg("--bindir")).text();
        let directory = tempfile::tempdir().unwrap();
        std::os::unix::fs::chown(&directory, Some(65534), Some(65534)).unwrap();
        let mut postgres = Self { server: None, directory, programs, port: free_port() };
        postgres.run("initdb --no-sync -D data");
        let mut server =
            Process::spawn(&mut postgres.command("postgres -D data -h 127.0.0.1 -k ."));
        server.wait_until("readiness", |server| server.stderr().contains("ready to accept"));
        postgres.server = Some(server);
        postgres.run("pgbench -i -s 1");
        postgres
    }

    pub fn pid(&self) -> u32 {
        self.server.as_ref().unwrap().pid()
    }

    /// Runs one of its programs, and returns what that prints.
    pub fn run(&self, words: &str) -> String {
        run(&mut self.command(words)).text()
    }

    /// The server refuses to run as root.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new("setpriv");
        command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]).args(words.split(' '));
        command
            .env("PATH", format!("{}:/usr/bin:/bin", self.programs.trim()))
            .current_dir(&self.directory);
        command.envs([("PGHOST", "127.0.0.1"), ("PGPORT", &self.port), ("PGDATABASE", "postgres")]);
        command
    }
}
