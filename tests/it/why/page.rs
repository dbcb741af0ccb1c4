//! `why -o report.html`, as a browser reads it.

use std::process::Command;

use super::*;

/// The document as Chromium has built it.
fn rendered(page: &std::path::Path) -> String {
    let profile = scratch();
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync --dump-dom";
    let mut chromium = Command::new("chromium");
    chromium.args(flags.split(' ')).arg(format!("--user-data-dir={}", profile.path().display()));
    chromium.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
    run(chromium.arg(format!("file://{}", page.display()))).text()
}

#[test]
fn the_page_stands_alone_and_names_stay_text() {
    let _live = live();
    require_tool("chromium");
    let (directory, name) = (scratch(), "</svg><img a=\"");
    let page = directory.path().join("report.html");
    let client = start_workload(Command::new(build("neighbours.c")).args(["relay", name]));
    peeka("why --children -d 0.6 -o").arg(&page).pid(client.pid()).run().success();

    let document = rendered(&page);
    for part in [
        "<mark>CHAIN</mark>: &lt;/svg&gt;&lt;img a=\" waited",
        "slow_query",
        "class=\"bar\"",
        "Latency over time",
        ">CPU 0</text>",
        "peeka-flame",
    ] {
        assert!(document.contains(part), "no {part} in {document}");
    }
    for outside in ["<img", "<script", "<link", "href=", "src=", "url("] {
        assert!(!document.contains(outside), "{outside} in {document}");
    }
}

/// Two CPUs. `victim` waits 40 ms behind `culprit`, and meanwhile `bystander` runs on the other.
#[test]
fn the_page_names_only_the_target_and_the_evidence() {
    let switch = |cpu: u32, millis: u32, prev: (&str, u32), state: &str, next: (&str, u32)| {
        let ((prev, prev_tid), (next, next_tid)) = (prev, next);
        format!(
            "{prev} {prev_tid}/{prev_tid} [{cpu:03}] 10.{millis:03}000: sched:sched_switch: \
             prev_comm={prev} prev_pid={prev_tid} prev_prio=120 prev_state={state} ==> \
             next_comm={next} next_pid={next_tid} next_prio=120\n"
        )
    };
    let (idle, victim) = (("swapper", 0), ("victim", 700));
    let (culprit, bystander) = (("culprit", 800), ("bystander", 987_654));
    let trace = [
        switch(0, 0, idle, "R", victim),
        switch(1, 0, idle, "R", bystander),
        switch(0, 10, victim, "R", culprit),
        switch(0, 50, culprit, "S", victim),
        switch(1, 55, bystander, "S", idle),
        switch(0, 60, victim, "S", idle),
    ];
    let page = peeka("why -p 700 --format html -i -").run_with_stdin(trace.concat()).text();
    assert_mentions(&page, &["victim [700]", "culprit [800] ran", "an unrelated thread ran"]);
    assert!(!page.contains("bystander") && !page.contains("987654"), "{page}");
}
