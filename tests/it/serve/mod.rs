//! `peeka serve`: its figures against the kernel's, its limits, and its clients.

mod clients;
mod prometheus;

use std::cell::Cell;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use crate::support::*;

/// Scrapes that are closer together than 250 ms share a page.
const PAGE_LIFE: Duration = Duration::from_millis(260);

pub struct Server {
    pub process: Process,
    address: String,
    was_scraped: Cell<bool>,
}

impl Server {
    pub fn start(peeka: Peeka) -> Self {
        let process = peeka.args(["--listen", "127.0.0.1:0"]).start();
        let address = between(&process.stderr(), "serving http://", "/metrics").to_owned();
        Self { process, address, was_scraped: Cell::new(false) }
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        // Shorter than the life of a connection, so that waiting for another's end fails.
        stream.set_read_timeout(Some(Duration::from_secs(8))).unwrap();
        stream
    }

    fn ask(&self, request: impl AsRef<[u8]>) -> String {
        let (mut stream, mut response) = (self.connect(), String::new());
        stream.write_all(request.as_ref()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    /// The metrics as of now.
    pub fn scrape(&self) -> Page {
        if self.was_scraped.replace(true) {
            sleep(PAGE_LIFE);
        }
        let response = self.ask("GET /metrics HTTP/1.1\r\nHost: peeka\r\n\r\n");
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        assert!(head.starts_with("HTTP/1.1 200 "), "{head}");
        assert_eq!(between(head, "Content-Length: ", "\r\n"), body.len().to_string());
        Page(body.to_owned())
    }
}

#[track_caller]
fn between<'a>(text: &'a str, before: &str, after: &str) -> &'a str {
    let found = text.split_once(before).and_then(|(_, rest)| rest.split_once(after));
    found.unwrap_or_else(|| panic!("no {before}…{after} in:\n{text}")).0
}

pub struct Page(String);

impl Page {
    /// Of each series of a metric whose labels hold this text.
    pub fn values(&self, metric: &str, label: &str) -> Vec<f64> {
        let samples = self.0.lines().filter_map(|line| line.strip_prefix(metric)?.rsplit_once(' '));
        samples
            .filter(|(labels, _)| labels.is_empty() || labels.starts_with('{'))
            .filter(|(labels, _)| labels.contains(label))
            .map(|(_, value)| value.parse().unwrap())
            .collect()
    }

    #[track_caller]
    pub fn value(&self, metric: &str, label: &str) -> f64 {
        let [value] = self.values(metric, label)[..] else {
            panic!("not one {metric} with {label} in:\n{}", self.0)
        };
        value
    }
}

#[test]
fn switches_match_the_kernel_with_only_the_privileges_of_the_unit() {
    let _live = live();
    let cgroup = Cgroup::new("naps.service");
    let mut workload = pattern("naps");
    cgroup.add(workload.pid());
    // It matters only before Linux 5.11, and a container may refuse it. A guest's shell would
    // prefer its built-in setpriv.
    let locked_memory = ["sh", "-c", "ulimit -l 262144; exec \"$(which \"$0\")\" \"$@\""];
    let serve = peeka("serve").pid(workload.pid());
    let serve = serve.under(locked_memory).by_nobody(&["bpf", "perfmon"]);
    let server = Server::start(serve);
    let before = server.scrape();
    let counted = play(&mut workload);
    let page = server.scrape();

    assert_eq!(before.values("peeka_switches_total", ""), [0.0, 0.0]);
    let voluntary: u64 = counted.0.values().map(|thread| thread.voluntary).sum();
    let expected = [voluntary, counted.switches() - voluntary].map(|count| count as f64);
    assert_eq!(page.values("peeka_switches_total", ""), expected);
    assert_eq!(page.values("peeka_cgroup_switches_total", "naps.service\",kind"), expected);
    let delays = page.value("peeka_runqueue_delay_seconds_count", "");
    let unknown = page.value("peeka_unknown_slices_total", "");
    assert_within("delays", delays, counted.switches(), unknown);
    assert_eq!(page.value("peeka_runqueue_delay_seconds_bucket", "+Inf"), delays);
    // 1,000 sleeps of 100 µs.
    assert!(page.value("peeka_cgroup_wait_seconds_total", "naps.service") > 0.1);

    workload.wait().success();
    server.process.wait().success();
}

#[test]
fn throttled_time_matches_the_cgroups_own_count() {
    let _live = live();
    let server = Server::start(peeka("serve --comm pl-throttled"));
    let workload = planted("throttle", 1.5);
    let cgroup = format!("/planted-{}\"", workload.pid());
    sleep(Duration::from_millis(500));
    let midway = server.scrape();
    let truth = workload.wait().truth();
    let page = server.scrape();

    let throttled = page.value("peeka_throttled_seconds_total", "") * 1e9;
    assert_close("throttled time", throttled, &truth.facts["throttled_ns"], 0.1);
    let run = page.value("peeka_run_seconds_total", "") * 1e9;
    assert_close("run time", run, truth.thread("pl-throttled").run_ns, 0.15);
    // The cgroup is gone by now, and its series stay for the next scrapes.
    let of_cgroup = |page: &Page| page.value("peeka_cgroup_throttled_seconds_total", &cgroup);
    assert_between("throttled time midway", of_cgroup(&midway), 0.1, of_cgroup(&page));
}

/// With autogroups, the scheduler keeps each session in a group that is no cgroup.
#[test]
fn a_session_of_its_own_is_still_in_a_cgroup() {
    let _live = live();
    let workload = start_workload(Command::new("setsid").arg(build("patterns.c")).arg("naps"));
    let page = Server::start(peeka("serve").pid(workload.pid())).scrape();
    let of = |label| page.value("peeka_cgroup_wait_seconds_total", label);
    assert!(of("cgroup=\"/") > 0.0);
    assert_eq!(of("cgroup=\"unknown\""), 0.0);
}

#[test]
fn threads_past_the_limit_are_counted() {
    let _live = live();
    let mut workload = pattern("workers");
    let server = Server::start(peeka("serve --max-tasks 2").pid(workload.pid()));
    play(&mut workload);
    // Its main thread and four workers.
    assert_eq!(server.scrape().value("peeka_untracked_tasks_total", ""), 3.0);
}

#[test]
fn series_and_memory_stay_flat_as_cgroups_come_and_go() {
    const AT_ONCE: usize = 150;
    let _live = live();
    let parent = Cgroup::new("churn");
    let mut _current = Vec::new();
    let tenants: Vec<_> = (0..AT_ONCE).map(|_| Process::spawn(&mut Command::new("cat"))).collect();
    let server = Server::start(peeka("serve --max-cgroups 100 --cgroup").arg(parent.path()));
    let heap_kib = || {
        let process = procfs::process::Process::new(server.process.pid().cast_signed()).unwrap();
        process.status().unwrap().rssanon.unwrap()
    };

    let mut heap = Vec::new();
    for round in 0..16 {
        // Long names, so that keeping any of them would show.
        let names = (0..AT_ONCE).map(|index| format!("round{round}-{index:x>230}"));
        let cgroups: Vec<_> = names.map(|name| parent.child(&name)).collect();
        cgroups.iter().zip(&tenants).for_each(|(cgroup, tenant)| cgroup.add(tenant.pid()));
        _current = cgroups;

        let page = server.scrape();
        let series = |label: &str| page.values("peeka_cgroup_run_seconds_total", label).len();
        assert_eq!((series(&format!("/round{round}-")), series("")), (100, 102));
        assert_eq!(page.value("peeka_other_cgroups", ""), 50.0);
        heap.push(heap_kib());
    }
    // The allocator keeps a page or two at times. 1,500 names alone would take 400 KiB.
    let floor = |rounds: &[u64]| *rounds.iter().min().unwrap();
    assert!(floor(&heap[13..]) < floor(&heap[3..6]) + 256, "KiB in each round: {heap:?}");
}
