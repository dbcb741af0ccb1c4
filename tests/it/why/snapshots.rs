//! The whole of each report on a recording of each planted scenario.
//!
//! scripts/record-scenarios makes the recordings. After a change that is meant to alter a report,
//! run these tests with `INSTA_UPDATE=always`, and read the difference.

use std::path::Path;

use super::*;

fn on_recording(command: &str, scenario: &str) -> Peeka {
    let recordings = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/scenarios");
    peeka(command).arg("-i").arg(recordings.join(format!("{scenario}.peeka")))
}

fn assert_unchanged(scenario: &str) {
    let text = ["why", "why --worst 2", "locks --idle"]
        .map(|command| format!("$ peeka {command}\n{}", on_recording(command, scenario).text()));
    insta::assert_snapshot!(format!("{scenario}-text"), text.join("\n"));
    let json = on_recording("why --worst 1", scenario).json();
    insta::assert_snapshot!(format!("{scenario}-json"), format!("{json:#}"));
}

#[test]
fn healthy_programs() {
    for scenario in ["sleeper", "uncontended", "py-idle"] {
        assert_unchanged(scenario);
    }
}

#[test]
fn locks() {
    for scenario in ["convoy", "hotlock", "chain", "inversion", "deadlock", "zoo"] {
        assert_unchanged(scenario);
    }
}

#[test]
fn cpus_and_disks() {
    for scenario in ["noisy", "throttle", "fsync"] {
        assert_unchanged(scenario);
    }
}

#[test]
fn python() {
    for scenario in ["py-gil", "py-hog", "py-lock", "py-gc"] {
        assert_unchanged(scenario);
    }
}
