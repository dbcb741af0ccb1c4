//! How much sampling slows a JVM, beside the JVM's own Flight Recorder.

use crate::Options;
use crate::spread::Spread;
use crate::support::{self, Jdk, Process, scratch, start_workload};
use crate::tracer::TOP;

/// The first requests of each kind make the JVM compile more.
const WARM_UP_ROUNDS: usize = 2;

/// All are measured on one warm JVM, in turns. Each is compared with the untraced runs beside it.
pub fn run(options: &Options) {
    println!("\nPercent of a JVM's rate that is lost to sampling: median (quartiles)");
    let jdk = Jdk::system();
    let mut jvm = start_workload(&mut jdk.running("Frames", &[], &["timed"]));
    let pid = jvm.pid();
    let directory = scratch();
    let ask = |words: &str| {
        let mut jcmd = jdk.tool("jcmd");
        support::run(jcmd.arg(pid.to_string()).args(words.split(' ')).current_dir(&directory))
            .success();
    };

    let (mut by_peeka, mut by_recorder) = (Vec::new(), Vec::new());
    let mut before = rate(&mut jvm);
    let mut loss = |traced: f64, jvm: &mut Process| {
        let after = rate(jvm);
        100.0 * (1.0 - traced / std::mem::replace(&mut before, after).midpoint(after))
    };
    for _ in 0..WARM_UP_ROUNDS + usize::from(options.rounds) {
        let tracing = TOP.start(pid);
        let traced = rate(&mut jvm);
        drop(tracing);
        by_peeka.push(loss(traced, &mut jvm));

        ask("JFR.start name=bench settings=profile");
        let traced = rate(&mut jvm);
        ask("JFR.stop name=bench");
        by_recorder.push(loss(traced, &mut jvm));
    }
    for (name, losses) in [("peeka top", by_peeka), ("JFR, settings=profile", by_recorder)] {
        let lost: Spread = losses.into_iter().skip(WARM_UP_ROUNDS).collect();
        println!("    {name:36}{lost:24.2}");
    }
}

fn rate(jvm: &mut Process) -> f64 {
    let answers = jvm.stdout().lines().count();
    jvm.send("\n");
    jvm.wait_until("its rate", |jvm| jvm.stdout().matches('\n').count() > answers);
    jvm.stdout().lines().last().unwrap().parse().unwrap()
}
