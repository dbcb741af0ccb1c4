//! The memory of a traced JVM.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| peeka_fuzz::runtimes::hotspot::fuzz::damaged_jvm(input));
