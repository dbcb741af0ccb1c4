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
    let Some(_live) = live().filter(|_| has_tool("chromium")) else { return };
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
