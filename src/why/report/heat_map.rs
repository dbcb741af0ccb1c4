//! Counts waits by when they ended and how much time they lost.

use crate::model::{Nanos, Timestamp};

const COLUMNS: usize = 128;

#[derive(Clone, Debug)]
pub struct HeatMap {
    pub start: Timestamp,
    /// This doubles whenever the capture outgrows the columns.
    pub column_width: Nanos,
    pub columns: Vec<[u64; Self::ROWS]>,
}

impl HeatMap {
    pub const ROWS: usize = 22;

    pub fn new(start: Timestamp) -> Self {
        Self { start, column_width: Nanos::millis(1), columns: Vec::new() }
    }

    /// Each row reaches to twice its start, but the first has no bottom and the last no top.
    pub fn row_start(row: usize) -> Nanos {
        Nanos::micros(1 << row)
    }

    pub fn add(&mut self, end: Timestamp, lost: Nanos) {
        if lost == Nanos::ZERO {
            return;
        }
        while (end - self.start).0 / self.column_width.0 >= COLUMNS as u64 {
            self.column_width += self.column_width;
            let sum = |pair: &[[u64; Self::ROWS]]| {
                std::array::from_fn(|row| pair.iter().map(|column| column[row]).sum())
            };
            self.columns = self.columns.chunks(2).map(sum).collect();
        }
        let column = ((end - self.start).0 / self.column_width.0) as usize;
        if column >= self.columns.len() {
            self.columns.resize(column + 1, [0; Self::ROWS]);
        }
        let row = (lost.0 / 1_000).max(1).ilog2() as usize;
        self.columns[column][row.min(Self::ROWS - 1)] += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_longer_capture_widens_the_columns_and_keeps_the_counts() {
        let mut heat = HeatMap::new(Timestamp(0));
        for millis in 0..1000 {
            heat.add(Timestamp(0) + Nanos::millis(millis), Nanos::micros(5));
        }
        assert_eq!((heat.column_width, heat.columns.len()), (Nanos::millis(8), 125));
        assert!(heat.columns.iter().all(|column| column[2] == 8));
    }
}
