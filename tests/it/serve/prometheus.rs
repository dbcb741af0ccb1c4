//! The real Prometheus scrapes peeka, and runs the rules and the dashboard's queries.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Server, between};
use crate::support::*;

const ALERTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/alerts.yml");
const DASHBOARD: &str = include_str!("../../../packaging/grafana.json");

struct Prometheus {
    process: Process,
    url: String,
    _directory: TempDir,
}

impl Prometheus {
    fn scraping(servers: &[Server]) -> Self {
        let directory = scratch();
        let targets: Vec<_> = servers.iter().map(|server| &server.address).collect();
        let config = json!({
            "global": {"scrape_interval": "1s"},
            "rule_files": [ALERTS],
            "scrape_configs": [{"job_name": "peeka", "static_configs": [{"targets": targets}]}],
        });
        fs::write(directory.path().join("config.yml"), config.to_string()).unwrap();
        let mut command = Command::new("prometheus");
        command.current_dir(&directory).args(["--config.file=config.yml", "--storage.tsdb.path=."]);
        let mut process = Process::spawn(command.arg("--web.listen-address=127.0.0.1:0"));
        let says = ["Server is ready", "\"Listening on\""];
        process.wait_until("its address", |p| says.iter().all(|text| p.stderr().contains(text)));
        let log = process.stderr();
        let (_, port) = between(&log, says[1], "\n").rsplit_once(':').unwrap();
        Self { url: format!("http://127.0.0.1:{port}"), process, _directory: directory }
    }

    /// Waits until the query has a result, and returns its first sample.
    #[track_caller]
    fn query(&mut self, query: &str) -> (Value, f64) {
        let samples = || {
            let words = ["query", "instant", "--format=json", &self.url, query];
            run(Command::new("promtool").args(words)).json()
        };
        self.process.wait_until(query, |_| samples() != json!([]));
        let first = samples()[0].take();
        (first["metric"].clone(), first["value"][1].as_str().unwrap().parse().unwrap())
    }
}

#[test]
fn serve_and_watch_agree_with_sched_hist_and_feed_the_dashboard() {
    let _live = live();
    require_tool("prometheus");
    let name = "a\"b\\c} 1 é\x1b[2J.service";
    let cgroup = Cgroup::new(name);
    let mut workload = planted_held("noisy", 2.0);
    cgroup.add(workload.pid());
    let directory = scratch();
    let watch = peeka("watch --dir").arg(directory.path()).arg("--cgroup").arg(cgroup.path());
    let servers = [peeka("serve"), watch].map(Server::start);
    let mut prometheus = Prometheus::scraping(&servers);
    let hist = peeka("sched hist --json").pid(workload.pid()).start();
    workload.release();
    workload.wait().success();
    let expected = hist.wait().json()["histograms"][0].take();

    // Until both have been scraped since the end, and often enough for a rate.
    let ended = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    prometheus.query(&format!("count(timestamp(peeka_build_info) > {}) == 2", ended + 0.3));
    prometheus.query("count(count_over_time(peeka_build_info[1m]) >= 2) == 2");
    let ours = format!("name=~'peeka-test-{}-.*'", std::process::id());
    let of_cgroup = format!("{{instance='{}',{ours}}}", servers[0].address);
    let of_host = format!("{{instance='{}'}}", servers[1].address);
    for (scope, labels) in [("cgroup_", &of_cgroup), ("", &of_host)] {
        let series = |part| format!("peeka_{scope}runqueue_delay_seconds_{part}{labels}");
        assert_close("count", prometheus.query(&series("count")).1, &expected["count"], 0.01);
        let sum = prometheus.query(&series("sum")).1 * 1e9;
        assert_close("sum", sum, &expected["total_ns"], 0.01);
        for (quantile, key) in [(0.9, "p90_ns"), (0.99, "p99_ns")] {
            let query = format!("histogram_quantile({quantile}, {})", series("bucket"));
            // Prometheus interpolates within a power of two, and `sched hist` is good to 3%.
            let ratio = prometheus.query(&query).1 * 1e9 / expected[key].as_f64().unwrap();
            assert_between(&query, ratio, 0.5 / 1.04, 2.0 * 1.04);
        }
    }

    let (labels, _) = prometheus.query(&format!("peeka_cgroup_run_seconds_total{of_cgroup}"));
    let shown = labels["name"].as_str().unwrap();
    assert!(shown.ends_with(&name.replace('\x1b', "\\x1b")), "{shown}");

    // The victim of the hogs is an incident for `watch`, in its cgroup.
    let of_victim = |label| format!("{{instance='{}',{ours},{label}}}", servers[1].address);
    let incidents = format!("peeka_cgroup_incidents_total{} > 0", of_victim("kind='cpu'"));
    assert_eq!(prometheus.query(&incidents).1, 1.0);
    prometheus.query(&format!("peeka_cgroup_lost_seconds_total{} > 1", of_victim("reason='cpu'")));

    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        for target in panel["targets"].as_array().unwrap() {
            let query = target["expr"].as_str().unwrap().replace("$__rate_interval", "1m");
            prometheus.query(&query.replace("$instance", ".*").replace("$name", ".*"));
        }
    }
}

#[test]
fn promtool_accepts_the_page_which_has_every_metric_of_the_rules() {
    let _live = live();
    require_tool("promtool");
    let (directory, workload) = (scratch(), planted("sleeper", 10.0));
    let page =
        Server::start(peeka("watch --dir").arg(directory.path()).pid(workload.pid())).scrape();
    let mut check = Process::spawn(Command::new("promtool").args(["check", "metrics"]));
    check.send(&page.0);
    check.wait().success();

    let rules = fs::read_to_string(ALERTS).unwrap();
    let words = rules.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    for metric in words.filter(|word| word.starts_with("peeka_")) {
        assert!(!page.values(metric, "").is_empty(), "there is no {metric}");
    }
}

#[test]
fn each_alert_fires_for_its_fault_only() {
    require_tool("promtool");
    let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/serve/alerts.test.yml");
    run(Command::new("promtool").args(["check", "rules", "--lint-fatal", ALERTS])).success();
    run(Command::new("promtool").args(["test", "rules", cases])).success();
}
