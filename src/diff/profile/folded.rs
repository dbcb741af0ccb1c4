//! Reads folded stacks: `root;...;leaf WEIGHT`.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::amount::Amount;
use super::contents::Profile;
use super::measure::{Measure, Unit};
use super::stacks::{Origin, Stacks};

const MAX_LINE_BYTES: u64 = 4 << 20;
const MAX_FILE_BYTES: usize = 2 << 30;
/// Sums of weights up to this stay finite when they are squared.
const MAX_WEIGHT: f64 = u64::MAX as f64;

/// The beginnings of the names of the functions by which a thread enters the kernel.
const KERNEL_ENTRIES: [&str; 6] =
    ["entry_SYSCALL", "asm_exc_", "asm_sysvec_", "asm_common_interrupt", "el0t_64_", "el0_sync"];
/// A folded file names no binaries, so the C library is known by the beginnings of its names.
const LIBC_NAMES: [&str; 8] =
    ["__", "_IO_", "_int_", "pthread_", "sem_", "lll_", "nanosleep", "usleep"];

/// If this many stacks have the smallest weight, that may be the weight of one sample.
const SINGLE_SAMPLE_STACKS: usize = 5;

/// A trace has a few lines that end in a number too, so most lines must.
pub fn recognises(head: &[u8]) -> bool {
    let mut bytes = Vec::new();
    if without_byte_order_mark(head).read_to_end(&mut bytes).is_err() || bytes.contains(&0) {
        return false;
    }
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<&str> = text.lines().filter(|line| !is_blank_or_comment(line)).collect();
    let stacks = lines.iter().filter(|line| split(line).is_some()).count();
    // The head may end in the middle of a line.
    let is_cut = stacks > 0 && !text.ends_with('\n');
    2 * (stacks + usize::from(is_cut)) > lines.len()
}

pub fn read(input: impl Read) -> Result<Profile> {
    let mut input = BufReader::new(without_byte_order_mark(input));
    let mut stacks = Stacks::default();
    stacks.roots_are_threads = true;
    let mut unread_lines = 0;
    let mut bytes_read = 0;
    let mut line = Vec::new();
    while input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        bytes_read += line.len();
        ensure!(
            (line.len() as u64) < MAX_LINE_BYTES,
            "a line is longer than {} MiB; give one stack on each line",
            MAX_LINE_BYTES >> 20
        );
        ensure!(
            bytes_read <= MAX_FILE_BYTES,
            "it is larger than {} GiB; compare a shorter profile",
            MAX_FILE_BYTES >> 30
        );
        let text = String::from_utf8_lossy(&line);
        for text in text.split('\r').filter(|text| !is_blank_or_comment(text)) {
            match split(text) {
                Some((path, weight)) => add(&mut stacks, path, weight)?,
                None => unread_lines += 1,
            }
        }
        line.clear();
    }
    let sample_weight = weight_of_one_sample(&stacks);
    for amount in stacks.amounts.values_mut() {
        *amount = Amount::sampled(amount.total, sample_weight);
    }
    let measure = Measure { name: "folded stacks".into(), unit: Unit::Count };
    Ok(Profile { measure, length: None, stacks, unread_lines })
}

/// It also turns UTF-16, which a Windows shell writes, into UTF-8.
fn without_byte_order_mark(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

fn is_blank_or_comment(line: &str) -> bool {
    line.starts_with('#') || line.trim().is_empty()
}

/// Returns a line's path and weight.
fn split(line: &str) -> Option<(&str, f64)> {
    let (path, weight) = line.trim().rsplit_once([' ', '\t'])?;
    let weight = weight.parse().ok().filter(|weight| (0.0..=MAX_WEIGHT).contains(weight))?;
    Some((path, weight))
}

fn add(stacks: &mut Stacks, path: &str, weight: f64) -> Result<()> {
    let mut calls = Vec::new();
    let mut is_in_kernel = false;
    let mut names = path.split(';').map(str::trim).peekable();
    while let Some(name) = names.next() {
        is_in_kernel |= name.ends_with("_[k]") || starts_with_any(name, &KERNEL_ENTRIES);
        let makes_system_call = names.peek().is_some_and(|next| next.starts_with("entry_SYSCALL"));
        let id = stacks.functions.find(name).unwrap_or_else(|| {
            let origin = if is_in_kernel {
                Origin::Kernel
            } else if makes_system_call || starts_with_any(name, &LIBC_NAMES) {
                Origin::Runtime
            } else {
                Origin::of_name(name, "")
            };
            stacks.functions.id_of(name, origin)
        });
        calls.push(id);
    }
    calls.reverse();
    stacks.add(&calls, &Amount::sampled(weight, 1.0))
}

fn starts_with_any(name: &str, beginnings: &[&str]) -> bool {
    beginnings.iter().any(|beginning| name.starts_with(beginning))
}

/// Some tools multiply each count by the sampling period, which would hide how few samples it has.
fn weight_of_one_sample(stacks: &Stacks) -> f64 {
    let weights = || stacks.amounts.values().map(|amount| amount.total);
    let smallest = weights().fold(MAX_WEIGHT, f64::min);
    let is_common = weights().filter(|&weight| weight == smallest).count() >= SINGLE_SAMPLE_STACKS;
    let divides_all = weights().all(|weight| weight % smallest == 0.0);
    if is_common && divides_all { smallest } else { smallest.min(1.0) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_is_not_taken_for_stacks() {
        assert!(recognises(b"# by hand\nmain;parse 12\r\nmain 3.5\nmain;cut_sh"));
        let trace = "version = 6\ncpus=2\n a-1 [000] 5.1: sched_waking: comm=b pid=2 prio=120\n";
        assert!(!recognises(trace.as_bytes()));
        assert!(!recognises(b""));
    }

    #[test]
    fn lines_without_a_weight_are_counted() {
        let text = "\u{feff}a;b 2\r\n\na;b\t3\ra;c\na;d -1\na;e NaN\n";
        let profile = read(text.as_bytes()).unwrap();
        assert_eq!(profile.stacks.amounts.len(), 1);
        assert_eq!((profile.stacks.total(), profile.unread_lines), (5.0, 3));
    }

    #[test]
    fn an_endless_line_is_refused() {
        let error = read(std::io::repeat(b'a')).unwrap_err();
        assert!(error.to_string().contains("longer than 4 MiB"), "{error}");
    }
}
