mod crowds;
mod saving;
#[cfg(target_arch = "x86_64")]
mod zoo;

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config::with_cases(48))]

    #[test]
    fn damaged_memory_causes_no_panic(changes in proptest::collection::vec(0..=u8::MAX, 0..2400)) {
        super::fuzz::sweeps(&changes);
    }
}
