//! Causes in other processes.

use std::process::Command;

use super::*;

pub fn spinner(name: &str, cpu: usize) -> Process {
    start_workload(
        Command::new("taskset")
            .args(["-c", &cpu.to_string()])
            .arg(build("neighbours.c"))
            .args(["spin", name]),
    )
}

#[test]
fn the_spinner_on_its_cpu_is_blamed_and_not_the_one_elsewhere() {
    let _live = live();
    let [far, .., near] = allowed_cpus()[..] else { panic!("it needs two CPUs") };
    let [victim, _near, _far] =
        [("victim", near), ("near", near), ("far", far)].map(|(name, cpu)| spinner(name, cpu));

    let report =
        peeka("why -d 1").under(["taskset", "-c", &far.to_string()]).pid(victim.pid()).json();
    let finding = first(&report, "cpu");
    assert_eq!(comms(&finding["culprits"]), ["near"]);
    assert_between("its share", &finding["culprits"][0]["share"], 0.9, 1);
    assert_eq!(finding["culprits"][0]["in_target"], false);
    assert!(finding["culprits"][0]["stack"].is_null(), "only a target's stack is read");
    assert!(!comms(&finding["ran"]).contains(&"far"), "{finding:#}");
}

#[test]
fn a_chain_crosses_a_socket_a_pipe_and_three_processes() {
    let _live = live();
    let client = start_workload(Command::new(build("neighbours.c")).args(["relay", "client"]));
    for (flags, has_stack) in [("", false), ("--children", true)] {
        let report = peeka(&format!("why -d 0.6 {flags}")).pid(client.pid()).json();
        let finding = first(&report, "chain");
        assert_eq!(
            [
                &finding["victims"][0]["comm"],
                &finding["chain"][0]["comm"],
                &finding["chain"][1]["comm"]
            ],
            ["client", "gateway", "database"]
        );
        assert_eq!(comms(&finding["culprits"]), ["database"]);
        match has_stack {
            true => assert_in(&finding["culprits"][0], "slow_query"),
            false => assert!(finding["culprits"][0]["stack"].is_null()),
        }
    }
}

#[test]
fn a_recording_holds_no_lock_address_of_a_neighbour() {
    let _live = live();
    let neighbour = planted("convoy", 20.0);
    let (_directory, file, _) = recording_of("sleeper");
    let on_neighbour = |command| peeka(command).pid(neighbour.pid()).arg("-i").arg(&file).json();
    assert!(comms(&on_neighbour("why")["threads"]).contains(&"pl-holder"));
    assert_eq!(items(&on_neighbour("locks --idle")["locks"]).len(), 0);
}
