//! Files as sources: peeka's own recordings, and those of perf, ftrace, trace-cmd and Perfetto.

mod audit;
mod bytes;
mod flaws;
mod import;
mod input;
mod needs;
mod perf;
mod perfetto;
pub mod recording;
mod replay;
mod roamers;
mod sampling;
mod scene;
mod selection;
mod state;
mod text;
mod trace_cmd;
mod tracepoints;
mod unpack;
mod unsorted;
mod waits;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use crate::model::text::printable;
use crate::model::{Cpu, Event, Feed, Header, Request, Tid, Timestamp, Window};
use audit::Audited;
use flaws::Flaws;
use input::Input;
use needs::Needs;
use perf::Origin;
pub use perfetto::is_trace as is_perfetto_trace;
use replay::Replay;
use unpack::{Compression, Unpacking};
use waits::WithWaitStacks;

/// Events per read: few enough to stay in the first-level cache on their way to a report.
const BATCH_EVENTS: usize = 128;

/// The kernel's own limits, NR_CPUS and PID_MAX_LIMIT. They bound the tables kept per id.
const LAST_CPU: Cpu = Cpu(8191);
const LAST_TID: Tid = Tid(1 << 22);

/// What files that are no capture begin with, and how to make one of them.
const OTHER_FORMATS: [(&[u8], &str); 4] = [
    (b"2ELIFREP", "this perf.data is big-endian; pipe `perf script --ns` into -i -"),
    (b"BZh9", "this file is compressed with bzip2; pipe `bzcat` into -i -"),
    (b"\x04\x22\x4d\x18", "this file is compressed with lz4; pipe `lz4cat` into -i -"),
    (b"PK\x03\x04", "this is a zip archive; unpack it first"),
];
const TAR_MAGIC_OFFSET: usize = 257;
const TAR_MAGICS: [&[u8]; 2] = [b"ustar\0", b"ustar  \0"];

const CUT_SHORT: &str = "its compressed data is cut short";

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
    let mut origin = Origin::default();
    let (name, file) = if path == Path::new("-") {
        ("standard input".to_owned(), io::stdin().as_fd().try_clone_to_owned().map(File::from))
    } else {
        let name = printable(&path.to_string_lossy()).into_owned();
        let mut path = path.to_owned();
        if path.is_dir() {
            path.push(perf::MAIN_FILE);
            ensure!(
                path.is_file(),
                "cannot read {name}: it is a directory, and not one of `perf record --threads`"
            );
        }
        if path.ends_with(perf::MAIN_FILE) {
            origin.directory = Some(path.with_file_name("."));
        }
        (name, File::open(path))
    };
    let file = file.with_context(|| format!("cannot open {name}"))?;
    let metadata = file.metadata().ok().filter(|metadata| metadata.is_file());
    origin.written = metadata.and_then(|metadata| metadata.modified().ok());
    replay_from(file, origin, request, time).with_context(|| format!("cannot read {name}"))
}

/// As [`open`], for any bytes. Seeking may fail, as it does on a pipe.
#[cfg(any(test, fuzzing))]
pub fn replay(
    input: impl Read + Seek + 'static,
    request: &Request,
    time: Window,
) -> Result<Box<dyn Feed>> {
    replay_from(input, Origin::default(), request, time)
}

/// Gives `read` the bytes of a file that is no capture, unpacked if they are compressed. It must
/// have its own limit on how much it reads.
pub fn read_unpacked<T>(
    stream: Box<dyn Read>,
    read: impl FnOnce(&mut dyn Read) -> Result<T>,
) -> Result<T> {
    let input = Input::of_stream(stream)?;
    let Some(compression) = Compression::of(&input.head) else {
        return read(&mut input.into_stream());
    };
    let (input, unpacking) = unpack::unpack(input, compression)?;
    unpacking.allow_any_expansion();
    let result = read(&mut input.into_stream());
    ensure!(!unpacking.is_cut_short(), CUT_SHORT);
    result
}

fn replay_from(
    file: impl Read + Seek + 'static,
    origin: Origin,
    request: &Request,
    time: Window,
) -> Result<Box<dyn Feed>> {
    let input = Input::of_file(file)?;
    let Some(compression) = Compression::of(&input.head) else {
        let source = recognise(input, origin, None, request, time)?;
        return Ok(Box::new(Replay::new(source, request, time)));
    };
    let (input, unpacking) = unpack::unpack(input, compression)?;
    ensure!(!(input.head.is_empty() && unpacking.is_cut_short()), CUT_SHORT);
    let source = match recognise(input, origin, Some(&unpacking), request, time) {
        Err(error) if unpacking.is_cut_short() => return Err(error.context(CUT_SHORT)),
        source => source?,
    };
    Ok(Box::new(Replay::new(Box::new(Compressed { source, unpacking }), request, time)))
}

fn recognise(
    input: Input,
    origin: Origin,
    unpacking: Option<&Unpacking>,
    request: &Request,
    time: Window,
) -> Result<Box<dyn Source>> {
    let head = &input.head[..];
    refuse_other_formats(head)?;
    let needs = Needs::of(request);
    if head.starts_with(recording::MAGIC) {
        return Ok(Box::new(recording::Reader::new(input.into_stream(), request)?));
    }
    if head.starts_with(perf::MAGIC) {
        let reader = perf::Reader::new(input, origin, needs)?;
        let flaws = reader.flaws();
        return Ok(imported(reader, flaws, request, time));
    }
    let (reader, flaws) = if head.starts_with(trace_cmd::MAGIC) {
        trace_cmd::read(input)?
    } else if perfetto::is_trace(head) {
        perfetto::read(input)?
    } else {
        if let Some(unpacking) = unpacking {
            unpacking.allow_any_expansion();
        }
        text::read(input, needs)?
    };
    Ok(imported(reader, flaws, request, time))
}

fn refuse_other_formats(head: &[u8]) -> Result<()> {
    ensure!(!head.is_empty(), "it is empty");
    if let Some((_, remedy)) = OTHER_FORMATS.iter().find(|(magic, _)| head.starts_with(magic)) {
        bail!("{remedy}");
    }
    ensure!(Compression::of(head).is_none(), "it is compressed twice; unpack it once");
    let after_name = head.get(TAR_MAGIC_OFFSET..).unwrap_or_default();
    let is_tar = TAR_MAGICS.iter().any(|magic| after_name.starts_with(magic));
    ensure!(!is_tar, "this is a tar archive; unpack it first");
    Ok(())
}

/// Adds what another tool's file needs before a report can trust it.
fn imported(
    reader: impl Source + 'static,
    flaws: Flaws,
    request: &Request,
    time: Window,
) -> Box<dyn Source> {
    let audited = Audited::new(reader, flaws, time.end);
    if audited.header().contents.wait_samples {
        Box::new(WithWaitStacks::new(audited, request.ready))
    } else {
        Box::new(audited)
    }
}

/// A file that is read through its compression.
struct Compressed {
    source: Box<dyn Source>,
    unpacking: Rc<Unpacking>,
}

impl Source for Compressed {
    fn header(&self) -> &Header {
        self.source.header()
    }

    fn read(&mut self, events: &mut Vec<Event>) -> Result<bool> {
        self.source.read(events)
    }

    fn skip_to_summary(&mut self) -> Result<()> {
        self.source.skip_to_summary()
    }

    fn summary(&self) -> Summary {
        let mut summary = self.source.summary();
        if self.unpacking.is_cut_short() {
            summary.notices.push("The compressed data of this file is cut short.".into());
        }
        summary
    }
}
