use std::io::Cursor;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::chunk::{Chunk, Compressor};
use super::fields::{Field, Output};
use super::records::put_event;
use super::{Flight, Writer};
use crate::model::*;
use crate::trace::replay;
use crate::trace::scene::Scene;

const EVERYTHING: Contents = Contents {
    switches: true,
    wakeups: true,
    wakings: true,
    migrations: true,
    calls: true,
    kernel_locks: true,
    exact_states: true,
    wait_samples: true,
    cpu_sample_interval: Some(Nanos::millis(10)),
    collections: true,
    files: true,
    polls: true,
    tasks: true,
};

fn header() -> Header {
    Header {
        source: "recording",
        host: Some("db-7".into()),
        kernel: Some("6.12.0".into()),
        cpus: Some(4),
        clock: Some("monotonic".into()),
        wall_clock_offset: Some(-5),
        start: Timestamp(1_000),
        contents: EVERYTHING,
        target: Target {
            pids: vec![Pid(7)],
            tids: vec![Tid(8), Tid(9)],
            children: true,
            command: false,
            comm: Some("db".into()),
            cgroup: Some("/a".into()),
            container: Some(ContainerFilter { pod: Some("api".into()), container: None }),
            cpus: vec![Cpu(3)],
            all: false,
        },
    }
}

fn at(time: u64, kind: EventKind) -> Event {
    Event { time: Timestamp(time), cpu: Cpu(3), kind }
}

fn thread(tid: i32) -> EventKind {
    let quota = Quota { cgroup: "/a".into(), runtime: Nanos(20), period: Nanos(100) };
    let pod = Pod { namespace: "shop".into(), name: "api".into(), uid: "12".into() };
    EventKind::Thread(Arc::new(Thread {
        task: None,
        comm: format!("é {tid}"),
        tid: Tid(tid),
        pid: Some(Pid(7)),
        parent: Some(Pid(1)),
        role: Role::Target,
        in_kernel: true,
        allowed_cpus: Some(2),
        cgroup: Some(Arc::new(Cgroup { path: "/a/b".into(), quota: Some(quota) })),
        container: Some(Arc::new(Container {
            id: "ab".into(),
            name: Some("app".into()),
            pod: Some(pod),
        })),
    }))
}

fn switch(prev: i32, state: State, next: i32) -> EventKind {
    let (prev_priority, next_priority) = (Priority(-1), Priority(120));
    let (prev, next) = (Tid(prev), Tid(next));
    EventKind::Switch(Switch { prev, prev_priority, state, next, next_priority })
}

fn stack() -> Arc<Stack> {
    let frame = Arc::new(Frame {
        name: "long ".repeat(60),
        named: true,
        layer: Layer::Managed,
        module: "/bin/app".into(),
        file: Some("app.py".into()),
        line: Some(12),
        definition_line: None,
        inlined: true,
        build_id: Some("93ac61ec".into()),
    });
    Arc::new(Stack { id: StackId(9), frames: vec![Arc::clone(&frame), frame], whole: true })
}

fn cpu_sample() -> EventKind {
    EventKind::CpuSample(CpuSample { tid: Tid(7), stack: Some(stack()) })
}

fn wait_sample(blocked: u64, queued: u64, weight: u64, open: bool) -> EventKind {
    EventKind::WaitSample(WaitSample {
        tid: Tid(7),
        stack: Some(stack()),
        blocked_as: Activity::Io,
        blocked: Nanos(blocked),
        queued_as: Activity::Throttled,
        queued: Nanos(queued),
        weight: Nanos(weight),
        open,
    })
}

fn events_about_files(tid: Tid) -> Vec<EventKind> {
    let (pid, inode, kind) = (Pid(7), Inode { device: 3, number: 1 << 40 }, FileKind::Connected);
    let turn = Some(Turn { awaits_answer: true, holds_data_back: true, ..Turn::default() });
    let file = Some(FileUse { inode, kind, turn, descriptor: Descriptor(5), ..FileUse::default() });
    let arrival = Some(Arrival { since_sent: Nanos(9), is_answer: true, ..Arrival::default() });
    let observations = [
        Observation::FileHolder(FileHolder { inode, pid }),
        Observation::AcceptQueue(AcceptQueue {
            pid,
            address: "@a".into(),
            length: 3,
            interval: Nanos(4),
        }),
        Observation::MemoryLimit(MemoryLimit {
            pid,
            cgroup: "/a".into(),
            setting: "memory.max".into(),
            limit: Bytes(4096),
            hits: 2,
            refaults: Some(1),
        }),
        Observation::Title(Title { pid, text: "db: idle".into() }),
        Observation::Tracer(Tracer { pid, tracer: Pid(8) }),
    ];
    let mut kinds = vec![
        EventKind::FileName(Arc::new(FileName { inode, name: "[::1]:80".into(), device: None })),
        EventKind::Blocking(Blocking { site: Site(77), file, ..Blocking::new(tid, Call::Read) }),
        EventKind::Readiness(Readiness { tid, inode, kind, arrival }),
        EventKind::Polls(Polls {
            tid,
            descriptor: Descriptor(4),
            previous: Some(Timestamp(5)),
            untold: 6,
        }),
        EventKind::Stolen(Stolen { tid, by_hypervisor: Nanos(2), by_interrupts: Nanos(1) }),
    ];
    kinds.extend(observations.map(Arc::new).map(EventKind::Observation));
    kinds
}

fn sweep_of_tasks() -> EventKind {
    let entry: Arc<str> = "main.work".into();
    let holder = TaskHolder {
        id: None,
        entry: Arc::clone(&entry),
        state: TaskState::Sleep,
        stack: Some(1),
        resource: None,
    };
    let name = Some("main.lock".into());
    EventKind::Tasks(Arc::new(TaskSweep {
        pid: Pid(7),
        kind: TaskKind::Goroutine,
        interval: Nanos::millis(20),
        stacks: vec![None, None],
        resources: vec![Resource { address: 64, name, capacity: Some(2), holders: vec![holder] }],
        samples: vec![TaskSample {
            id: Some(TaskId(18)),
            count: 3,
            entry,
            state: TaskState::Collector,
            stack: Some(0),
            resource: Some(0),
            since: Some(Timestamp(5)),
        }],
        pauses: vec![Nanos(300)],
    }))
}

fn one_of_each_kind() -> Vec<Event> {
    let (tid, priority, current) = (Tid(7), Priority(98), Tid::UNKNOWN);
    let wake = |stage, context| {
        let (target_cpu, throttled) = (Cpu(2), true);
        EventKind::Wake(Wake { stage, tid, priority, target_cpu, throttled, current, context })
    };
    let mut kinds = vec![
        thread(7),
        EventKind::Listed { tid, activity: Activity::Uninterruptible },
        wake(WakeStage::Waking, WakeContext::SoftIrq),
        wake(WakeStage::Wakeup, WakeContext::HardIrq),
        wake(WakeStage::New, WakeContext::Task),
        wake(WakeStage::Waking, WakeContext::Kill),
        EventKind::Migration(Migration { tid, priority, from: Cpu(1), to: Cpu(2), current }),
        EventKind::Loss { events: 5, until: Timestamp(9_000) },
        EventKind::Recovery(Recovery {
            tid,
            activity: Activity::Io,
            since: Timestamp(800),
            since_switch: true,
        }),
        wait_sample(30, 20, 900, true),
        cpu_sample(),
        EventKind::CpuSample(CpuSample { tid, stack: None }),
        EventKind::Collection(Collection { tid, starts: true, generation: Some(0) }),
        EventKind::Pause(Arc::new(Pause {
            pid: Pid(7),
            end: Timestamp(90),
            length: Nanos(50),
            time_to_stop: Nanos(3),
            cause: "young".into(),
            is_collection: true,
        })),
    ];
    kinds.extend(events_about_files(tid));
    kinds.push(sweep_of_tasks());
    kinds.extend(State::ALL.map(|state| switch(7, state, 0)));
    kinds.into_iter().zip(1..).map(|(kind, step)| at(1_000 * step, kind)).collect()
}

/// A chunk for each group of events.
fn record(groups: &[&[Event]]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file, &header()).unwrap();
    for group in groups {
        writer.write(group).unwrap();
        writer.flush().unwrap();
    }
    writer.finish(&Capture::default()).unwrap();
    file
}

/// A recording with one more chunk, of records 1 ns apart, under a good checksum.
fn with_chunk(notes: Vec<u8>, records: Vec<u8>) -> Vec<u8> {
    let chunk = Chunk { notes, times: vec![1; records.len()], records, ..Chunk::default() };
    [record(&[]), chunk.pack(&mut Compressor::new().unwrap()).unwrap()].concat()
}

fn play(file: Vec<u8>, time: Window) -> (Header, Vec<Event>, Capture) {
    let totals = Some(TotalsRequest::with(Some((Metric::Delay, Per::Thread))));
    let request = Request { events: EVERYTHING, totals, ..Request::default() };
    let mut feed = replay(Cursor::new(file), &request, time).unwrap();
    let mut batch = Batch::default();
    while feed.poll(&mut batch).unwrap() != Next::Never {}
    let capture = feed.finish(&mut batch).unwrap();
    (feed.header().clone(), batch.events, capture)
}

fn frames_of(event: &Event) -> Option<&[Arc<Frame>]> {
    let EventKind::CpuSample(sample) = &event.kind else { return None };
    Some(&sample.stack.as_ref()?.frames)
}

#[test]
fn every_kind_of_event_reads_back() {
    let written = one_of_each_kind();
    let (first, second) = written.split_at(8);
    let (read_header, events, capture) = play(record(&[first, second]), Window::ALWAYS);
    assert_eq!((read_header, &events), (header(), &written));
    assert_eq!(events.iter().find_map(frames_of).unwrap(), stack().frames);
    assert_eq!((capture.lost_events, capture.notices), (5, vec![]));
}

#[test]
fn unknown_kinds_and_fields_are_skipped_and_absent_fields_are_zero() {
    let mut output = Output::default();
    output.note(15, |output| u64::MAX.put(output));
    output.record(200, |output| u64::MAX.put(output));
    output.record(17, |output| output.bytes.extend([3, 0, 7, 0, 0, 0, 4, 0xff, 0xff]));
    output.record(17, |output| output.bytes.extend([3, 0, 7, 0, 0, 0]));
    let (_, events, capture) = play(with_chunk(output.notes, output.bytes), Window::ALWAYS);
    let listed = |time, activity| at(time, EventKind::Listed { tid: Tid(7), activity });
    assert_eq!(events, [listed(1_002, Activity::Sleep), listed(1_003, Activity::Unknown)]);
    assert!(capture.notices.is_empty(), "{:?}", capture.notices);
}

#[test]
fn codes_from_a_later_release_read_as_other() {
    let futex = |operation, layout| Futex {
        pid: Pid(7),
        address: Address(64),
        operation,
        value: 2,
        shared: false,
        timed: false,
        layout,
        owner: None,
    };
    let blocking =
        |call, futex| EventKind::Blocking(Blocking { futex, ..Blocking::new(Tid(7), call) });
    let with_role = |role| EventKind::Thread(Arc::new(Thread { role, ..Thread::unnamed(Tid(7)) }));
    let listed = |activity| EventKind::Listed { tid: Tid(7), activity };
    let wake = |context| {
        let EventKind::Wake(wake) = one_of_each_kind()[2].kind else { panic!("it is a wake") };
        EventKind::Wake(Wake { context, ..wake })
    };
    let in_futex = |operation, layout| blocking(Call::Futex, Some(futex(operation, layout)));
    let with_operation = |operation| in_futex(operation, None);
    let with_layout = |layout| in_futex(FutexOperation::Wait, layout);
    // The first two differ only in a code, which shows where that is. The third is what is read.
    let cases = [
        [State::Runnable, State::Dead, State::Sleeping].map(|state| switch(7, state, 0)),
        [Call::Read, Call::Write, Call::Other].map(|call| blocking(call, None)),
        [Role::Target, Role::Context, Role::Bystander].map(with_role),
        [Activity::Io, Activity::Sleep, Activity::Unknown].map(listed),
        [WakeContext::Task, WakeContext::Kill, WakeContext::Unknown].map(wake),
        [FutexOperation::LockPi, FutexOperation::WaitBitset, FutexOperation::Wait]
            .map(with_operation),
        [Some(Layout::Mutex), Some(Layout::Join), None].map(with_layout),
    ];
    for [first, second, expected] in cases {
        let [mut record, other] = [first, second].map(|kind| {
            let mut output = Output::default();
            put_event(&at(0, kind), &mut output);
            output.bytes
        });
        let code = record.iter().zip(&other).position(|(one, other)| one != other).unwrap();
        record[code] = 200;
        let (_, events, _) = play(with_chunk(Vec::new(), record), Window::ALWAYS);
        assert_eq!(events, [at(1_001, expected)]);
    }
}

/// The copies of a file in which one byte of one chunk is wrong.
fn with_each_byte_damaged(file: &[u8], chunk: usize) -> impl Iterator<Item = Vec<u8>> {
    let marks: Vec<_> = memchr::memmem::find_iter(file, b"\xfaCHK").collect();
    (marks[chunk]..marks[chunk + 1]).map(|position| {
        let mut copy = file.to_vec();
        copy[position] ^= 0x55;
        copy
    })
}

#[test]
fn a_damaged_header_costs_nothing() {
    let written = one_of_each_kind();
    for file in with_each_byte_damaged(&record(&[&written]), 0) {
        let (read_header, events, capture) = play(file, Window::ALWAYS);
        assert_eq!((read_header, &events), (header(), &written));
        assert!(capture.notices[0].contains("damaged in 1 place"), "{:?}", capture.notices);
    }
}

#[test]
fn threads_and_stacks_outlive_the_damaged_chunk_that_introduced_them() {
    let first = [at(1_000, thread(7)), at(2_000, cpu_sample())];
    let second = [at(3_000, cpu_sample())];
    for file in with_each_byte_damaged(&record(&[&first, &second]), 1) {
        let (_, read, _) = play(file, Window::ALWAYS);
        assert!(matches!(read[0].kind, EventKind::Loss { until: Timestamp(2_000), .. }));
        assert_eq!(read[1..], [at(2_000, thread(7)), at(3_000, cpu_sample())]);
        assert_eq!(frames_of(&read[2]).unwrap(), stack().frames);
    }
}

#[test]
fn a_flights_threads_outlive_damage_to_its_opening_scene() {
    let mut flight = Flight::new(&header(), Nanos::millis(1), 1 << 20).unwrap();
    flight.write(&[at(1_000, thread(7))]).unwrap();
    (1..=50).for_each(|step| flight.write(&[at(step * 100_000, cpu_sample())]).unwrap());
    let mut file = Vec::new();
    flight.save(&mut file, &[], &Capture::default()).unwrap();
    for file in with_each_byte_damaged(&file, 1) {
        let (_, read, _) = play(file, Window::ALWAYS);
        assert_eq!(read[1].kind, thread(7));
    }
}

#[test]
fn any_damaged_byte_costs_its_chunk_and_no_other() {
    let events = [2_000, 3_000, 4_000].map(|time| at(time, switch(7, State::Sleeping, 0)));
    let file = record(&[&events[..1], &events[1..2], &events[2..]]);
    for file in with_each_byte_damaged(&file, 2) {
        let (_, read, capture) = play(file, Window::ALWAYS);
        assert_eq!([&read[0], &read[2]], [&events[0], &events[2]]);
        assert!(matches!(read[1].kind, EventKind::Loss { until: Timestamp(3_000), .. }));
        assert!(capture.notices[0].contains("damaged in 1 place"), "{:?}", capture.notices);
    }
}

#[test]
fn a_window_begins_with_the_scene_and_cuts_the_waits_at_its_edges() {
    let events = [
        at(1_000, thread(7)),
        at(2_000, switch(7, State::IoWait, 0)),
        at(6_000, wait_sample(3_000, 1_000, 4_000, false)),
        at(9_000, wait_sample(1_000, 1_000, 8_000, false)),
        at(9_900, wait_sample(100, 100, 200, false)),
    ];
    let (_, read, _) = play(record(&[&events]), Window::new(Timestamp(4_000), Timestamp(8_500)));
    let expected = [
        at(4_000, thread(7)),
        at(4_000, EventKind::Listed { tid: Tid(7), activity: Activity::Io }),
        at(6_000, wait_sample(1_000, 1_000, 2_000, false)),
        at(8_500, wait_sample(1_000, 500, 6_000, true)),
    ];
    assert_eq!(read, expected);
}

#[test]
fn an_exit_is_told_even_if_its_slice_is_filtered_out() {
    let file = record(&[&[at(1_000, thread(7)), at(2_000, switch(7, State::Dead, 0))]]);
    let slices = Some(SliceFilter { min_wait: Nanos::MAX, ..SliceFilter::default() });
    let request = Request { slices, ..Request::default() };
    let mut feed = replay(Cursor::new(file), &request, Window::ALWAYS).unwrap();
    let mut batch = Batch::default();
    while feed.poll(&mut batch).unwrap() != Next::Never {}
    assert_eq!(batch.events[1..], [at(2_000, EventKind::Exit(Tid(7)))]);
}

fn loss(time: u64, events: u64) -> Event {
    at(time, EventKind::Loss { events, until: Timestamp(time) })
}

#[test]
fn a_window_that_ends_early_has_the_summary_but_not_the_later_losses() {
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file, &header()).unwrap();
    for event in [loss(2_000, 1), at(4_000, thread(7)), loss(5_000, 20)] {
        writer.write(&[event]).unwrap();
        writer.flush().unwrap();
    }
    let notices = vec!["Noted.".to_owned()];
    let whole = Capture { lost_events: 321, untracked_tasks: 4, notices, ..Capture::default() };
    writer.finish(&whole).unwrap();

    let early = Window::new(Timestamp(0), Timestamp(3_000));
    let mut feed = replay(Cursor::new(file), &Request::default(), early).unwrap();
    while feed.poll(&mut Batch::default()).unwrap() != Next::Never {}
    let part = feed.finish(&mut Batch::default()).unwrap();
    assert_eq!((part.lost_events, part.untracked_tasks, part.notices), (301, 4, whole.notices));
}

#[test]
fn a_flight_counts_lost_samples_but_not_the_losses_that_it_has_dropped() {
    let mut flight = Flight::new(&header(), Nanos::millis(1), 1 << 20).unwrap();
    flight.write(&[loss(1_000, 20)]).unwrap();
    (1..=5_000).for_each(|micros| flight.write(&[at(micros * 1_000, cpu_sample())]).unwrap());
    flight.write(&[loss(5_000_000, 1)]).unwrap();
    let mut file = Vec::new();
    flight.save(&mut file, &[], &Capture { lost_events: 321, ..Capture::default() }).unwrap();
    assert_eq!(play(file, Window::ALWAYS).2.lost_events, 301);
}

/// Thread 8 blocks at once, and thread 7 is sampled every microsecond for 10 ms.
fn fly(max_bytes: usize) -> (Header, Vec<Event>, Capture) {
    let mut flight = Flight::new(&header(), Nanos::millis(1), max_bytes).unwrap();
    let opening = [thread(7), thread(8), switch(8, State::Sleeping, 7)];
    flight.write(&opening.map(|kind| at(1_000, kind))).unwrap();
    (1..=10_000).for_each(|micros| flight.write(&[at(micros * 1_000, cpu_sample())]).unwrap());
    let mut file = Vec::new();
    flight.save(&mut file, &[], &Capture::default()).unwrap();
    play(file, Window::ALWAYS)
}

#[test]
fn a_flight_keeps_the_recent_past_with_its_threads_and_stacks() {
    let (header, events, capture) = fly(1 << 20);
    let length = capture.window.length();
    assert!((Nanos::micros(1_000)..Nanos::micros(1_150)).contains(&length), "{length}");
    let listed = |tid, activity| EventKind::Listed { tid: Tid(tid), activity };
    let scene = [thread(7), listed(7, Activity::Running), thread(8), listed(8, Activity::Sleep)];
    assert_eq!(events[..4], scene.map(|kind| at(header.start.0, kind)));
    assert_eq!(events[4..].len() as u64, length.0 / 1_000);
    assert!(events[4..].iter().all(|event| frames_of(event) == Some(&stack().frames)));
    assert!(capture.notices.is_empty(), "{:?}", capture.notices);
}

#[test]
fn a_flight_holds_a_stack_for_as_long_as_its_events() {
    let (mut flight, stack) = (Flight::new(&header(), Nanos::millis(1), 1 << 20).unwrap(), stack());
    let sample = CpuSample { tid: Tid(7), stack: Some(Arc::clone(&stack)) };
    flight.write(&[at(1_000, EventKind::CpuSample(sample))]).unwrap();
    let mut is_held_after = |micros: std::ops::Range<u64>| {
        micros.for_each(|micros| flight.write(&[at(micros * 1_000, thread(7))]).unwrap());
        Arc::strong_count(&stack) > 1
    };
    assert_eq!([is_held_after(1..900), is_held_after(900..2_000)], [true, false]);
}

#[test]
fn a_flight_that_outgrows_its_memory_keeps_less_and_says_so() {
    let (_, _, capture) = fly(1_000);
    assert!(capture.window.length() < Nanos::micros(800), "{:?}", capture.window);
    assert!(capture.notices[0].contains("did not fit"), "{:?}", capture.notices);
}

#[test]
fn a_flight_forgets_old_bystanders_and_no_target() {
    let mut flight = Flight::new(&header(), Nanos::micros(1), 1 << 20).unwrap();
    flight.write(&[at(1_000, thread(7))]).unwrap();
    for tid in 100..60_000 {
        let bystander = EventKind::Thread(Arc::new(Thread::unnamed(Tid(tid))));
        flight.write(&[at(1_000 + tid as u64, bystander)]).unwrap();
    }
    let mut file = Vec::new();
    flight.save(&mut file, &[], &Capture::default()).unwrap();
    let (_, events, _) = play(file, Window::ALWAYS);
    assert_eq!(events[0].kind, thread(7));
    assert!((8_000..20_000).contains(&events.len()), "{} threads", events.len());
}

#[test]
fn a_flight_forgets_old_futex_names() {
    let mut scene = Scene::new(Timestamp(0), None);
    for address in (0..200_000).map(Address) {
        let name = FutexName { pid: Pid(7), address, variable: None, shared: None };
        scene.apply(&at(address.0, EventKind::FutexName(Arc::new(name))));
    }
    let kept = scene.describe(Timestamp(200_000)).into_iter().map(|event| match event.kind {
        EventKind::FutexName(name) => name.address,
        other => panic!("{other:?}"),
    });
    assert_eq!(kept.min(), Some(Address(2 << 16)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn damage_under_a_good_checksum_keeps_events_in_order(
        changes in prop::collection::vec(any::<(bool, prop::sample::Index, u8)>(), 1..8),
    ) {
        let mut output = Output::default();
        one_of_each_kind().iter().for_each(|event| assert!(put_event(event, &mut output)));
        for (in_notes, index, byte) in changes {
            *index.get_mut(if in_notes { &mut output.notes } else { &mut output.bytes }) = byte;
        }
        let (_, events, capture) = play(with_chunk(output.notes, output.bytes), Window::ALWAYS);
        prop_assert!(events.is_sorted_by_key(|event| event.time));
        prop_assert!(events.iter().all(|event| capture.window.contains(event.time)));
    }
}
