//! The memory of a traced Go program.

#![no_main]

libfuzzer_sys::fuzz_target!(|changes: &[u8]| peeka_fuzz::runtimes::go::fuzz::sweeps(changes));
