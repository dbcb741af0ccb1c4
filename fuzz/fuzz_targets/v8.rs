//! The memory of a traced Node process.

#![no_main]

libfuzzer_sys::fuzz_target!(|changes: &[u8]| peeka_fuzz::runtimes::v8::fuzz::frames(changes));
