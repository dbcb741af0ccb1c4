//! Any file given to `--input`: text, perf.data, and the frame of a recording.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| peeka_fuzz::replay(file));
