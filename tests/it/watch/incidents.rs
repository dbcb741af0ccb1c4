//! Each spike is one incident, with its cause.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use super::*;

/// Each spike, with the kind of its finding and the names that this must give.
pub const SPIKES: [(&str, &str, &[&str]); 5] = [
    ("lock 600", "lock", &["g_ledger_lock", "read_balance", "flush_ledger"]),
    ("stall 200", "stall", &["resolve_name"]),
    ("peer 2000", "peer", &["load_orders", "database"]),
    ("sleep 300", "sleep", &["retry_later"]),
    ("compute 500", "busy", &["rebuild_index"]),
];

#[test]
fn five_spikes_are_five_incidents_whose_recordings_agree() {
    let _live = live();
    let (directory, mut service) = (scratch(), service(60));
    let mut watch = watch(directory.path()).pid(service.pid()).start();
    for (spike, kind, words) in SPIKES {
        let incident = incident_after(spike, &mut service, &mut watch);
        assert_eq!(incident["type"], "incident");
        assert_verdict(&incident, kind, words);
        assert_verdict(&replay(&incident), kind, words);
    }
    assert_eq!(watch.stop().json_lines().len(), SPIKES.len());
    assert_eq!(fs::read_dir(&directory).unwrap().count(), SPIKES.len());
}

#[test]
fn a_hang_is_one_line_while_it_lasts_and_says_what_has_changed() {
    let _live = live();
    let (directory, mut service) = (scratch(), service(60));
    let mut watch = peeka("watch --dir").arg(directory.path()).pid(service.pid()).start();
    // The first window is the quiet time.
    sleep(Duration::from_secs(3));
    service.send("deadlock 0\n");
    watch.wait_until("a line", |watch| watch.stdout().ends_with('\n'));
    sleep(Duration::from_secs(3));

    let text = watch.stop().text();
    assert_eq!(text.lines().count(), 1, "{text}");
    let words = ["Z DEADLOCK", "g_audit_lock", "audit_ledger", "changed: worker", "from 0% to"];
    assert_mentions(&text, &words);
    let (_, path) = text.trim().rsplit_once("saved in ").unwrap();
    assert_verdict(
        &peeka("why -i").arg(path).json(),
        "deadlock",
        &["audit_ledger", "read_balance"],
    );
}

#[test]
fn a_threshold_passes_over_shorter_trouble_and_the_end_reports_the_last() {
    let _live = live();
    let directory = scratch();
    let mut service = service(60);
    let watch = watch(directory.path()).args(["--threshold", "500ms"]).pid(service.pid()).start();
    sleep(Duration::from_millis(200));
    service.send("stall 200\nlock 700\n");
    service.wait().success();
    let incidents = watch.wait().json_lines();
    assert_eq!(incidents.len(), 1, "{incidents:#?}");
    assert_eq!(incidents[0]["new"][0], "lock:g_ledger_lock");
    assert!(!incidents[0]["new"].to_string().contains("stall"), "{incidents:#?}");
    assert_mentions(&incidents[0]["findings"].to_string(), &["stall:resolve_name"]);
}

#[test]
fn bad_flags_are_refused_before_tracing() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_mentions(&watch(file.path()).run().error(1), &["--dir", "Not a directory"]);
    for (flag, remedy) in [("--max-size=3", "200M"), ("--max-cpu=0%", "5%"), ("--last=1s", "7s")] {
        assert_mentions(&watch(file.path()).arg(flag).run().error(2), &[remedy]);
    }
}
