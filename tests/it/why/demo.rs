//! `peeka demo`, live and from its recording.

use super::*;

#[track_caller]
fn assert_tells_the_story(text: &str) {
    let (reports, why) = text.split_once("$ peeka why").unwrap();
    assert!(reports.contains("Max delay ms") && reports.contains("flush_to_disk"), "{text}");
    for part in [
        "LOCK peeka::demo::ACCOUNTS (mutex): 3 threads",
        "holder   committer",
        "flush_to_disk",
        "ran      compactor",
    ] {
        assert!(why.contains(part), "no {part} in {text}");
    }
}

#[test]
fn it_traces_its_workload() {
    let _live = live();
    let text = peeka("demo").text();
    assert_tells_the_story(&text);
    assert!(text.contains(", live, ") && !text.contains("recording"), "{text}");
}

#[test]
fn without_privileges_it_reads_a_recording_and_says_so() {
    let demo =
        if nix::unistd::geteuid().is_root() { peeka("demo").by_nobody(&[]) } else { peeka("demo") };
    let text = demo.text();
    assert_tells_the_story(&text);
    assert!(text.contains("Without privileges this is a built-in recording"), "{text}");
}
