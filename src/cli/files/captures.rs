//! Recognises the files that hold a capture, and keeps them from harm.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};

use super::draft::path_in_proc;
use super::identity::FileId;
use super::place::Entry;
use crate::cli::messages::{usage, warn};
use crate::model::Timestamp;
use crate::render::perfetto::EXPORT_MARK;
use crate::trace::{is_perfetto_trace, recording};

/// Enough to get past the header of `perf script --header` on a large machine.
const HEAD_BYTES: u64 = 1 << 20;

/// What peeka's recordings begin with, perf.data in both byte orders, and trace-cmd's file.
const BINARY_CAPTURES: [&[u8]; 4] =
    [recording::MAGIC, b"PERFILE2", b"2ELIFREP", b"\x17\x08Dtracing"];
const GZIP: &[u8] = b"\x1f\x8b";
/// zstd, xz, bzip2 and zip. No report is written in these, so they are not worth unpacking.
const OTHER_ARCHIVES: [&[u8]; 4] = [b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh", b"PK\x03\x04"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaptureKind {
    Binary,
    /// As from `perf script`, ftrace, `trace-cmd report` or `peeka sched script`.
    Text,
    /// It may hold one.
    Archive,
}

impl CaptureKind {
    /// Judges by the first bytes, so a capture that is damaged or refused still counts.
    pub fn of(file: impl Read) -> io::Result<Option<Self>> {
        let mut head = Vec::new();
        file.take(HEAD_BYTES).read_to_end(&mut head)?;
        if !head.starts_with(GZIP) {
            return Ok(Self::of_head(&head));
        }
        // A pprof profile is gzipped too. The head ends within the stream, which is an error.
        let mut unpacked = Vec::new();
        let _ = flate2::read::GzDecoder::new(&head[..]).take(HEAD_BYTES).read_to_end(&mut unpacked);
        Ok(Self::of_head(&unpacked).map(|_| Self::Archive))
    }

    fn of_head(head: &[u8]) -> Option<Self> {
        // An export can be made again from its capture.
        if head.starts_with(EXPORT_MARK) {
            return None;
        }
        if BINARY_CAPTURES.iter().any(|magic| head.starts_with(magic)) || is_perfetto_trace(head) {
            return Some(Self::Binary);
        }
        if OTHER_ARCHIVES.iter().any(|magic| head.starts_with(magic)) {
            return Some(Self::Archive);
        }
        // Without its zeros, UTF-16 reads as ASCII.
        let text = String::from_utf8_lossy(head).replace('\0', "");
        text.lines().any(is_traced_event).then_some(Self::Text)
    }

    /// The error for a report that would replace it.
    pub fn refusal(self, path: &Path) -> anyhow::Error {
        let what = match self {
            Self::Binary => "holds a capture",
            Self::Text => "holds a capture, as text",
            Self::Archive => "is an archive that may hold a capture",
        };
        usage(format!("{path:?} {what}; give -o another name, or remove the file"))
    }
}

/// Every tracer prints `86401.739038: sched_switch:`, and perf may put its period in between.
/// In latency-format the time is `739us+:` or `739us :`.
fn is_traced_event(line: &str) -> bool {
    let is_time = |word: &&str| {
        let time = word.strip_suffix(':').filter(|time| time.contains('.'));
        let micros = word.split_once("us").filter(|(_, mark)| mark.len() <= 2);
        time.is_some_and(|time| time.parse::<Timestamp>().is_ok())
            || micros.is_some_and(|(micros, _)| micros.parse::<u64>().is_ok())
    };
    let mut words = line.split_whitespace();
    words.find(is_time).is_some()
        && words.take(2).any(|word| word.starts_with("sched") && word.ends_with(':'))
}

/// The error for output that would go to the file that is being read.
pub(super) fn is_the_input(path: &Path) -> anyhow::Error {
    match path == Path::new("-") {
        true => usage("standard output is the input; redirect it elsewhere"),
        false => usage(format!("{path:?} is the input; give -o another name")),
    }
}

/// Fails if an open descriptor leads to the input, or to a binary capture.
pub fn check_stream(stream: &File, path: &Path, input: Option<FileId>) -> Result<()> {
    if input.is_some() && input == FileId::of_open(stream) {
        return Err(is_the_input(path));
    }
    if !stream.metadata()?.is_file() {
        return Ok(());
    }
    // Text takes no harm from more text at its end.
    match File::open(path_in_proc(stream)).and_then(CaptureKind::of) {
        Ok(Some(kind @ CaptureKind::Binary)) => Err(kind.refusal(path)),
        _ => Ok(()),
    }
}

/// Moves the file at `entry` to NAME.old, and says so. What has that name moves on to the first
/// unused of NAME.old.1, NAME.old.2 and so on. If that is the `input`, it stays where it is, and
/// the file itself takes the number.
pub fn keep_as_old(entry: &Entry, input: Option<FileId>) -> Result<()> {
    if entry.status()?.is_none_or(|status| status.st_size == 0) {
        return Ok(());
    }
    let old = entry.with_added_extension("old");
    let (path, old_path) = (entry.path(), old.path());
    let failure = || format!("cannot keep {path:?} as {old_path:?}; give -o another name");
    match old.status().with_context(failure)? {
        None => {
            entry.move_to(&old).with_context(failure)?;
            warn(format!("moved {path:?} to {old_path:?}"));
        }
        Some(status) if input == Some(FileId::of(&status)) => {
            let numbered = entry.move_to_numbered(&old).with_context(failure)?;
            warn(format!("moved {path:?} to {:?}", numbered.path()));
        }
        Some(_) => {
            let numbered = old.move_to_numbered(&old).with_context(failure)?;
            warn(format!("moved {old_path:?} to {:?}", numbered.path()));
            entry.move_to(&old).with_context(failure)?;
            warn(format!("moved {path:?} to {old_path:?}"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_any_tracer_is_an_event_and_a_row_of_a_report_is_not() {
        for event in [
            "Web Content   812/815 [001]  86401.739038:  1 sched:sched_switch: prev_comm=a",
            "> cat-815 ( 812) [001] d.h2. 86401.739038: sched_waking: comm=b pid=2",
            "cat-815   1d.h2. 86401.739038123: sched_switch: a:1 [120] S ==> b:2 [120]",
            "cat-815   1d.h2.  739us : sched_waking: comm=b pid=2",
        ] {
            assert!(is_traced_event(event), "{event}");
        }
        for row in [
            "    1857.322312 [0001]  sched_switch:[806]   0.235  0.235  0.769",
            " *A0           430.488013 secs A0 => sched_switch::806",
            "Window 1.000000 to 2.000000 (1.00 s), text, delay from sched_wakeup.",
        ] {
            assert!(!is_traced_event(row), "{row}");
        }
    }
}
