//! The way in for hotspot.rs in fuzz/fuzz_targets.

use std::sync::LazyLock;

use super::kernel;
use super::pauses::PauseFinder;
use super::safepoints::Safepoints;
use super::saved::{Altered, FILES, SavedJvm};
use super::waits::WaitReader;
use crate::model::{Pid, Timestamp};

/// So many threads are read for one input.
const THREADS_AT_ONCE: usize = 4;
const CHANGE_BYTES: usize = 12;

static JVMS: LazyLock<[SavedJvm; 3]> = LazyLock::new(|| FILES.map(SavedJvm::parse));

/// Reads a saved JVM in which some words are wrong. The first two bytes pick the JVM and its threads.
pub fn damaged_jvm(input: &[u8]) {
    let Some((&[choice, first_thread], changes)) = input.split_first_chunk() else { return };
    let jvm = &JVMS[usize::from(choice) % JVMS.len()];
    let threads = jvm.threads.iter().cycle().skip(first_thread.into()).take(THREADS_AT_ONCE);
    let threads: Vec<_> = threads.collect();

    // Most of what is read is the JVM's tables, so few inputs damage those.
    let spares_tables = choice < 0xe0;
    let mut memory = Altered::new(&jvm.memory);
    let mut stacks: Vec<_> = threads.iter().map(|thread| Altered::new(&thread.stack)).collect();
    let read_all = |memory: &Altered<'_>, stacks: &[Altered<'_>]| {
        let vm = jvm.vm(if spares_tables { &jvm.memory } else { memory })?;
        let mut reader = WaitReader::default();
        for (thread, stack) in threads.iter().zip(stacks) {
            thread.walk(&vm, stack, memory);
            let blocked = thread.examine(&vm, &mut reader, memory);
            std::hint::black_box(blocked.map(|all| (all.name, all.wait, all.lock_name)));
        }
        kernel::settings(vm.objects(memory).ok()?, &(0..0), memory);
        let symbol = |name: &str| jvm.symbols.get(name).copied();
        let safepoints = Safepoints::find(&vm.tables, &symbol, memory).ok()?;
        let mut finder = PauseFinder::new(Pid(1), safepoints.read(&jvm.memory)?, Timestamp(0));
        let totals = safepoints.read(memory)?;
        finder.look(totals.clone(), Timestamp(1));
        finder.open_pause(&totals)
    };

    // The first reading tells which words matter.
    read_all(&memory, &stacks);
    for change in changes.as_chunks::<CHANGE_BYTES>().0 {
        let [target, way, low, high, value @ ..] = *change;
        let target =
            stacks.get_mut(usize::from(target) % (2 * THREADS_AT_ONCE)).unwrap_or(&mut memory);
        alter(target, u16::from_le_bytes([low, high]), way, u64::from_le_bytes(value));
    }
    read_all(&memory, &stacks);
}

/// Changes one of the words that were read: to a value, by a little, or to another of them.
fn alter(memory: &mut Altered<'_>, position: u16, way: u8, value: u64) -> Option<()> {
    let read: Vec<u64> = memory.read.borrow().iter().copied().collect();
    let pick = |position: u16| read.get((usize::from(position) * read.len()) >> 16).copied();
    let address = pick(position)?;
    let old = memory.original.word(address)?;
    let new = match way % 4 {
        0 => value,
        1 => old ^ value,
        2 => old.wrapping_add_signed((value as i8).into()),
        _ => memory.original.word(pick(value as u16)?)?,
    };
    memory.changes.insert(address, new);
    Some(())
}
