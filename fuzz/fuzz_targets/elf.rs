//! A traced program's binary: symbols, call frames, DWARF and Go's table.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| peeka_fuzz::symbols::fuzz::binary(file));
