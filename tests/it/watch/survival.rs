//! A full disk, a kill, and a target that restarts.

use std::fs;

use nix::sys::signal::Signal;

use super::*;

#[test]
fn a_full_disk_costs_one_recording_and_a_kill_costs_none() {
    let _live = live();
    let (disk, mut service) = (SmallDisk::new(), service(60));
    disk.fill();
    let mut first = watch(&disk.at("")).pid(service.pid()).start();
    let unsaved = incident_after("lock 200", &mut service, &mut first);
    assert_verdict(&unsaved, "lock", &["flush_ledger"]);
    assert_eq!(unsaved["recording"], Value::Null);
    assert_mentions(&first.stderr(), &["No space left", "goes on"]);
    assert_eq!(disk.names(), ["filler"]);

    disk.grow();
    let saved = incident_after("sleep 200", &mut service, &mut first);
    first.signal(Signal::SIGKILL);
    first.wait();
    replay(&saved);

    // The next peeka takes the directory over, and removes only what is its own and too old.
    let recording = fs::File::open(saved["recording"].as_str().unwrap()).unwrap();
    recording.set_modified(std::time::UNIX_EPOCH).unwrap();
    watch(&disk.at("")).args(["-d", "0.1"]).pid(service.pid()).run().success();
    assert_eq!(disk.names(), ["filler"]);
}

#[test]
fn a_cgroup_that_is_made_again_is_watched_again() {
    let _live = live();
    let (directory, cgroup) = (scratch(), Cgroup::new("shop.service"));
    let mut watch = watch(directory.path()).arg("--cgroup").arg(cgroup.path()).start();
    drop(cgroup);
    watch.wait_for_line("peeka: the target's cgroup is gone");

    let cgroup = Cgroup::new("shop.service");
    let mut service = service(60);
    cgroup.add(service.pid());
    watch.wait_for_line("peeka: watching again");
    let incident = incident_after("lock 300", &mut service, &mut watch);
    assert_verdict(&incident, "lock", &["g_ledger_lock", "flush_ledger"]);
}

#[test]
fn a_target_by_name_is_followed_into_a_new_process() {
    let _live = live();
    let directory = scratch();
    let mut watch = watch(directory.path()).args(["--comm", "spikes-loop"]).start();
    drop(service(60));
    let incident = incident_after("stall 300", &mut service(60), &mut watch);
    assert_eq!(incident["findings"][0]["victims"][0]["comm"], "spikes-loop");
    assert_mentions(&incident["findings"][0].to_string(), &["resolve_name"]);
}
