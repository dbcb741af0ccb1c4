//! Assertions for measured figures. Each takes integers, floats or JSON numbers.

use serde::Serialize;

/// Within a fraction of the expected value: 0.1 allows 10% either way.
#[track_caller]
pub fn assert_close(what: &str, actual: impl Serialize, expected: impl Serialize, fraction: f64) {
    let expected = number(what, expected);
    assert_within(what, actual, expected, expected.abs() * fraction);
}

/// Within an absolute margin of the expected value.
#[track_caller]
pub fn assert_within(
    what: &str,
    actual: impl Serialize,
    expected: impl Serialize,
    margin: impl Serialize,
) {
    let (actual, expected) = (number(what, actual), number(what, expected));
    let margin = number(what, margin);
    assert!((actual - expected).abs() <= margin, "{what} is {actual}, not {expected} ± {margin}");
}

/// Between two bounds, both included.
#[track_caller]
pub fn assert_between(
    what: &str,
    actual: impl Serialize,
    low: impl Serialize,
    high: impl Serialize,
) {
    let (actual, low, high) = (number(what, actual), number(what, low), number(what, high));
    assert!((low..=high).contains(&actual), "{what} is {actual}, not between {low} and {high}");
}

#[track_caller]
pub fn assert_mentions(message: &str, words: &[&str]) {
    for word in words {
        assert!(message.contains(word), "no {word:?} in: {message}");
    }
}

#[track_caller]
fn number(what: &str, value: impl Serialize) -> f64 {
    let value = serde_json::to_value(value).unwrap();
    let Some(number) = value.as_f64() else { panic!("{what}: {value} is not a number") };
    number
}
