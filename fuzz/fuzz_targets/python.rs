//! The memory of a traced Python interpreter.

#![no_main]

libfuzzer_sys::fuzz_target!(|memory: &[u8]| peeka_fuzz::runtimes::python::fuzz::frames(memory));
