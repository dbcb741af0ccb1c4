//! The readers, on saved JVMs.

mod save;

use std::collections::BTreeSet;

use super::kernel;
use super::safepoints::Safepoints;
use super::saved::{Altered, FILES, SavedJvm, SavedThread};
use super::waits::WaitReader;
use crate::model::{Layout, Tid};
use crate::runtimes::threads::RuntimeWait;

fn thread<'a>(jvm: &'a SavedJvm, name: &str) -> &'a SavedThread {
    jvm.threads.iter().find(|thread| thread.name.starts_with(name)).unwrap()
}

#[test]
fn blocked_threads_have_the_frames_and_lines_that_jstack_gave() {
    for jvm in FILES.map(SavedJvm::parse) {
        let vm = jvm.vm(&jvm.memory).unwrap();
        let blocked: Vec<_> = jvm.threads.iter().filter(|thread| thread.futex != 0).collect();
        assert_eq!(blocked.len(), 9);
        for thread in blocked {
            let (frames, is_whole) = thread.walk(&vm, &thread.stack, &jvm.memory);
            assert!(is_whole && frames.len() >= 4, "{}: {frames:?}", thread.name);
            // On JDK 17, reflection goes through native code, where this walk ends.
            let is_partial = thread.name == "t-reflection";
            let length = if is_partial { frames.len() } else { thread.frames_by_jstack.len() };
            assert_eq!(frames, thread.frames_by_jstack[..length]);
        }
    }
}

#[test]
fn running_threads_are_walked_to_their_start() {
    for jvm in FILES.map(SavedJvm::parse) {
        let vm = jvm.vm(&jvm.memory).unwrap();
        let running: Vec<_> = jvm.threads.iter().filter(|thread| thread.futex == 0).collect();
        assert_eq!(running.len(), save::RUNNING_SAMPLES);
        let walks = running.iter().map(|thread| thread.walk(&vm, &thread.stack, &jvm.memory));
        let whole: Vec<_> = walks.filter_map(|(frames, whole)| whole.then_some(frames)).collect();
        assert!(whole.len() * 100 >= running.len() * 98, "{} are whole", whole.len());
        for frames in whole {
            let names: Vec<_> = frames.iter().filter_map(|frame| frame.split(':').next()).collect();
            let own = names.iter().position(|name| *name == "Frames.mixed").unwrap();
            assert_eq!(names.last(), Some(&"java.lang.Thread.run"));
            assert!(own == 0 || names[own - 1] == "Frames.varied", "{names:?}");
        }
    }
}

#[test]
fn threads_have_their_names_and_locks_their_classes_and_owners() {
    for jvm in FILES.map(SavedJvm::parse) {
        let vm = jvm.vm(&jvm.memory).unwrap();
        let mut reader = WaitReader::default();
        let mut examine = |name| thread(&jvm, name).examine(&vm, &mut reader, &jvm.memory).unwrap();

        let sleeper = examine("t-with-a-name");
        assert_eq!(sleeper.name.unwrap(), "t-with-a-name-that-is-too-long-for-the-kernel");
        assert_eq!(sleeper.wait, Some(RuntimeWait::Sleep));
        assert_eq!(examine("t-holder").wait, None);

        let main = Tid(jvm.symbols[save::MAIN_THREAD] as i32);
        for (waiter, name, expected_layout, expected_owner) in [
            ("t-monitor", "Object", Layout::Monitor, Some(thread(&jvm, "t-holder").tid)),
            ("t-lock", "ReentrantLock", Layout::OwnedLock, Some(main)),
            ("t-wait", "Frames.class", Layout::Condition, None),
        ] {
            let blocked = examine(waiter);
            let Some(RuntimeWait::Object { layout, owner, .. }) = blocked.wait else {
                panic!("{waiter}")
            };
            assert_eq!((layout, owner), (expected_layout, expected_owner));
            assert_eq!(blocked.lock_name.unwrap(), name);
        }
        assert!(kernel::settings(vm.objects(&jvm.memory).unwrap(), &(0..0), &jvm.memory).is_some());
    }
}

#[test]
fn collectors_are_named_and_their_time_is_part_of_the_safepoints() {
    let names = ["G1 young collection", "Parallel young collection", "ZGC major collection"];
    for (jvm, name) in FILES.map(SavedJvm::parse).iter().zip(names) {
        let vm = jvm.vm(&jvm.memory).unwrap();
        let symbol = |name: &str| jvm.symbols.get(name).copied();
        let safepoints = Safepoints::find(&vm.tables, &symbol, &jvm.memory).unwrap();
        let totals = safepoints.read(&jvm.memory).unwrap();
        let collector = totals.collectors.iter().find(|each| each.name == name).unwrap();
        assert!((1..=totals.safepoints).contains(&collector.count), "{totals:?}");
        assert!(
            collector.last_length.unwrap_or_default() <= collector.time
                && collector.time < totals.time
        );
    }
}

#[test]
fn memory_that_is_cleared_meanwhile_costs_frames_and_invents_none() {
    for jvm in FILES.map(SavedJvm::parse) {
        let vm = jvm.vm(&jvm.memory).unwrap();
        let thread = thread(&jvm, "t-deoptimized");
        let names = |frames: Vec<String>| -> BTreeSet<String> {
            frames.iter().filter_map(|frame| frame.split(':').next()).map(String::from).collect()
        };
        let mut memory = Altered::new(&jvm.memory);
        let true_names = names(thread.walk(&vm, &thread.stack, &memory).0);
        let mut damaged_walks = 0;
        for address in memory.read.take() {
            vm.forget_code(&jvm.memory);
            memory.changes = [(address, 0)].into();
            let found = names(thread.walk(&vm, &thread.stack, &memory).0);
            assert!(
                found.is_subset(&true_names),
                "without {address:#x}: {found:?} is not in {true_names:?}"
            );
            damaged_walks += usize::from(found != true_names);
        }
        assert!(damaged_walks > 50);
    }
}
