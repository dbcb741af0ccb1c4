//! The size of a recording, and the time and memory that reports on it take, beside perf's.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use crate::ring::Ring;
use crate::spread::Spread;
use crate::support::{Process, peeka, peeka_path, tasks};
use crate::tracer::{FLIGHT, Tracer};
use crate::{Options, usage};

const THREADS: u64 = 100;

/// A tracer, and its file. A tracer's own directory goes away with it, so they write beside that.
type Recorder = (Tracer, &'static str);

const OURS: Recorder = (Tracer::Peeka("sched record -o ../ring.peeka"), "ring.peeka");
const PERFS: Recorder = (Tracer::Perf("sched record -o ../ring.perf"), "ring.perf");

/// Has all the recorders watch the same switches.
fn record<const N: usize>(recorders: [Recorder; N], mut switches: f64) -> [Recorded; N] {
    let mut ring = Ring::start(THREADS);
    let tracings = recorders.map(|(tracer, _)| tracer.start(ring.pid()));
    for step in 1.. {
        switches -= ring.pass(5_000).switches;
        if switches <= 0.0 {
            break;
        } else if step % 200 == 0 {
            // A ring ends itself after two minutes.
            drop(ring);
            ring = Ring::start(THREADS);
        }
    }
    drop((tracings, ring));
    recorders.map(Recorded::of)
}

/// A file of the ring's switches, until dropped.
struct Recorded(PathBuf);

impl Recorded {
    fn of((tracer, name): Recorder) -> Self {
        let file = Self(Path::new(env!("CARGO_TARGET_TMPDIR")).join(name));
        let report = peeka("sched lat -i").arg(&file.0).json();
        let found: f64 = tasks(&report).iter().filter_map(|row| row["switches"].as_f64()).sum();
        let bytes = file.0.metadata().unwrap().len() as f64 / found;
        let (name, lost) = (tracer.name(), &report["capture"]["lost_events"]);
        println!("    {name:22}{found} switches, {bytes:.1} bytes each, {lost} events lost");
        file
    }

    /// Milliseconds and peak MiB.
    fn read(&self, program: &Path, report: &str) -> (f64, f64) {
        let mut command = Command::new("sh");
        command.args(["-c", r#"exec "$@" >/dev/null"#, "sh"]).arg(program);
        command.args(["sched", report, "-i"]).arg(&self.0);
        usage::forget_own_peak();
        let start = Instant::now();
        let process = Process::spawn(&mut command);
        let peak = usage::peak_resident_mib(&process);
        let millis = start.elapsed().as_secs_f64() * 1e3;
        process.wait().success();
        (millis, peak)
    }
}

impl Drop for Recorded {
    fn drop(&mut self) {
        fs::remove_file(&self.0).unwrap();
    }
}

fn can_record(options: &Options) -> bool {
    OURS.0.is_usable(options) && PERFS.0.is_usable(options)
}

pub fn run(options: &Options) {
    println!("\nA million switches: milliseconds to read them, the ratio to perf, and peak MiB");
    if !can_record(options) {
        return;
    }
    // Apart, as perf slows the ring down and so would make peeka's task easier.
    let [[ours], [perfs]] = [OURS, PERFS].map(|recorder| record([recorder], 1e6));
    let peeka = peeka_path();
    let rows = [
        ("perf", Path::new("perf"), &perfs),
        ("peeka on perf.data", &peeka, &perfs),
        ("peeka on a recording", &peeka, &ours),
    ];
    for report in ["latency", "timehist"] {
        println!("  sched {report}");
        let round = |_| rows.map(|(_, program, file)| file.read(program, report));
        let rounds: Vec<_> = (0..options.rounds).map(round).collect();
        let time_of = |row: usize| rounds.iter().map(|round| round[row].0).collect::<Spread>();
        for (row, (name, ..)) in rows.iter().enumerate() {
            let (time, peak) = (time_of(row), rounds[0][row].1);
            println!("    {name:22}{time:24}{:8.3}{peak:8.1}", time.median / time_of(0).median);
        }
    }
}

pub fn long(options: &Options) {
    println!("\nTen million switches: peeka's peak MiB in `sched latency` and `sched timehist`");
    if !can_record(options) {
        return;
    }
    let files = record([OURS, PERFS], 1e7);
    for (name, file) in ["a recording", "perf.data"].iter().zip(files) {
        let [latency, timehist] = ["latency", "timehist"].map(|r| file.read(&peeka_path(), r).1);
        println!("    {name:22}{latency:8.1}{timehist:8.1}");
    }
}

pub fn flight(options: &Options) {
    println!("\nResident MiB of `sched record --last 10s` on the ring, every 5 s");
    if !FLIGHT.is_usable(options) {
        return;
    }
    let mut ring = Ring::start(THREADS);
    let (tracing, start) = (FLIGHT.start(ring.pid()), Instant::now());
    let process = procfs::process::Process::new(tracing.process().pid().cast_signed()).unwrap();
    for step in 1..=5 {
        while start.elapsed() < step * Duration::from_secs(5) {
            ring.pass(20_000);
        }
        print!("{:10.1}", process.status().unwrap().vmrss.unwrap() as f64 / 1024.0);
    }
    println!();
}
