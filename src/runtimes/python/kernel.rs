//! Tells bpf/runtimes/python.h where a process's interpreter keeps things.

use super::layout::{Calls, Gil};
use super::process::PythonProcess;
use crate::runtimes::interface::{KernelMap, KernelSettings};

const MAX_PROCESSES: u32 = 4096;
const CACHED_THREADS: u32 = 8192;
const SETTINGS_MAP: &str = "python_runtimes";

pub const MAPS: [KernelMap; 3] = [
    KernelMap { name: SETTINGS_MAP, entries: MAX_PROCESSES },
    KernelMap { name: "python_threads", entries: CACHED_THREADS },
    KernelMap { name: "python_thread_ids", entries: CACHED_THREADS },
];

/// The bytes of a `struct python_runtime`, field by field.
pub fn settings(process: &PythonProcess) -> KernelSettings {
    let layout = &process.layout;
    let (only_gil, gil_of_interpreter) = match layout.gil {
        Gil::InRuntime(offset) => (process.address_of(offset), 0),
        Gil::OfInterpreter(offset) => (0, offset),
    };
    let addresses: [u64; 2] = [process.address_of(layout.first_interpreter), only_gil];
    let offsets: [u16; 11] = [
        gil_of_interpreter,
        layout.next_interpreter,
        layout.first_thread,
        layout.next_thread,
        layout.thread_id,
        layout.frame_holder.unwrap_or(0),
        layout.current_frame,
        layout.previous_frame,
        layout.code,
        layout.name,
        layout.file,
    ];
    let has_markers = matches!(layout.calls, Calls::Marked { .. });

    let mut value = Vec::new();
    value.extend(addresses.into_iter().flat_map(u64::to_ne_bytes));
    value.extend(offsets.into_iter().flat_map(u16::to_ne_bytes));
    value.extend([has_markers, layout.parks].map(u8::from));
    KernelSettings { map: SETTINGS_MAP, value }
}
