//! The account of working time, and the findings that come from it.

use std::process::Command;

use super::*;

fn service(words: &[&str]) -> Process {
    start_workload(Command::new(build("services.c")).args(words))
}

fn kinds(report: &Value) -> Vec<&str> {
    items(&report["findings"]).iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
}

#[test]
fn a_rare_cause_is_the_tails_though_most_of_the_time_has_another() {
    let _live = live();
    let workload = service(&["tail"]);
    let report = peeka("why -d 3").pid(workload.pid()).json();
    let sleeps: Vec<f64> =
        workload.stdout().lines().map(|micros| micros.parse().unwrap()).collect();
    let measured_ns = 1000.0 * sleeps.iter().sum::<f64>() / sleeps.len() as f64;

    let group = &report["groups"][0];
    let parts = items(&group["parts"]);
    assert_eq!(parts[0]["reason"], "running", "{group:#}");
    assert_in(&parts[0], "render");
    let rare = parts.iter().max_by_key(|part| part["tail_ns"].as_u64()).unwrap();
    assert_in(rare, "reload");
    assert_close("the tail", &rare["tail_ns"], measured_ns, 0.1);
    assert_eq!(
        group["working_ns"],
        parts.iter().map(|part| part["time_ns"].as_u64().unwrap()).sum::<u64>()
    );
    assert_eq!(first(&report, "sleep")["key"], "sleep:reload");
}

#[test]
fn offcpu_and_worst_leave_the_waits_for_work_out() {
    let _live = live();
    let (directory, workload) = (scratch(), service(&["tail"]));
    let file = directory.path().join("app.data");
    peeka("sched record -g -d 1 -o").arg(&file).pid(workload.pid()).run().success();
    let slept_outside_reload = |flags| -> u64 {
        let report = peeka(&format!("offcpu --state sleep {flags} -i")).arg(&file).json();
        let (in_reload, others): (Vec<_>, Vec<_>) = items(&report["stacks"])
            .iter()
            .partition(|row| row["stack"].to_string().contains("reload"));
        assert_eq!(in_reload.len(), 1, "{report:#}");
        others.iter().map(|row| row["total_ns"].as_u64().unwrap()).sum()
    };
    assert!(slept_outside_reload("") > 50_000_000);
    assert!(slept_outside_reload("--working") < 1_000_000);
    assert_in(&peeka("why --worst 1 -i").arg(&file).json()["waits"][0], "reload");
}

#[test]
fn a_saturated_loop_is_busy_if_it_is_quick_and_stalled_if_it_is_not() {
    let _live = live();
    let report = |slice_micros| {
        let workload = service(&["loop", slice_micros]);
        peeka("why -d 1.5").pid(workload.pid()).json()
    };
    let quick = report("50");
    assert_in(&first(&quick, "busy")["victims"][0], "work_off_slice");
    assert!(!kinds(&quick).contains(&"stall"), "{quick:#}");

    let slow = report("80000");
    let stall = first(&slow, "stall");
    assert_in(&stall["victims"][0], "work_off_slice");
    assert_between("the longest stall", &stall["max_ns"], 75e6, 130e6);
}

#[test]
fn a_peer_on_another_host_is_named_and_told_from_the_network() {
    let _live = live();
    let report = |words: &[&str]| {
        let mut command = Command::new("unshare");
        command.arg("--net").arg(workload_source("two_hosts.sh")).arg(build("services.c"));
        let client = start_workload(command.args(words));
        peeka("why -d 1.5").pid(client.pid()).json()
    };
    for (words, cause) in [(&["100"][..], "service"), (&["0", "64kbit"], "network")] {
        let report = report(words);
        let finding = first(&report, "peer");
        assert_eq!(
            [&finding["peer"]["name"], &finding["peer"]["cause"]],
            ["10.77.0.2:7000", cause]
        );
        assert_eq!(items(&finding["culprits"]).is_empty(), cause == "network", "{finding:#}");
        assert_in(&finding["victims"][0], "load_orders");
    }
    assert_eq!(kinds(&report(&["1"])), [""; 0]);
    assert_eq!(first(&report(&["-1"]), "peer")["peer"]["name"], "10.77.0.2:7000");
}

#[test]
fn a_worker_for_which_clients_queue_is_an_exhausted_pool() {
    let _live = live();
    let workload = service(&["backlog"]);
    let report = peeka("why -d 1.2").pid(workload.pid()).json();
    let finding = first(&report, "pool");
    assert_in(&finding["victims"][0], "charge_card");
    assert_between("the queue", &finding["queue"]["max_length"], 2, 4);
    assert_eq!(report["findings"][1]["explained_by"], finding["key"]);
}
