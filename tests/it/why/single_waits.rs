//! `why --at` and `--worst`.

use super::*;

#[test]
fn the_command_that_lat_ends_with_explains_its_worst_delay() {
    let _live = live();
    let (_directory, file, _) = recording_of("noisy");
    let table = peeka("sched lat -i").arg(&file).text();
    let (_, flags) = table.lines().last().unwrap().split_once(" --tid ").unwrap();
    let report = peeka(&format!("why --tid {flags} -i")).arg(&file).json();

    let worst = &peeka("sched lat -p -s max -i").arg(&file).json()["tasks"][0]["delay"];
    let [wait] = items(&report["waits"]) else { panic!("{report:#}") };
    assert_eq!(
        [&wait["ready_ns"], &wait["end_ns"]],
        [&worst["max_start_ns"], &worst["max_end_ns"]]
    );
    let shares = items(&wait["ran"]).iter().map(|rival| rival["share"].as_f64().unwrap());
    assert_close("the shares of those who ran", shares.sum::<f64>(), 1, 0.01);
}

#[test]
fn the_time_of_a_timehist_row_leads_to_the_wait_before_it() {
    let _live = live();
    let (_directory, file, truth) = recording_of("convoy");
    let tid = truth.thread("pl-victim-0").tid;
    let rows = peeka(&format!("sched timehist --tid {tid} -i")).arg(&file).json_lines();
    let is_lock_wait =
        |row: &&Value| row["state"] == "S" && row["wait_ns"].as_u64() > Some(15_000_000);
    let row = rows.iter().find(is_lock_wait).unwrap();
    let micros = row["time_ns"].as_u64().unwrap() / 1000;
    let why =
        peeka(&format!("why --tid {tid} --at {}.{:06} -i", micros / 1_000_000, micros % 1_000_000))
            .arg(&file);

    let wait = &why.clone().json()["waits"][0];
    assert_eq!(
        wait["end_ns"].as_u64().unwrap() - wait["start_ns"].as_u64().unwrap(),
        row["wait_ns"]
    );
    assert_eq!([&wait["lock"], &wait["waited_for"][0]["comm"]], ["g_account_lock", "pl-holder"]);
    let text = why.text();
    for part in [
        "switched out, blocked on mutex g_account_lock",
        "slow_flush_under_lock",
        "woken by pl-",
        "switched in on CPU",
    ] {
        assert!(text.contains(part), "{text}");
    }

    assert!(
        peeka(&format!("why --tid {tid} --at 0.5 -i"))
            .arg(&file)
            .run()
            .error(1)
            .contains("outside the capture")
    );
    assert!(peeka(&format!("why --tid {tid} --at 0.5")).run().error(2).contains("--input"));
}

#[test]
fn one_threads_worst_waits_have_the_holders_stack() {
    let _live = live();
    let workload = planted("convoy", 20.0);
    let threads = peeka("why -d 0.1").pid(workload.pid()).json();
    let tid = &named(&threads["threads"], "pl-victim-1")["tid"];
    let report = peeka(&format!("why --tid {tid} --worst 3 -d 0.5")).json();
    assert_eq!(comms(&report["threads"]), ["pl-victim-1"]);
    assert_eq!(comms(&report["waits"]), ["pl-victim-1"; 3]);
    assert!(
        items(&report["waits"])
            .is_sorted_by_key(|wait| std::cmp::Reverse(wait["lost_ns"].as_u64()))
    );
    assert_in(&report["waits"][0]["waited_for"][0], "slow_flush_under_lock");
}
