//! The choice among many goroutines.

use super::super::goroutine::{Goroutine, Status};
use super::super::selection::{Choice, Selection};
use crate::model::TaskId;

const LENGTH: usize = 100_000;

fn parked(index: usize) -> Goroutine {
    Goroutine {
        address: 0x1000 + 512 * index as u64,
        id: TaskId(index as u64),
        status: Status::Waiting,
        entry: 0x40_0000,
        stack_low: 0,
        stack_high: 2048,
        sp: 1024,
        pc: 0x40_1000,
        link: 0,
        first_waiter: 0,
        stops: 0,
    }
}

/// The choices of this many sweeps. `at` gives a goroutine by its index and the sweep's number.
fn choices(sweeps: u64, at: impl Fn(usize, u64) -> Goroutine) -> Vec<Choice> {
    let mut selection = Selection::default();
    let choose = |sweep: u64| {
        let surveyed = selection.next_survey(LENGTH).map(|index| (index, at(index, sweep)));
        selection.add_survey(&surveyed.collect::<Vec<_>>());
        selection.choose(LENGTH, sweep.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32)
    };
    (0..sweeps).map(choose).collect()
}

#[test]
fn the_few_that_move_or_differ_are_watched_until_they_rest() {
    let choices = choices(400, |index, sweep| match index {
        70_000 => Goroutine { stops: sweep.min(100) as u8, ..parked(index) },
        90_000 => Goroutine { sp: 512, ..parked(index) },
        _ => parked(index),
    });
    assert_eq!(choices[100].watched, [70_000, 90_000]);
    assert_eq!(choices[399].watched, [90_000]);
}

#[test]
fn a_sweep_reads_few_and_stands_for_all_even_if_all_move() {
    let choices = choices(150, |index, sweep| Goroutine { stops: sweep as u8, ..parked(index) });
    let stands_for = |choice: &Choice| choice.watched.len() + choice.crowd.len() * choice.stride;
    assert!(choices.iter().all(|choice| choice.watched.len() + choice.crowd.len() < 1000));
    assert!(choices.iter().all(|choice| choice.crowd.iter().all(|i| !choice.watched.contains(i))));
    let mean = choices.iter().map(stands_for).sum::<usize>() / choices.len();
    assert!(mean.abs_diff(LENGTH) < LENGTH / 200, "{mean}");
}
