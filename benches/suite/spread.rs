//! Summarises repeated measurements.

use std::fmt::{self, Display};

/// A median with its quartiles. It prints as `412 (398 to 440)`, with the format's precision.
#[derive(Clone, Copy)]
pub struct Spread {
    pub median: f64,
    low: f64,
    high: f64,
}

impl FromIterator<f64> for Spread {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
        Self { median, low: values[last / 4], high: values[last - last / 4] }
    }
}

impl Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { median, low, high } = self;
        let (digits, width) = (f.precision().unwrap_or(0), f.width().unwrap_or(0));
        let text = format!("{median:.digits$} ({low:.digits$} to {high:.digits$})");
        write!(f, "{text:>width$}")
    }
}
