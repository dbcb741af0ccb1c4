//! Each mistake gets one line that names the cause and the remedy.

use std::path::Path;
use std::process::Command;

use crate::support::*;

#[test]
fn bad_usage_exits_with_2() {
    let cases: &[(&str, &[&str])] = &[
        ("sched lat -d soon", &["soon", "500ms"]),
        ("sched lat -d 0", &["--duration"]),
        ("sched lat -s height", &["height", "max", "p99"]),
        ("sched lat --pid me", &["me", "--pid"]),
        ("sched lat --cpu 3-1", &["3-1"]),
        ("sched lat --max-tasks 0", &["--max-tasks"]),
        ("sched lat --max-tasks 4000000000", &["--max-tasks"]),
        ("sched hist --of height", &["height", "delay"]),
        ("sched timehist --min-delay long", &["long", "--min-delay"]),
    ];
    for (arguments, words) in cases {
        assert_mentions(&peeka(arguments).run().error(2), words);
    }
}

#[test]
fn a_target_that_does_not_exist_is_named() {
    let _live = live();
    let cases: &[(&str, &[&str])] = &[
        ("--pid 4194304", &["4194304", "ps"]),
        ("--tid 4194304", &["4194304", "ps"]),
        ("--cpu 8000", &["8000", "0-"]),
        ("--cgroup /no/such/group", &["/no/such/group", "/sys/fs/cgroup"]),
        ("-- no-such-program", &["no-such-program"]),
        ("-d 0.1 -o /no/such/directory/report", &["/no/such/directory/report"]),
    ];
    for (arguments, words) in cases {
        assert_mentions(&peeka(&format!("sched lat {arguments}")).run().error(1), words);
    }
}

#[test]
fn missing_privilege_is_named_and_memory_limits_are_not_blamed() {
    let _live = live();
    let lat = peeka("sched lat -d 1");
    let in_user_namespace = lat.clone().under(["unshare", "--user", "--map-root-user"]);
    for command in [lat.clone().by_nobody(&[]), lat.by_nobody(&["bpf"]), in_user_namespace] {
        let message = command.run().error(1);
        assert_mentions(&message, &["CAP_BPF", "CAP_PERFMON", "sudo"]);
        assert!(!message.to_lowercase().contains("memlock"), "{message}");
    }
}

#[test]
fn a_kernel_without_btf_is_named() {
    let _live = live();
    let hide = r#"mount -t tmpfs none /sys/kernel/btf && exec "$@""#;
    let lat = peeka("sched lat -d 1").under(["unshare", "--mount", "sh", "-c", hide, "sh"]);
    assert_mentions(&lat.run().error(1), &["BTF", "CONFIG_DEBUG_INFO_BTF"]);
}

#[test]
fn building_without_clang_names_the_package() {
    // Cargo keeps the compiled build script in a sibling of the directory that it writes to.
    let builds = Path::new(env!("OUT_DIR")).ancestors().nth(2).unwrap().read_dir().unwrap();
    let script = (builds.map(|entry| entry.unwrap()))
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("peeka-"))
        .map(|entry| entry.path().join("build-script-build"))
        .max_by_key(|script| script.metadata().and_then(|file| file.modified()).ok())
        .unwrap();
    let message = run(Command::new(script).env_clear().env("PATH", scratch().path())).error(1);
    assert_mentions(&message, &["apt-get install clang"]);
}
