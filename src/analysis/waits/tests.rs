use super::scenes::{Scene, futex};
use super::*;
use crate::analysis::profile::fixtures::Script;
use crate::model::{Activity, Call, Futex, Layout, Pid, Stack, State, WakeStage};
use crate::render::waits::verdicts;

fn mutex(owner: impl Into<Option<i32>>) -> Futex {
    futex(0x1000, Layout::Mutex, owner.into())
}

fn millis(parties: &[Party]) -> Vec<(i32, u64)> {
    parties.iter().map(|party| (party.thread.tid.0, party.time.0 / 1_000_000)).collect()
}

fn kinds(report: &Report) -> Vec<&str> {
    report.findings.iter().map(Finding::kind).collect()
}

fn says(report: &Report, words: &str) -> bool {
    verdicts::evidence(&report.findings[0]).iter().any(|line| line.text.contains(words))
}

#[test]
fn a_waiter_that_passes_the_wakeup_on_is_not_the_holder() {
    let mut scene = Scene::new(3);
    scene.sleep(1).wait(2, mutex(None)).wait(3, mutex(None));
    scene.pass(40).wake(1, 0).wake(2, 1).pass(1).wake(3, 2);
    let report = scene.report();
    assert_eq!(millis(&report.locks[0].holders), [(1, 80), (2, 1)]);
    assert_eq!(millis(&report.findings[0].culprits), [(1, 80)]);
    assert_eq!(report.findings[0].culprits[0].conduct.activity, Activity::Sleep);
}

#[test]
fn a_long_wait_is_shared_among_those_who_barged_past_it() {
    let mut scene = Scene::new(4);
    scene.wait(3, mutex(1)).wait(4, mutex(1));
    scene.pass(30).wake(3, 1).wait(3, mutex(2)).pass(10).wake(4, 2).wake(3, 4);
    assert_eq!(millis(&scene.report().locks[0].holders), [(1, 60), (2, 20)]);
}

/// Thread 1 holds a lock 20,000 times for 40 µs, and is sampled in a few of those.
fn short_holds(stack: &Arc<Stack>, samples: usize) -> Scene {
    let mut scene = Scene::new(2);
    for round in (0..20_000).rev() {
        scene.wait(2, mutex(1)).pass_micros(20);
        if round % 1000 == 0 && round / 1000 < samples {
            scene.sample(1, stack);
        }
        scene.pass_micros(20).wake(2, 1).pass_micros(60);
    }
    scene
}

fn culprits_stack(scene: &Scene) -> Option<Arc<Stack>> {
    scene.report().findings[0].culprits[0].conduct.stack.clone()
}

#[test]
fn three_samples_tell_where_short_holds_are_spent_and_two_do_not() {
    let stack = Script::default().stack("crunch < main");
    assert_eq!(culprits_stack(&short_holds(&stack, 2)), None);
    assert_eq!(culprits_stack(&short_holds(&stack, 3)), Some(stack));
}

#[test]
fn a_sample_that_many_threads_waited_through_is_still_one() {
    let (mut scene, stack) = (Scene::new(6), Script::default().stack("crunch < main"));
    for round in 0..40 {
        (2..=6).for_each(|tid| _ = scene.wait(tid, mutex(1)));
        if round == 20 {
            scene.pass(1).sample(1, &stack);
        }
        scene.pass(1);
        (2..=6).for_each(|tid| _ = scene.wake(tid, 1));
    }
    assert_eq!(culprits_stack(&scene), None);
}

#[test]
fn one_sample_tells_of_its_own_long_hold_but_outweighs_no_other_sample() {
    let mut script = Script::default();
    let [usual, rare] = ["crunch < main", "rotate < main"].map(|text| script.stack(text));
    let long_hold = |mut scene: Scene| {
        scene.wait(2, mutex(1)).pass(15).sample(1, &rare).pass(15).wake(2, 1);
        culprits_stack(&scene)
    };
    assert_eq!(long_hold(Scene::new(2)), Some(Arc::clone(&rare)));
    assert_eq!(long_hold(short_holds(&usual, 10)), Some(usual));
}

#[test]
fn a_hog_that_drops_the_gil_between_its_waiters_timeouts_has_still_held_it() {
    let gil = |holder| Futex { timed: true, ..futex(0x1000, Layout::Gil, holder) };
    let mut scene = Scene::new(3);
    scene.wait(2, gil(Some(1))).wait(3, gil(Some(1)));
    scene.pass(40).wake(2, 0).wake(3, 0).wait(3, gil(None));
    scene.pass(1).wake(3, 2);
    assert_eq!(millis(&scene.report().locks[0].holders), [(1, 80), (2, 1)]);
}

#[test]
fn a_handover_of_the_gil_is_no_wait_even_if_its_waking_overtakes_the_switch() {
    let handover = futex(0x1000, Layout::Gil, None);
    let turn = Futex { timed: true, ..futex(0x1000, Layout::Gil, Some(1)) };
    let mut scene = Scene::new(2);
    scene.wake_stage(WakeStage::Waking, 2, 1).wait(2, handover).pass_micros(10);
    scene.wake_stage(WakeStage::Wakeup, 2, 1).switch(0, State::Runnable, 2);
    scene.wait(2, turn).pass(5).wake(2, 1);
    assert_eq!(scene.report().locks[0].waits.count, 1);
}

#[test]
fn equals_on_one_lock_have_no_culprit() {
    let mut scene = Scene::new(2);
    for (holder, waiter) in [(1, 2), (2, 1)].repeat(5) {
        scene.wait(waiter, mutex(holder)).pass(10).wake(waiter, holder);
    }
    let report = scene.report();
    assert_eq!((kinds(&report), report.findings[0].culprits.len()), (vec!["lock"], 0));
    assert!(says(&report, "no single holder"));
}

/// Thread 1 waits 40 µs for each of the holders, on a lock that only its stack shows. Each of these
/// waits stands for 64 ms.
fn sampled_waits(holders: &[i32], hold: fn(&mut Scene, i32)) -> Report {
    let (mut scene, stack) = (Scene::new(6), Script::default().stack("LockAcquire < main"));
    for &holder in holders {
        hold(scene.block(1, Call::Poll, None), holder);
        scene.wake(1, holder).sample_wait(1, &stack, Nanos::millis(64)).pass(100);
    }
    scene.report()
}

fn running(scene: &mut Scene, _holder: i32) {
    scene.pass_micros(40);
}

/// Thread 6 takes the holder's CPU.
fn starve(scene: &mut Scene, holder: i32, micros: u64) {
    scene.sleep(6).migrate(6, holder as u16).queue(6, 0).switch(holder, State::Preempted, 6);
    scene.pass_micros(micros).switch(6, State::Preempted, holder);
    scene.migrate(6, 6).switch(0, State::Runnable, 6);
}

#[test]
fn every_sampled_wait_for_a_custom_lock_counts_toward_its_holder() {
    let report = sampled_waits(&[2, 3, 4, 5].repeat(5), running);
    let mut holders = millis(&report.locks[0].holders);
    holders.sort_unstable();
    assert_eq!(holders, [(2, 320), (3, 320), (4, 320), (5, 320)]);
}

#[test]
fn a_verdict_from_sampled_waits_marks_its_time_and_its_count_as_estimates() {
    let summary = verdicts::summary(&sampled_waits(&[2; 7], running).findings[0]);
    assert!(summary.contains("blocked about 448 ms") && summary.contains("; about 11200 waits"));

    let mut scene = Scene::new(2);
    scene.wait(2, mutex(1)).pass(40).wake(2, 1);
    let summary = verdicts::summary(&scene.report().findings[0]);
    assert!(summary.contains("blocked 40.0 ms") && summary.contains("; 1 wait,"), "{summary}");
}

#[test]
fn a_culprit_takes_more_than_a_few_sampled_waits() {
    let culprits = |holders: &[i32]| millis(&sampled_waits(holders, running).findings[0].culprits);
    assert_eq!(culprits(&[2; 5]), []);
    assert!(says(&sampled_waits(&[2; 5], running), "too few samples to name one"));
    assert_eq!(culprits(&[2; 7]), [(2, 448)]);
    let mostly_one = [2, 2, 2, 2, 2, 2, 2, 3, 4, 5];
    assert_eq!(culprits(&mostly_one), []);
    assert_eq!(culprits(&mostly_one.repeat(12)), [(2, 5376)]);
}

#[test]
fn holders_that_are_ahead_by_chance_do_not_add_up_to_a_verdict() {
    let report = sampled_waits(&[2, 3, 4].repeat(2), running);
    assert_eq!(millis(&report.findings[0].culprits), []);
    let report = sampled_waits(&[2, 3, 4].repeat(15), running);
    assert_eq!(report.findings[0].culprits.len(), 3);
}

#[test]
fn one_examined_wait_does_not_stand_for_those_passed_over() {
    let (mut scene, stack) = (Scene::new(5), Script::default().stack("work < main"));
    // A hotter lock uses up the thread's pace.
    for _ in 0..2000 {
        scene.wait(1, futex(0x2000, Layout::Mutex, None)).pass_micros(40).wake(1, 2);
    }
    for holder in [2, 3, 4, 5].repeat(5) {
        scene.wait(1, mutex(None)).pass_micros(10).wake(1, holder);
    }
    scene.wait(1, mutex(None)).pass_micros(5).sample(3, &stack).pass_micros(5).wake(1, 3);
    let lock = &scene.report().locks[1];
    assert_eq!((lock.waits.count, lock.holders.len()), (21, 1));
    assert_eq!((millis(&lock.culprits), lock.is_undecided), (vec![], true));
}

#[test]
fn an_inversion_takes_more_than_a_few_sampled_waits() {
    let starved = |scene: &mut Scene, holder| starve(scene, holder, 40);
    assert_eq!(kinds(&sampled_waits(&[2; 3], starved)), ["lock"]);
    assert_eq!(kinds(&sampled_waits(&[2; 7], starved)), ["inversion"]);
}

#[test]
fn a_holder_that_may_have_been_starved_is_not_blamed() {
    let mostly_starved = |scene: &mut Scene, holder| {
        scene.pass_micros(12);
        starve(scene, holder, 28);
    };
    let report = sampled_waits(&[2; 20], mostly_starved);
    assert_eq!((kinds(&report), millis(&report.findings[0].culprits)), (vec!["lock"], vec![]));
    assert!(says(&report, "starved the holder"));
    let report = sampled_waits(&[2; 30], mostly_starved);
    assert_eq!(kinds(&report), ["inversion"]);
    assert_eq!(millis(&report.findings[0].culprits), [(6, 1344)]);
}

#[test]
fn an_owner_that_is_no_thread_is_not_named() {
    let report = Scene::new(1).wait(1, mutex(77)).pass(100).report();
    assert_eq!((kinds(&report), report.locks[0].holders.len()), (vec!["lock"], 0));
}

#[test]
fn a_semaphore_is_a_lock_only_if_its_waiters_post_it() {
    let semaphore = futex(0x2000, Layout::Semaphore, None);
    for (rounds, is_lock) in [([(1, 2), (2, 1)], true), ([(3, 1), (3, 2)], false)] {
        let mut scene = Scene::new(3);
        for (poster, waiter) in rounds.repeat(4) {
            scene.wait(waiter, semaphore).pass(10).wake(waiter, poster);
        }
        let report = scene.report();
        assert_eq!((report.locks[0].is_lock, report.findings.len()), (is_lock, is_lock.into()));
    }
}

#[test]
fn a_circle_is_a_deadlock_only_if_it_lasts_and_has_no_timeout() {
    for (millis, timed, deadlocks) in [(60, false, 1), (40, false, 0), (60, true, 0)] {
        let other = Futex { timed, ..futex(0x3000, Layout::Mutex, Some(1)) };
        let report = Scene::new(2).wait(1, mutex(2)).wait(2, other).pass(millis).report();
        assert_eq!(report.deadlocks.len(), deadlocks, "{millis} ms, timed {timed}");
    }
}

#[test]
fn a_thread_can_deadlock_with_itself() {
    assert_eq!(kinds(&Scene::new(1).wait(1, mutex(1)).pass(60).report()), ["deadlock"]);
}

#[test]
fn a_delay_is_laid_to_each_cpu_on_which_it_was_spent() {
    let mut scene = Scene::new(3);
    scene.sleep(1).migrate(1, 2).pass(1).queue(1, 0).pass(30);
    scene.migrate(1, 3).pass(10).switch(3, State::Sleeping, 1);
    let report = scene.report();
    assert_eq!(kinds(&report), ["cpu"]);
    assert_eq!(millis(&report.findings[0].culprits), [(2, 30), (3, 10)]);
}

#[test]
fn nobody_is_blamed_for_a_delay_on_an_idle_cpu() {
    let report =
        Scene::new(2).sleep(1).pass(1).queue(1, 0).pass(30).switch(0, State::Runnable, 1).report();
    let Cause::Cpu { rivals, .. } = &report.findings[0].cause else { panic!("{report:?}") };
    assert_eq!((millis(rivals), report.findings[0].culprits.len()), (vec![(0, 30)], 0));
}

#[test]
fn a_consumer_of_a_slow_producer_is_only_idle() {
    let mut scene = Scene::new(2);
    for _ in 0..5 {
        scene.block(1, Call::Read, None).sleep(2).pass(20).wake(2, 0).wake(1, 2);
    }
    assert_eq!(kinds(&scene.report()), [""; 0]);
}

#[test]
fn a_pool_that_waits_for_work_is_not_in_a_chain() {
    let (mut scene, jobs) = (Scene::new(4), futex(0x2000, Layout::Semaphore, None));
    scene.wait(3, jobs).wait(4, jobs).wait(2, mutex(1)).pass(50).wake(2, 1).wake(3, 2).wake(4, 2);
    assert_eq!(kinds(&scene.report()), ["lock"]);
}

#[test]
fn time_across_a_loss_is_unknown_and_nobodys_fault() {
    let report =
        Scene::new(2).wait(1, mutex(2)).pass(50).lose_events().pass(50).wake(1, 2).report();
    let (_, time) = report.threads.iter().find(|(thread, _)| thread.tid == Tid(1)).unwrap();
    assert_eq!((time[Activity::Unknown], report.findings.len()), (Nanos::millis(100), 0));
}

#[test]
fn a_thread_that_the_last_listing_finds_on_a_cpu_has_not_starved() {
    let mut scene = Scene::new(1);
    scene.sleep(1).pass(20).queue(1, 0).pass(800);
    assert_eq!(kinds(&scene.report()), ["cpu"]);
    let report = scene.list_on_cpu(1).report();
    let times = [Activity::Sleep, Activity::Runnable, Activity::Unknown];
    assert_eq!(times.map(|it| report.threads[0].1[it]), [20, 0, 800].map(Nanos::millis));
    assert_eq!(kinds(&report), [""; 0]);
}

#[test]
fn a_preemption_explains_the_delay_that_it_begins_if_that_is_worse() {
    let mut scene = Scene::new(1);
    let preempted = scene.sleep(1).pass(5).wake(1, 0).pass(1).now();
    scene.switch(1, State::Preempted, 0).pass(9).switch(0, State::Runnable, 1);
    let length = |time| scene.picking(Pick::At(time)).explanations[0].window.length();
    assert_eq!(
        [length(preempted - Nanos::micros(1)), length(preempted)],
        [5, 9].map(Nanos::millis)
    );
}

#[test]
fn past_the_limit_the_lightest_locks_are_dropped_with_a_notice() {
    let mut scene = Scene::new(2);
    scene.wait(1, mutex(2)).pass(500).wake(1, 2);
    for index in 0..2 * LOCKS as u64 {
        scene.wait(1, futex(0x2000 + 8 * index, Layout::Mutex, None)).pass(1).wake(1, 2);
    }
    let report = scene.report();
    assert!(report.locks.len() <= LOCKS + 1 && report.locks[0].name == "0x1000");
    assert!(report.notices[0].contains("were dropped"));
}

#[test]
fn barriers_and_musls_condvars_are_not_locks() {
    let bare =
        |address, value| Futex { layout: None, value, ..futex(address, Layout::Mutex, None) };
    let mut scene = Scene::new(4);
    for round in 0..8 {
        let last = round % 4 + 1;
        let others = || (1..=4).filter(move |&tid| tid != last);
        others().for_each(|tid| _ = scene.wait(tid, bare(0x2000, round as u32)));
        scene.pass(10);
        others().for_each(|tid| _ = scene.wake(tid, last));
        scene.wait(1, bare(0x3000, 2)).pass(10).wake(1, 2);
    }
    assert_eq!(
        scene.report().locks.iter().map(|lock| lock.is_lock).collect::<Vec<_>>(),
        [false; 2]
    );
}

#[test]
fn a_lock_around_accept_is_idle() {
    let report = Scene::new(2).block(1, Call::Accept, None).wait(2, mutex(1)).pass(100).report();
    assert_eq!((report.locks[0].is_lock, report.findings.len()), (false, 0));
}

/// A process runs for 1 ms on thread 1's CPU, after it has waited there.
fn short_life(scene: &mut Scene, comm: &str, delay_micros: u64) {
    scene.fork(2, comm).pass_micros(delay_micros).switch(1, State::Preempted, 2);
    scene.pass(1).switch(2, State::Dead, 1);
}

fn script(delay_micros: u64) -> Report {
    let mut scene = Scene::new(2);
    let hog = Thread { tid: Tid(1), role: crate::model::Role::Context, ..Thread::default() };
    scene.describe(hog).exit(2).migrate(2, 1);
    for _ in 0..300 {
        short_life(&mut scene, "awk", delay_micros);
    }
    scene.report()
}

#[test]
fn short_processes_that_each_lose_little_are_starved_together() {
    let report = script(3_000);
    assert_eq!(
        (kinds(&report), millis(&report.findings[0].culprits)),
        (vec!["cpu"], vec![(1, 900)])
    );
    assert_eq!(kinds(&script(200)), [""; 0]);
}

#[test]
fn programs_that_have_one_pid_in_turn_keep_their_own_delays() {
    let mut scene = Scene::new(2);
    scene.exit(2).migrate(2, 1);
    short_life(&mut scene, "first", 500_000);
    short_life(&mut scene, "second", 10);
    let report = scene.report();
    let [victim] = &report.findings[0].victims[..] else { panic!("{report:?}") };
    assert_eq!((&*victim.thread.comm, victim.time), ("first", Nanos::millis(500)));
}

#[test]
fn programs_that_have_one_pid_in_turn_keep_their_own_locks() {
    let mut scene = Scene::new(2);
    for comm in ["first", "second"] {
        scene.exit(2).fork(2, comm).switch(0, State::Runnable, 2);
        scene.wait(2, Futex { pid: Pid(2), ..mutex(None) }).pass(30).wake(2, 0);
    }
    assert_eq!(scene.report().locks.len(), 2);
}

#[test]
fn a_layout_is_trusted_only_if_its_library_made_the_call() {
    let holders = |stack| {
        let mut scene = Scene::new(2);
        scene.wait(1, mutex(2)).pass(100).sample_wait(
            1,
            &Script::default().stack(stack),
            Nanos::ZERO,
        );
        millis(&scene.report().locks[0].holders)
    };
    assert_eq!(holders("c:pthread_mutex_lock < main"), [(2, 100)]);
    assert_eq!(holders("c:syscall < Mutex::lock_contended < main"), []);
    assert_eq!(holders("wait_for_job < main < c:__libc_start_main"), []);
}

#[test]
fn the_owner_of_a_private_lock_is_in_its_process() {
    let mut scene = Scene::new(2);
    scene.describe(Thread { tid: Tid(2), pid: Some(Pid(2)), ..Thread::default() });
    let report = scene.wait(1, mutex(2)).pass(100).report();
    assert!(report.locks[0].holders.is_empty() && report.locks[0].inherited_from.is_none());
}

#[test]
fn a_runtimes_thread_without_work_is_in_no_chain() {
    let findings = |stack| {
        let (mut scene, stack) = (Scene::new(3), Script::default().stack(stack));
        scene.block(3, Call::Futex, None).wait(2, mutex(1)).pass(50).wake(2, 1);
        scene.wake(3, 2).sample_wait(3, &stack, Nanos::millis(50));
        kinds(&scene.report()).join(" ")
    };
    assert_eq!(findings("await_reply < main"), "chain lock");
    assert_eq!(findings("runtime.futex < runtime.notesleep < runtime.stopm"), "lock");
    assert_eq!(findings("c:pthread_cond_wait < Monitor::wait < VMThread::run"), "lock");
}
