//! The gzipped protocol buffer that `go tool pprof` reads.

use std::io::{self, Write};
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use rustc_hash::FxHashMap;

use super::activity_name;
use crate::analysis::profile::{Entry, Period, Profile};
use crate::known_frames::{Brief, reason_of};
use crate::model::text::printable;
use crate::model::{Activity, Capture, Frame, Header, Timestamp};

/// The fields of pprof's profile.proto that are written. Strings are indexes into the string
/// table, and ids count from 1.
mod proto {
    use prost::Message;

    #[derive(Message)]
    pub struct Profile {
        #[prost(message, repeated, tag = 1)]
        pub sample_types: Vec<ValueType>,
        #[prost(message, repeated, tag = 2)]
        pub samples: Vec<Sample>,
        #[prost(message, repeated, tag = 3)]
        pub mappings: Vec<Mapping>,
        #[prost(message, repeated, tag = 4)]
        pub locations: Vec<Location>,
        #[prost(message, repeated, tag = 5)]
        pub functions: Vec<Function>,
        #[prost(string, repeated, tag = 6)]
        pub strings: Vec<String>,
        /// From the Unix epoch to the start. It is 0 if that is unknown.
        #[prost(uint64, tag = 9)]
        pub time_nanos: u64,
        #[prost(uint64, tag = 10)]
        pub duration_nanos: u64,
        #[prost(message, optional, tag = 11)]
        pub period_type: Option<ValueType>,
        #[prost(uint64, tag = 12)]
        pub period: u64,
    }

    #[derive(Clone, Copy, Message)]
    pub struct ValueType {
        #[prost(uint64, tag = 1)]
        pub name: u64,
        #[prost(uint64, tag = 2)]
        pub unit: u64,
    }

    #[derive(Message)]
    pub struct Sample {
        #[prost(uint64, repeated, tag = 1)]
        pub locations: Vec<u64>,
        #[prost(uint64, repeated, tag = 2)]
        pub values: Vec<u64>,
        #[prost(message, repeated, tag = 3)]
        pub labels: Vec<Label>,
    }

    #[derive(Message)]
    pub struct Label {
        #[prost(uint64, tag = 1)]
        pub key: u64,
        #[prost(uint64, tag = 2)]
        pub text: u64,
    }

    #[derive(Message)]
    pub struct Mapping {
        #[prost(uint64, tag = 1)]
        pub id: u64,
        #[prost(uint64, tag = 5)]
        pub filename: u64,
        #[prost(uint64, tag = 6)]
        pub build_id: u64,
        /// Keeps pprof from looking for the binary.
        #[prost(bool, tag = 7)]
        pub has_functions: bool,
    }

    #[derive(Message)]
    pub struct Location {
        #[prost(uint64, tag = 1)]
        pub id: u64,
        #[prost(uint64, tag = 2)]
        pub mapping: u64,
        #[prost(message, repeated, tag = 4)]
        pub lines: Vec<Line>,
    }

    #[derive(Message)]
    pub struct Line {
        #[prost(uint64, tag = 1)]
        pub function: u64,
        #[prost(uint32, tag = 2)]
        pub line: u32,
    }

    #[derive(Message)]
    pub struct Function {
        #[prost(uint64, tag = 1)]
        pub id: u64,
        #[prost(uint64, tag = 2)]
        pub name: u64,
        #[prost(uint64, tag = 4)]
        pub filename: u64,
        #[prost(uint32, tag = 5)]
        pub start_line: u32,
    }
}

pub fn write(
    out: &mut dyn Write,
    profile: &Profile,
    header: &Header,
    capture: &Capture,
) -> io::Result<()> {
    let mut tables = Tables::default();
    tables.string("");
    // pprof names a profile after its first mapping.
    if let Some(frame) = profile.entries.iter().find_map(|entry| outermost_own(profile, entry)) {
        tables.mapping(frame);
    }
    let measure = match (&profile.period, profile.has_waits) {
        (None, _) => tables.value_type("off_cpu", "nanoseconds"),
        (Some(_), true) => tables.value_type("wall", "nanoseconds"),
        (Some(Period::Time(_)), false) => tables.value_type("cpu", "nanoseconds"),
        (Some(Period::Events { name, .. }), false) => tables.value_type(name, "count"),
    };
    let samples = (!profile.has_waits).then(|| tables.value_type("samples", "count"));

    for entry in &profile.entries {
        let calls = profile.frames(entry).split_inclusive(|frame| !frame.inlined);
        let locations: Vec<_> = calls.map(|frames| tables.location(frames)).collect();
        for (activity, weight) in profile.parts(entry) {
            let values = samples.map(|_| entry.samples).into_iter().chain([weight]).collect();
            let labels = tables.labels(entry, activity);
            let sample = proto::Sample { locations: locations.clone(), values, labels };
            tables.message.samples.push(sample);
        }
    }
    let mut message = tables.message;
    message.sample_types = samples.into_iter().chain([measure]).collect();
    let Timestamp(start) = capture.window.start;
    let date = header.wall_clock_offset.and_then(|offset| start.checked_add_signed(offset));
    message.time_nanos = date.unwrap_or_default();
    message.duration_nanos = capture.window.length().0;
    message.period_type = Some(measure);
    message.period = profile.period.as_ref().map_or(1, Period::weight);

    let mut gzip = GzEncoder::new(out, Compression::default());
    gzip.write_all(&message.encode_to_vec())?;
    gzip.try_finish()
}

fn outermost_own<'a>(profile: &Profile, entry: &'a Entry) -> Option<&'a Frame> {
    let frames = profile.frames(entry);
    let name = *Brief::of(frames).calls.last()?;
    frames.iter().map(|frame| &**frame).find(|frame| frame.name == name && entry.stack.is_some())
}

/// A message under construction, with the ids of what it already holds.
#[derive(Default)]
struct Tables<'a> {
    message: proto::Profile,
    strings: FxHashMap<String, u64>,
    /// By file name and build id.
    mappings: FxHashMap<(u64, u64), u64>,
    functions: FxHashMap<(u64, u64), u64>,
    locations: FxHashMap<&'a [Arc<Frame>], u64>,
}

impl<'a> Tables<'a> {
    fn string(&mut self, text: &str) -> u64 {
        let strings = &mut self.message.strings;
        *self.strings.entry(text.into()).or_insert_with(|| {
            strings.push(printable(text).into_owned());
            strings.len() as u64 - 1
        })
    }

    fn value_type(&mut self, name: &str, unit: &str) -> proto::ValueType {
        proto::ValueType { name: self.string(name), unit: self.string(unit) }
    }

    fn labels(&mut self, entry: &Entry, activity: Activity) -> Vec<proto::Label> {
        let thread = &entry.thread;
        let labels = [
            ("thread", Some(thread.comm.clone())),
            ("tid", thread.tid.is_thread().then(|| thread.tid.to_string())),
            ("pid", thread.pid.map(|pid| pid.to_string())),
            ("cgroup", thread.cgroup.as_ref().map(|cgroup| cgroup.path.clone())),
            ("state", Some(activity_name(activity).into())),
            ("reason", Some(reason_of(activity, entry.stack.as_deref()).into())),
        ];
        let label = |(key, text): (_, Option<String>)| {
            Some(proto::Label { text: self.string(&text?), key: self.string(key) })
        };
        labels.into_iter().filter_map(label).collect()
    }

    fn mapping(&mut self, frame: &Frame) -> u64 {
        let filename = self.string(&frame.module);
        let build_id = self.string(frame.build_id.as_deref().unwrap_or_default());
        *self.mappings.entry((filename, build_id)).or_insert_with(|| {
            let id = self.message.mappings.len() as u64 + 1;
            let mapping = proto::Mapping { id, filename, build_id, has_functions: true };
            self.message.mappings.push(mapping);
            id
        })
    }

    fn function(&mut self, frame: &Frame) -> u64 {
        let name = self.string(&frame.name);
        let filename = self.string(frame.file.as_deref().unwrap_or_default());
        *self.functions.entry((name, filename)).or_insert_with(|| {
            let id = self.message.functions.len() as u64 + 1;
            let start_line = frame.definition_line.unwrap_or_default();
            self.message.functions.push(proto::Function { id, name, filename, start_line });
            id
        })
    }

    /// `frames` are those of one address: inlined calls, then their host.
    fn location(&mut self, frames: &'a [Arc<Frame>]) -> u64 {
        if let Some(&id) = self.locations.get(frames) {
            return id;
        }
        let id = self.message.locations.len() as u64 + 1;
        let line = |frame: &Arc<Frame>| proto::Line {
            function: self.function(frame),
            line: frame.line.unwrap_or_default(),
        };
        let lines = frames.iter().map(line).collect();
        let mapping = self.mapping(&frames[0]);
        self.message.locations.push(proto::Location { id, mapping, lines });
        self.locations.insert(frames, id);
        id
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::analysis::profile::fixtures::{bank, capture};

    #[test]
    fn samples_keep_their_weights_leaves_and_program() {
        let (mut file, mut bytes) = (Vec::new(), Vec::new());
        write(&mut file, &bank().on_cpu(), &Header::default(), &capture()).unwrap();
        flate2::read::GzDecoder::new(&file[..]).read_to_end(&mut bytes).unwrap();
        let message = proto::Profile::decode(&bytes[..]).unwrap();

        let lightest = message.samples.last().unwrap();
        assert_eq!(lightest.values, [30, 300_000_000]);
        let leaf = &message.locations[lightest.locations[0] as usize - 1];
        let function = &message.functions[leaf.lines[0].function as usize - 1];
        assert_eq!(message.strings[function.name as usize], "checksum");
        assert_eq!(message.strings[message.mappings[0].filename as usize], "/bin/bank");
    }
}
