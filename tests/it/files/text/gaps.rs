//! Traces that lack events, or have false ones: what they cannot tell must be unknown.

use super::machine::{CPUS, Dice, Line, Machine, Span, THREADS};
use super::*;

const MILLI: u64 = 1_000_000;

fn line(millis: u64, cpu: usize, current: u32, event: &str) -> String {
    let time = format!("{}.{:03}000", 1 + millis / 1_000, millis % 1_000);
    format!("t{current}-{current} [{cpu:03}] d..2. {time}: {event}\n")
}

fn switch(millis: u64, cpu: usize, prev: u32, state: &str, next: u32) -> String {
    let event = format!(
        "sched_switch: prev_comm=t{prev} prev_pid={prev} prev_prio=120 prev_state={state} ==> \
         next_comm=t{next} next_pid={next} next_prio=120"
    );
    line(millis, cpu, prev, &event)
}

fn waking(millis: u64, cpu: usize, current: u32, tid: u32, target: usize) -> String {
    let event = format!("sched_waking: comm=t{tid} pid={tid} prio=120 target_cpu={target:03}");
    line(millis, cpu, current, &event)
}

fn finding_kinds(file: &Sample) -> Vec<Value> {
    let report = file.read_by("why").json();
    report["findings"].as_array().unwrap().iter().map(|it| it["kind"].clone()).collect()
}

#[test]
fn a_thread_is_unknown_once_another_is_seen_on_its_cpu() {
    for sighting in [switch(2, 0, 11, "S", 12), waking(2, 0, 11, 12, 0)] {
        let lines = [switch(0, 0, 0, "R", 10), sighting, waking(1_000, 1, 0, 13, 1)];
        let text = Sample::of(lines.concat());
        for report in [text.lat(), text.converted().lat()] {
            let lost = task(&report, 10);
            assert_eq!([&lost["run_ns"], &lost["unknown_ns"]], [0, 1_000 * MILLI]);
        }
    }
}

#[test]
fn a_cpu_is_unknown_before_its_first_event() {
    // On CPU 1, thread 20 has run and slept many times before the file has anything from there.
    let lines = [
        switch(0, 0, 0, "R", 10),
        waking(1, 0, 10, 20, 1),
        waking(900, 1, 21, 22, 1),
        switch(950, 1, 21, "S", 20),
        switch(951, 1, 20, "S", 22),
    ];
    let text = Sample::of(lines.concat());
    let report = text.lat();
    assert_eq!(task(&report, 21)["run_ns"], 50 * MILLI);
    assert_eq!(task(&report, 20)["delay"]["count"], 0);
    assert_eq!(task(&report, 22)["delay"]["max_ns"], 51 * MILLI);
    assert!(notices(&report).contains("begin later"), "{report}");
}

#[test]
fn a_cpu_whose_events_stop_is_unknown_after_its_last() {
    let lines = [
        switch(0, 1, 0, "R", 21),
        switch(0, 0, 0, "R", 10),
        waking(100, 0, 10, 20, 1),
        waking(900, 0, 10, 20, 1),
        switch(1_000, 0, 10, "S", 0),
    ];
    let report = Sample::of(lines.concat()).lat();
    assert_eq!(task(&report, 21)["run_ns"], 0);
    assert_eq!(task(&report, 20)["open_delay_ns"], Value::Null);
    assert_eq!(task(&report, 10)["run_ns"], 1_000 * MILLI);
}

#[test]
fn threads_that_go_to_a_missing_cpu_are_unknown_and_those_that_stay_are_not() {
    let lines = [
        switch(0, 1, 0, "R", 10),
        waking(1, 1, 10, 20, 0),
        // CPU 0 takes thread 10, unseen.
        switch(2, 1, 10, "R", 11),
        waking(3, 1, 11, 12, 1),
        switch(8, 1, 11, "S", 12),
        switch(1_000, 1, 12, "S", 0),
    ];
    let text = Sample::of(lines.concat());
    let early = text.read_by("sched lat --per-thread --time ,1.5").json();
    for report in [text.lat(), text.converted().lat(), early] {
        assert!(notices(&report).contains("no event of CPU 0"), "{report}");
        assert!(tasks(&report).iter().all(|task| task["open_delay_ns"].is_null()), "{report}");
        assert_eq!(task(&report, 12)["delay"]["max_ns"], 5 * MILLI);
    }
    assert_eq!(finding_kinds(&text), [] as [Value; 0]);
}

#[test]
fn an_idle_task_that_blocks_discredits_every_state() {
    let lines = [
        switch(0, 0, 0, "S", 50),
        switch(1, 0, 50, "R", 0),
        switch(30_000, 0, 0, "S", 50),
        switch(30_001, 0, 50, "R", 0),
        waking(30_010, 0, 0, 50, 0),
        switch(30_012, 0, 0, "S", 50),
    ];
    let text = Sample::of(lines.concat());
    let report = text.lat();
    assert!(notices(&report).contains("states are wrong"), "{report}");
    assert_eq!(task(&report, 50)["delay"]["total_ns"], 2 * MILLI);
    assert_eq!(task(&report, 50)["unknown_ns"], 29_999 * MILLI);
    assert_eq!(finding_kinds(&text), [] as [Value; 0]);
}

#[test]
fn a_waking_on_the_threads_own_cpu_does_not_overtake_its_sleep() {
    let delay_after_waking_on = |cpu, current| {
        let lines = [
            switch(0, 0, 0, "R", 10),
            waking(1, cpu, current, 10, 0),
            switch(1, 0, 10, "S", 0),
            switch(9, 0, 0, "R", 10),
        ];
        task(&Sample::of(lines.concat()).lat(), 10)["delay"]["total_ns"].clone()
    };
    assert_eq!([delay_after_waking_on(1, 0), delay_after_waking_on(0, 10)], [8 * MILLI, 0]);
}

#[test]
fn a_recording_remembers_its_target() {
    // A client that spends its time waiting for a server is a finding only if it is the target.
    let request = |start: u64| {
        [
            waking(start + 1, 0, 10, 20, 0),
            switch(start + 1, 0, 10, "S", 20),
            waking(start + 40, 0, 20, 10, 0),
            switch(start + 40, 0, 20, "S", 10),
        ]
    };
    let text = Sample::of((0..800).step_by(40).flat_map(request).collect::<String>());
    let recording = Sample::unwritten();
    text.read_by("sched record --comm t10 -o").arg(&recording.path).run().success();
    assert_eq!(finding_kinds(&text), [] as [Value; 0]);
    assert_eq!(finding_kinds(&recording), ["chain"]);
    assert_eq!(finding_kinds(&recording.converted()), ["chain"]);

    assert_eq!(tids(&recording.lat()), [10].into());
    assert_eq!(tids(&recording.read_by("sched lat --per-thread --tid 20").json()), [20].into());
    assert_eq!(tids(&recording.read_by("sched lat --per-thread --all").json()), [10, 20].into());
    assert_eq!(recording.read_by("why --tid 20").json()["threads"][0]["tid"], 20);
}

#[test]
fn why_gives_no_verdict_on_a_process_whose_threads_it_cannot_tell() {
    let text = Sample::of([switch(0, 0, 0, "R", 10), switch(900, 0, 10, "S", 0)].concat());
    assert!(text.read_by("why --tid 10").text().starts_with("No finding"));
    let report = text.read_by("why --pid 10").text();
    assert!(report.lines().next().unwrap().contains("no process ids"), "{report}");
}

#[test]
fn every_command_counts_the_same_unknown_slices() {
    let mut events = story(60);
    events.retain(|event| event.what == What::Waking || event.micros % 7 != 0);
    let text = Sample::of(perf_script(&events));
    let unknown = text.lat()["capture"]["unknown_slices"].as_u64().unwrap();
    assert!(unknown > 1);
    for command in ["export -o /dev/null", "sched script", "sched map", "sched record -o /dev/null"]
    {
        let stderr = text.read_by(command).run().success().stderr;
        let statement = format!("{unknown} slices unknown");
        assert!(stderr.contains(&statement), "{command}: {stderr}");
    }
}

#[derive(Clone, Copy, Debug)]
enum Harm {
    /// Only a stretch of time is kept.
    Cut,
    /// Single events are missing. A switch that is missing along with the next on its CPU, or that
    /// is the CPU's last, may leave no sign in any file, and so is kept.
    Thin,
    /// The CPUs begin at different times.
    Wrap,
    DropCpu,
    /// Only the lines that name one thread are kept.
    Grep,
}

impl Harm {
    fn inflict(self, lines: &[Line], dice: &mut Dice) -> Vec<Line> {
        let count = lines.len();
        let mut kept = lines.to_vec();
        match self {
            Self::Cut => {
                kept.truncate(count - dice.below(count / 3));
                kept.drain(..dice.below(count / 3));
            }
            Self::Thin => {
                let mut may_drop_switch = [false; CPUS];
                kept.reverse();
                kept.retain(|line| {
                    let is_dropped =
                        dice.below(8) == 0 && (!line.is_switch || may_drop_switch[line.cpu]);
                    if line.is_switch {
                        may_drop_switch[line.cpu] = !is_dropped;
                    }
                    !is_dropped
                });
                kept.reverse();
            }
            Self::Wrap => {
                let starts = [(); CPUS].map(|()| dice.below(count / 2));
                let numbered = kept.into_iter().enumerate();
                let late = numbered.filter(|(number, line)| *number >= starts[line.cpu]);
                kept = late.map(|(_, line)| line).collect();
                let text = format!("# entries-in-buffer/entries-written: {}/{count}\n", kept.len());
                kept.insert(0, Line { cpu: 0, is_switch: false, text });
            }
            Self::DropCpu => {
                let dropped = dice.below(CPUS);
                kept.retain(|line| line.cpu != dropped);
            }
            Self::Grep => {
                let name = format!("t{}", 1 + dice.below(THREADS));
                kept.retain(|line| line.text.contains(&name));
            }
        }
        kept
    }
}

fn sample_of(lines: &[Line]) -> Sample {
    Sample::of(lines.iter().map(|line| line.text.as_str()).collect::<String>())
}

fn time_within(spans: &[Span], window: Span) -> u64 {
    spans.iter().map(|it| it.end.min(window.end).saturating_sub(it.start.max(window.start))).sum()
}

/// Holds `lat`, `timehist` and `why` to the machine's truth. Returns the run time that `lat` shows,
/// and the number of delays.
fn assert_nothing_invented(file: &Sample, machine: &Machine, case: &str) -> (u64, u64) {
    let number = |value: &Value| value.as_u64().unwrap();
    let truth_of = |row: &Value| &machine.threads[number(&row["tid"]) as usize];
    let lat = file.lat();
    let capture = &lat["capture"];
    let window = Span { start: number(&capture["start_ns"]), end: number(&capture["end_ns"]) };

    let (mut all_run, mut delays) = (0, 0);
    for row in tasks(&lat) {
        let truth = truth_of(row);
        all_run += number(&row["run_ns"]);
        delays += number(&row["delay"]["count"]);
        assert!(number(&row["run_ns"]) <= time_within(&truth.runs, window), "{case}: {row}");
        let true_delay = time_within(&truth.delays, window);
        assert!(number(&row["delay"]["total_ns"]) <= true_delay, "{case}: {row}");
        if let Some(open) = row["open_delay_ns"].as_u64() {
            let is_true = |it: &Span| it.start == window.end - open && it.end >= window.end;
            assert!(truth.delays.iter().any(is_true), "{case}: {row}");
        }
    }
    assert!(all_run <= CPUS as u64 * (window.end - window.start), "{case}");

    for row in file.slices() {
        let Some(run) = row["run_ns"].as_u64() else { continue };
        let (truth, end) = (truth_of(&row), number(&row["time_ns"]));
        assert!(truth.runs.contains(&Span { start: end - run, end }), "{case}: {row}");
        if let Some(delay) = row["delay_ns"].as_u64() {
            let delay = Span { start: end - run - delay, end: end - run };
            assert!(truth.delays.contains(&delay), "{case}: {row}");
        }
    }
    for row in file.read_by("why").json()["threads"].as_array().unwrap() {
        let truth = truth_of(row);
        assert!(number(&row["running_ns"]) <= time_within(&truth.runs, window), "{case}: {row}");
        assert!(number(&row["runnable_ns"]) <= time_within(&truth.delays, window), "{case}: {row}");
    }
    (all_run, delays)
}

#[test]
fn no_harm_to_a_trace_adds_run_time_or_a_delay() {
    // More seeds make a longer search.
    let seeds = std::env::var("PEEKA_SEEDS").map_or(80, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let mut dice = Dice::new(seed);
        let machine = Machine::run(&mut dice, 600);
        let (whole_run, whole_delays) =
            assert_nothing_invented(&sample_of(&machine.lines), &machine, "whole");
        let true_delays = machine.threads.iter().flat_map(|thread| &thread.delays);
        let ended = true_delays.filter(|delay| delay.end != u64::MAX);
        assert_eq!(whole_delays, ended.count() as u64, "seed {seed}");

        for harm in [Harm::Cut, Harm::Thin, Harm::Wrap, Harm::DropCpu, Harm::Grep] {
            let case = format!("seed {seed}, {harm:?}");
            let file = sample_of(&harm.inflict(&machine.lines, &mut dice));
            let (run, _) = assert_nothing_invented(&file, &machine, &case);
            // To call everything unknown would be no answer.
            let least = if matches!(harm, Harm::Grep) { 0 } else { whole_run / 5 };
            assert!(run > least, "{case}: {run} of {whole_run}");
        }
    }
}

#[test]
fn a_text_of_some_tasks_or_of_time_differences_is_refused() {
    let machine = Machine::run(&mut Dice::new(1), 600);
    let mut of_one_task = machine.lines.clone();
    of_one_task.retain(|line| line.text.starts_with("t3-"));
    assert!(sample_of(&of_one_task).read_by("why").run().error(1).contains("only some tasks"));

    let events = story(100);
    let differences =
        events.windows(2).map(|pair| Traced { micros: pair[1].micros - pair[0].micros, ..pair[1] });
    let text = Sample::of(perf_script(&differences.collect::<Vec<_>>()));
    assert!(text.read_by("sched lat").run().error(1).contains("--deltatime"));
}
