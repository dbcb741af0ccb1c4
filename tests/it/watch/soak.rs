//! `make soak`: half an hour beside a healthy service, and then five spikes.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::incidents::SPIKES;
use super::*;

const WARM_UP: Duration = Duration::from_secs(300);
/// What an allocator may keep of a burst.
const SLACK_MIB: f64 = 4.0;
const MAX_MIB: f64 = 150.0;

fn length() -> Duration {
    let seconds = std::env::var("PEEKA_SOAK_SECONDS").map_or(1_800, |text| text.parse().unwrap());
    Duration::from_secs(seconds)
}

fn status_of(process: &Process) -> procfs::process::Status {
    procfs::process::Process::new(process.pid().cast_signed()).unwrap().status().unwrap()
}

/// Memory swings between a window and the next trimming of the heap.
fn usual_resident_mib(process: &Process) -> f64 {
    let readings = (0..20).map(|_| {
        sleep(Duration::from_secs(1));
        status_of(process).vmrss.unwrap() as f64 / 1024.0
    });
    readings.sum::<f64>() / 20.0
}

#[test]
#[ignore = "for make soak"]
fn a_healthy_service_has_no_incident_and_memory_stays_flat() {
    let _live = live();
    let (directory, cgroup) = (scratch(), Cgroup::new("soak.service"));
    let mut service = service(length().as_secs() + 200);
    cgroup.add(service.pid());
    service.send("churn 30\n");
    let watch = watch(directory.path()).args(["--listen", "127.0.0.1:0", "--cgroup"]);
    let (mut watch, started) = (watch.arg(cgroup.path()).start(), Instant::now());

    sleep(WARM_UP);
    let warm = usual_resident_mib(&watch);
    sleep(length().saturating_sub(started.elapsed()));
    let last = usual_resident_mib(&watch);
    let peak = status_of(&watch).vmhwm.unwrap() as f64 / 1024.0;
    println!("{warm:.1} MiB after {WARM_UP:?}, {last:.1} at the end, and {peak:.1} at most");
    println!(
        "{}",
        watch
            .stderr()
            .lines()
            .filter(|line| line.starts_with("peeka"))
            .collect::<Vec<_>>()
            .join("\n")
    );
    assert_eq!(watch.stdout(), "");
    assert_between("MiB at the end", last, 0, warm + SLACK_MIB);
    assert_between("MiB at most", peak, 0, MAX_MIB);

    for (spike, kind, words) in SPIKES {
        let staged = Instant::now();
        assert_verdict(&incident_after(spike, &mut service, &mut watch), kind, words);
        println!("`{spike}` was reported after {:.1?}", staged.elapsed());
    }
    assert_eq!(watch.stop().json_lines().len(), SPIKES.len());
}
