//! Other tools read each format, with the same totals, whatever the names hold.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use object::Object;
use serde_json::Value;
use tempfile::TempDir;

use super::{function, go_pprof, pprof_top, record, rows};
use crate::support::*;

/// A recording of tests/workloads/odd_names.c, with its report by function.
struct Hostile {
    directory: TempDir,
    recording: PathBuf,
    report: Value,
}

impl Hostile {
    fn record() -> Self {
        let _live = live();
        let (report, (directory, recording)) = undisturbed(|| {
            // The attempt that stands need not be the last, so each keeps its own file.
            let directory = scratch();
            let workload = start_held(&mut Command::new(build_with("odd_names.c", &["-g0"])));
            let recording = record(workload, directory.path());
            (peeka("offcpu --by function -i").arg(&recording).json(), (directory, recording))
        });
        assert_between("worker 2", &function(&report, "worker 2")["cum_ns"], 195e6, 1e9);
        Self { directory, recording, report }
    }

    /// The file's name chooses the format.
    fn export(&self, name: &str) -> PathBuf {
        let file = self.directory.path().join(name);
        peeka("offcpu -i").arg(&self.recording).arg("-o").arg(&file).run().success();
        file
    }

    fn micros_under(&self, name: &str) -> f64 {
        function(&self.report, name)["cum_ns"].as_f64().unwrap() / 1e3
    }
}

#[test]
fn pprof_reads_the_same_totals() {
    require_tool("go");
    let hostile = Hostile::record();
    let (file, total) = (hostile.export("waits.pb.gz"), &hostile.report["total_ns"]);
    let top = pprof_top(&file);
    assert_within("the total", top.values().map(|times| times[0]).sum::<f64>(), total, 0);
    for name in ["hash<[u8; 32]>", "worker 2", "</text><script>&", "main"] {
        assert_within(name, top[name][1], &function(&hostile.report, name)["cum_ns"], 0);
    }
    let graph = go_pprof("-dot", &file);
    assert!(
        graph.starts_with("digraph") && graph.contains(&format!("of {total}ns total")),
        "{graph}"
    );
    assert!(go_pprof("-tags", &file).contains("sleep"));
}

#[test]
fn pprof_reads_the_time_the_build_id_and_the_labels_of_a_live_profile() {
    let _live = live();
    require_tool("go");
    let directory = scratch();
    let file = directory.path().join("waits.pprof");
    let today = || run(Command::new("date").arg("+%F")).text().trim().to_owned();
    let first_day = today();
    let mut workload = planted_held("convoy", 0.4);
    let cgroups = fs::read_to_string(format!("/proc/{}/cgroup", workload.pid())).unwrap();
    let tracer = peeka("offcpu -o").arg(&file).pid(workload.pid()).start();
    workload.release();
    workload.wait().success();
    tracer.wait().success();

    let raw = go_pprof("-raw", &file);
    assert!([first_day, today()].iter().any(|day| raw.contains(&format!("Time: {day}"))), "{raw}");
    let program = fs::read(build("planted")).unwrap();
    let build_id = object::File::parse(&program[..]).unwrap().build_id().unwrap().unwrap();
    let build_id: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_mentions(&go_pprof("-top", &file), &[&format!("Build ID: {build_id}")]);

    let (_, cgroup) = raw.split_once("cgroup:[").unwrap();
    let (cgroup, _) = cgroup.split_once(']').unwrap();
    assert!(cgroups.lines().any(|line| line.ends_with(&format!(":{cgroup}"))), "{cgroups}");
    for (reason, within, outside) in [
        ("lock", "read_balance", "slow_flush_under_lock"),
        ("sleep", "slow_flush_under_lock", "read_balance"),
        ("thread", "pool_wait_for_job", "read_balance"),
    ] {
        let top = go_pprof(&format!("-top -tagfocus=reason=^{reason}$"), &file);
        assert!(top.contains(within) && !top.contains(outside), "{reason}: {top}");
    }
}

#[test]
fn inferno_reads_the_same_totals() {
    let hostile = Hostile::record();
    let folded = fs::read_to_string(hostile.export("waits.folded")).unwrap();
    let (mut options, mut svg) = (inferno::flamegraph::Options::default(), Vec::new());
    inferno::flamegraph::from_lines(&mut options, folded.lines(), &mut svg).unwrap();
    let svg = String::from_utf8(svg).unwrap();
    let weight = |name: &str| -> f64 {
        let (_, rest) = svg.split_once(&format!("<title>{name} (")).expect(name);
        rest.split(' ').next().unwrap().replace(',', "").parse().unwrap()
    };
    assert_within(
        "the total",
        weight("all"),
        hostile.report["total_ns"].as_f64().unwrap() / 1e3,
        1,
    );
    assert_within("worker 2", weight("worker 2"), hostile.micros_under("worker 2"), 2);
    let hash = hostile.micros_under("hash<[u8; 32]>");
    assert_within("hash", weight("hash&lt;[u8: 32]&gt;"), hash, 2);
}

#[test]
fn the_flame_graph_is_xml_that_stands_alone() {
    require_tool("xmllint");
    let hostile = Hostile::record();
    let file = hostile.export("waits.svg");
    let count = |path: &str| -> u32 {
        let mut xmllint = Command::new("xmllint");
        xmllint.args(["--nonet", "--xpath", &format!("count({path})")]).arg(&file);
        run(&mut xmllint).text().trim().parse().unwrap()
    };
    assert!(count("//*[local-name()='title'][starts-with(., '</text><script>& (')]") > 0);
    assert!(count(r"//*[local-name()='title'][starts-with(., '#<a;\x1b[2J\x0a')]") > 0);
    assert_eq!(count("//*[local-name()='script'] | //@*[local-name()='href']"), 0);
}

#[test]
fn graphviz_draws_each_name_as_it_is() {
    require_tool("dot");
    let hostile = Hostile::record();
    let svg = run(Command::new("dot").arg("-Tsvg").arg(hostile.export("waits.dot"))).text();
    for name in ["&lt;/text&gt;&lt;script&gt;&amp;", "hash&lt;[u8; 32]&gt;", "worker 2"] {
        assert!(svg.contains(&format!(">{name}</text>")), "no {name} in {svg}");
    }
}

#[test]
fn no_text_report_passes_on_a_control_byte() {
    let hostile = Hostile::record();
    for report in ["offcpu", "offcpu --full-stacks", "offcpu --json", "sched timehist -g"] {
        let text = peeka(report).arg("-i").arg(&hostile.recording).text();
        assert!(text.contains("worker 2") && text.contains("[2J"), "{report}: {text}");
        assert!(!text.contains('\x1b'), "{report}: {text:?}");
    }
}

#[test]
fn timehist_gives_each_wait_of_a_recording_its_own_stack() {
    let hostile = Hostile::record();
    let timehist = |flags: &str| peeka(flags).arg("-i").arg(&hostile.recording).json_lines();
    let under = |slices: &[Value], name: &str| -> Vec<f64> {
        let sampled = slices.iter().filter(|slice| slice["stack"].is_array());
        let slices = sampled.filter(|slice| rows(slice, "stack").contains(&name.into()));
        slices.map(|slice| slice["wait_ns"].as_f64().unwrap()).collect()
    };
    let slices = timehist("sched timehist -g --min-wait 5ms");
    for (name, sleep) in [("hash<[u8; 32]>", 9.9e6), ("worker 2", 19.9e6)] {
        // A switch-in that reaches no tracer leaves a wait unknown.
        let unknown = slices.last().unwrap()["unknown_slices"].as_u64().unwrap() as usize;
        let waits = under(&slices, name);
        assert!(
            waits.iter().filter(|&&wait| wait >= sleep).count() + unknown >= 10,
            "{name}: {waits:?}"
        );
    }
    assert!(timehist("sched timehist").iter().all(|slice| slice["stack"].is_null()));
}
