//! The memory of a traced Python interpreter.

#![no_main]

libfuzzer_sys::fuzz_target!(|memory: &[u8]| peeka_fuzz::symbols::python::fuzz::frames(memory));
