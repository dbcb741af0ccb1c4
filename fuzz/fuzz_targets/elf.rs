//! A traced program's binary: symbols, call frames, DWARF, Go's table and Python's probes.

#![no_main]

use peeka_fuzz::{runtimes, symbols};

libfuzzer_sys::fuzz_target!(|file: &[u8]| symbols::fuzz::binary(
    file,
    runtimes::python::fuzz::binary
));
