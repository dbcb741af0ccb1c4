//! Where to probe V8's garbage collector.
//!
//! Both probes are on the entries of functions. A probe on a return would hide the callers of every
//! sample that is taken in a collection, and they are the ones that allocate.

use crate::runtimes::probe::{Argument, Probe, ProbeKind, SECOND_ARGUMENT};
use crate::symbols::LoadedBinary;

/// `Heap::PerformGarbageCollection`. Its argument after `this` tells the collector.
const START: [&str; 1] = [
    "_ZN2v88internal4Heap24PerformGarbageCollectionENS0_16GarbageCollectorENS0_23GarbageCollectionReasonEPKc",
];
/// `GCTracer::StopObservablePause`, which has arguments from Node 22.
const DONE: [&str; 2] = [
    "_ZN2v88internal8GCTracer19StopObservablePauseEv",
    "_ZN2v88internal8GCTracer19StopObservablePauseENS0_16GarbageCollectorENS_4base9TimeTicksE",
];

/// Attached in this order, they give no start without its end. `None` if a symbol is missing.
pub fn probes(loaded: &LoadedBinary) -> Option<Vec<Probe>> {
    let LoadedBinary { binary, bias } = loaded;
    let elf = binary.elf()?;
    let probe = |kind, names: &[&str]| {
        let entry = names.iter().find_map(|name| binary.symbols().address_of(name))?;
        Some(Probe {
            kind,
            file: elf.own_path(),
            shown_path: binary.path.clone(),
            offset: elf.offset_of(entry)?,
            address: entry.get().wrapping_add(*bias),
            semaphore: 0,
        })
    };
    let start = ProbeKind::Start(Argument::parse(SECOND_ARGUMENT));
    Some(vec![probe(ProbeKind::Done, &DONE)?, probe(start, &START)?])
}
