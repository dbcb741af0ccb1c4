//! A folded or pprof profile given to `diff`.

#![no_main]

use peeka_fuzz::profile::Format;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if let Some(Ok(profile)) = Format::of(file).map(|format| format.read(file)) {
        assert!(profile.stacks.total().is_finite());
        assert!(profile.stacks.amounts.keys().all(|calls| !calls.is_empty()));
    }
});
