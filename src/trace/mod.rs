//! Files as sources: peeka's own recordings, perf.data, and the text of perf, ftrace and trace-cmd.

mod audit;
mod flaws;
mod import;
mod perf;
pub mod recording;
mod replay;
mod roamers;
mod scene;
mod selection;
mod state;
mod text;

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::model::text::printable;
use crate::model::{Cpu, Event, Feed, Header, Request, Tid, Timestamp, Window};
use audit::Audited;
use replay::Replay;

/// Events per read: few enough to stay in the first-level cache on their way to a report.
const BATCH_EVENTS: usize = 128;

/// The kernel's own limits, NR_CPUS and PID_MAX_LIMIT. They bound the tables kept per id.
const LAST_CPU: Cpu = Cpu(8191);
const LAST_TID: Tid = Tid(1 << 22);

/// What files that are no capture begin with, and how to make one of them.
const OTHER_FORMATS: [(&[u8], &str); 7] = [
    (b"\x17\x08Dtracing", "this is trace-cmd's binary file; pipe `trace-cmd report -t` into -i -"),
    (b"2ELIFREP", "this perf.data is big-endian; pipe `perf script --ns` into -i -"),
    (b"\x1f\x8b", "this file is compressed; pipe `zcat` into -i -"),
    (b"\x28\xb5\x2f\xfd", "this file is compressed; pipe `zstdcat` into -i -"),
    (b"\xfd7zXZ", "this file is compressed; pipe `xzcat` into -i -"),
    (b"BZh9", "this file is compressed; pipe `bzcat` into -i -"),
    (b"PK\x03\x04", "this is a zip archive; unpack it first"),
];

/// The events of one file, in time order.
trait Source {
    fn header(&self) -> &Header;

    /// Appends the next events, and tells whether more may follow.
    fn read(&mut self, events: &mut Vec<Event>) -> Result<bool>;

    /// Leaves the remaining events unread, but learns what the file says after them.
    fn skip_to_summary(&mut self) -> Result<()> {
        Ok(())
    }

    /// What the file has told of itself so far.
    fn summary(&self) -> Summary;
}

/// What is known of a capture only after its events.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Summary {
    end: Timestamp,
    /// The writer's own count, which may include losses that have no event.
    lost_events: u64,
    untracked_tasks: u64,
    unread_lines: u64,
    notices: Vec<String>,
    /// The losses that have no event, for a reader that does not see them all.
    untimed_losses: u64,
}

/// Replays the part of a file that lies within `time`. The path `-` is standard input.
pub fn open(path: &Path, request: &Request, time: Window) -> Result<Box<dyn Feed>> {
    let (name, file) = if path == Path::new("-") {
        ("standard input".to_owned(), io::stdin().as_fd().try_clone_to_owned().map(File::from))
    } else {
        (printable(&path.to_string_lossy()).into_owned(), File::open(path))
    };
    let file = file.with_context(|| format!("cannot open {name}"))?;
    replay(file, request, time).with_context(|| format!("cannot read {name}"))
}

/// As [`open`], for any bytes. Seeking may fail, as it does on a pipe.
pub fn replay(
    input: impl Read + Seek + 'static,
    request: &Request,
    time: Window,
) -> Result<Box<dyn Feed>> {
    Ok(Box::new(Replay::new(recognise(input, request, time)?, request, time)))
}

fn recognise(
    mut input: impl Read + Seek + 'static,
    request: &Request,
    time: Window,
) -> Result<Box<dyn Source>> {
    let mut head = Vec::new();
    input.by_ref().take(16).read_to_end(&mut head)?;
    if head.is_empty() {
        bail!("it is empty");
    }
    if let Some((_, remedy)) = OTHER_FORMATS.iter().find(|(magic, _)| head.starts_with(magic)) {
        bail!("{remedy}");
    }
    Ok(if head.starts_with(perf::MAGIC) {
        let reader = perf::Reader::new(&head, input)?;
        let flaws = reader.flaws();
        Box::new(Audited::new(reader, flaws, time.end))
    } else if head.starts_with(recording::MAGIC) {
        Box::new(recording::Reader::new(Cursor::new(head).chain(input), request)?)
    } else {
        let reader = text::Reader::new(Cursor::new(head).chain(input))?;
        let flaws = reader.flaws();
        Box::new(Audited::new(reader, flaws, time.end))
    })
}
