//! A traced program's binary: symbols, call frames, DWARF, Go's table and Python's probes.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| peeka_fuzz::symbols::fuzz::binary(file));
