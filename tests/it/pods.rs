//! Pods and containers by name, on a node that is laid out as the kubelet does it.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::serve::Server;
use crate::support::*;

const UID: &str = "0b5c2f6e-8a41-4c3d-9e77-5d1f0a6b2c48";

/// Runs peeka with this directory as its /var/log.
fn on_node(logs: &Path, words: &str) -> Peeka {
    let script = r#"mount --bind "$0" /var/log && exec "$@""#;
    peeka(words).under(["unshare", "--mount", "sh", "-c", script]).under([logs])
}

#[test]
fn pods_and_containers_are_targets_and_are_named_in_reports_recordings_and_metrics() {
    let _live = live();
    let (logs, directory) = (scratch(), scratch());
    let kubepods = Cgroup::new("kubepods.slice");
    let pod = kubepods.child(&format!("kubepods-burstable-pod{}.slice", UID.replace('-', "_")));
    fs::create_dir_all(logs.path().join(format!("pods/shop_api-7d9f_{UID}"))).unwrap();
    let [app, proxy] = [("app", "a"), ("proxy", "b")].map(|(name, digit)| {
        let id = digit.repeat(64);
        fs::create_dir_all(logs.path().join(format!("containers/api-7d9f_shop_{name}-{id}.log")))
            .unwrap();
        pod.child(&format!("cri-containerd-{id}.scope"))
    });
    let workloads = [planted("convoy", 30.0), planted("sleeper", 30.0)];
    app.add(workloads[0].pid());
    proxy.add(workloads[1].pid());
    let peeka_on_node = |words| on_node(logs.path(), words);

    let table = peeka_on_node("sched lat -d 0.2 --by cgroup --pod api-7d9f").text();
    assert_mentions(&table, &["shop/api-7d9f/app", "shop/api-7d9f/proxy"]);
    let text = peeka_on_node("why -d 0.5 --pod shop/api-7d9f --container app").text();
    assert_mentions(&text, &["LOCK", "pod shop/api-7d9f, container app"]);
    assert!(!text.contains("pl-sleeper"), "{text}");
    assert_mentions(&peeka_on_node("why --pod db").run().error(1), &["--pod db", "--by cgroup"]);

    // A recording keeps the names, so it can be read on another machine.
    let recording = directory.path().join("pod.peeka");
    peeka_on_node("sched record -d 0.3 --pod api-7d9f -o").arg(&recording).run().success();
    let report = peeka("why --container proxy -i").arg(&recording).json();
    let pod = json!({"namespace": "shop", "name": "api-7d9f", "uid": UID});
    let container = json!({"id": "b".repeat(64), "name": "proxy", "pod": pod});
    let threads = report["threads"].as_array().unwrap();
    assert!(
        !threads.is_empty() && threads.iter().all(|it| it["container"] == container),
        "{report}"
    );

    let page = Server::start(peeka_on_node("serve --pod api-7d9f")).scrape();
    let labels = r#"container="app",namespace="shop",pod="api-7d9f""#;
    assert!(page.value("peeka_cgroup_wait_seconds_total", labels) > 0.0);
}
