//! A traced process's memory map, and its JIT compiler's perf map.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| peeka_fuzz::symbols::fuzz::maps(text));
