//! Reads a pprof profile, once it is unpacked.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use prost::Message;
use rustc_hash::FxHashMap;

use super::amount::Amount;
use super::contents::Profile;
use super::measure::{Measure, Unit};
use super::stacks::{FunctionId, Origin, Stacks};
use crate::model::Nanos;

/// A message takes many times its size once it is decoded.
const MAX_BYTES: u64 = 64 << 20;
/// A sample names whole locations, so a small file could otherwise stand for endless frames.
const MAX_FRAMES: usize = 1 << 27;
const DAMAGED: &str = "this pprof profile is damaged; see whether `go tool pprof` reads it";
/// This is what pprof calls a frame of which it knows nothing.
const UNKNOWN: &str = "<unknown>";

/// The fields of pprof's profile.proto that are read. Strings are indexes into the string table.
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
        #[prost(bytes = "vec", repeated, tag = 6)]
        pub strings: Vec<Vec<u8>>,
        #[prost(int64, tag = 10)]
        pub duration_nanos: i64,
        #[prost(uint64, tag = 14)]
        pub default_sample_type: u64,
    }

    #[derive(Message)]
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
        #[prost(int64, repeated, tag = 2)]
        pub values: Vec<i64>,
    }

    #[derive(Message)]
    pub struct Mapping {
        #[prost(uint64, tag = 1)]
        pub id: u64,
        #[prost(uint64, tag = 5)]
        pub filename: u64,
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
    }

    #[derive(Message)]
    pub struct Function {
        #[prost(uint64, tag = 1)]
        pub id: u64,
        #[prost(uint64, tag = 2)]
        pub name: u64,
    }
}

/// The format has no signature, so this checks that the head is a series of its fields. A Perfetto
/// trace is such a series too, but has only the first field.
pub fn recognises(mut head: &[u8]) -> bool {
    const NUMBER: usize = 0;
    const BYTES: usize = 2;
    let mut has_later_field = false;
    while let Ok(key) = prost::decode_length_delimiter(&mut head) {
        let (field, wire_type) = (key >> 3, key & 7);
        if !matches!((field, wire_type), (1..=6 | 11 | 13, BYTES) | (7..=10 | 12..=15, NUMBER)) {
            return false;
        }
        let Ok(number) = prost::decode_length_delimiter(&mut head) else { break };
        if wire_type == BYTES {
            let Some(rest) = head.get(number..) else { break };
            head = rest;
        }
        has_later_field |= field != 1;
    }
    has_later_field
}

pub fn read(input: impl Read) -> Result<Profile> {
    let mut bytes = Vec::new();
    input.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_BYTES,
        "it unpacks to more than {} MiB; compare a shorter profile",
        MAX_BYTES >> 20
    );
    let message = proto::Profile::decode(&bytes[..]).ok().context(DAMAGED)?;
    let strings: Vec<_> = message.strings.iter().map(|s| String::from_utf8_lossy(s)).collect();
    let strings = Strings { table: strings.iter().map(|text| &**text).collect() };
    let columns = Columns::of(&message, &strings)?;

    let mut stacks = Stacks::default();
    let locations = calls_by_location(&message, &strings, &mut stacks)?;
    let mut frame_count = 0;
    let mut calls = Vec::new();
    for sample in &message.samples {
        calls.clear();
        for location in &sample.locations {
            let calls_there = locations.get(location).context(DAMAGED)?;
            frame_count += calls_there.len();
            ensure!(frame_count <= MAX_FRAMES, "it has too many frames; compare a shorter profile");
            calls.extend(calls_there);
        }
        if calls.is_empty() {
            calls.push(stacks.functions.id_of(UNKNOWN, Origin::Runtime));
        }
        stacks.add(&calls, &columns.amount_of(sample)?)?;
    }
    let length = u64::try_from(message.duration_nanos).ok().filter(|&nanos| nanos > 0).map(Nanos);
    Ok(Profile { measure: columns.measure, length, stacks, unread_lines: 0 })
}

struct Strings<'a> {
    table: Vec<&'a str>,
}

impl<'a> Strings<'a> {
    fn get(&self, index: u64) -> Result<&'a str> {
        self.table.get(index as usize).copied().context(DAMAGED)
    }
}

/// Where a sample has its values.
struct Columns {
    measure: Measure,
    weight: usize,
    /// This turns a weight into the measure's unit.
    factor: f64,
    sample_count: Option<usize>,
}

impl Columns {
    /// As in pprof, the weight is of the profile's default type, or else of its last.
    fn of(message: &proto::Profile, strings: &Strings) -> Result<Self> {
        let types = &message.sample_types;
        let last = types.len().checked_sub(1).context(DAMAGED)?;
        let is_default = |kind: &proto::ValueType| kind.name == message.default_sample_type;
        let weight = types.iter().position(is_default).unwrap_or(last);
        let (unit, factor) = match strings.get(types[weight].unit)? {
            "nanoseconds" => (Unit::Nanoseconds, 1.0),
            "microseconds" => (Unit::Nanoseconds, 1e3),
            "milliseconds" => (Unit::Nanoseconds, 1e6),
            "seconds" => (Unit::Nanoseconds, 1e9),
            "bytes" => (Unit::Bytes, 1.0),
            _ => (Unit::Count, 1.0),
        };
        let counts = |kind: &proto::ValueType| strings.get(kind.unit).is_ok_and(|u| u == "count");
        Ok(Self {
            measure: Measure { name: strings.get(types[weight].name)?.into(), unit },
            weight,
            factor,
            sample_count: types[..=weight].iter().rposition(counts),
        })
    }

    fn amount_of(&self, sample: &proto::Sample) -> Result<Amount> {
        let weight = *sample.values.get(self.weight).context(DAMAGED)?;
        ensure!(weight >= 0, "it has negative values, as a difference has; give the two originals");
        let weight = weight as f64 * self.factor;
        let sample_weight = match self.sample_count {
            Some(column) => weight / sample.values[column].max(1) as f64,
            None => 0.0,
        };
        Ok(Amount::sampled(weight, sample_weight))
    }
}

/// Each location has the calls that were inlined there, and then their host.
fn calls_by_location(
    message: &proto::Profile,
    strings: &Strings,
    stacks: &mut Stacks,
) -> Result<FxHashMap<u64, Vec<FunctionId>>> {
    let mut modules = FxHashMap::default();
    for mapping in &message.mappings {
        modules.insert(mapping.id, strings.get(mapping.filename)?);
    }
    let mut names = FxHashMap::default();
    for function in &message.functions {
        names.insert(function.id, strings.get(function.name)?);
    }
    // This spares a long name from being read again for each of its locations.
    let mut ids = FxHashMap::default();
    let mut locations = FxHashMap::default();
    for location in &message.locations {
        let module = modules.get(&location.mapping).copied().unwrap_or_default();
        let mut functions: Vec<_> = location.lines.iter().map(|line| Some(line.function)).collect();
        if functions.is_empty() {
            functions.push(None);
        }
        let mut calls = Vec::new();
        for function in functions {
            let name = match function {
                Some(function) => names.get(&function).context(DAMAGED)?,
                None => "",
            };
            let id = ids.entry((function, location.mapping)).or_insert_with(|| {
                stacks.functions.id_of(&shown_name(name, module), Origin::of_name(name, module))
            });
            calls.push(*id);
        }
        stacks.check_size()?;
        locations.insert(location.id, calls);
    }
    Ok(locations)
}

/// As in pprof, a function without a name is called after its binary.
fn shown_name(name: &str, module: &str) -> String {
    let file_name = module.rsplit('/').next().unwrap_or_default();
    match (name, file_name) {
        ("", "") => UNKNOWN.into(),
        ("", file_name) => format!("[{file_name}]"),
        (name, _) => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It has one sample, in a function without a name that `main` calls.
    fn message(values: [i64; 2]) -> proto::Profile {
        let strings = ["", "samples", "count", "cpu", "microseconds", "main", "/lib/libz.so"];
        let main = vec![proto::Line { function: 9 }];
        proto::Profile {
            sample_types: [1, 3].map(|name| proto::ValueType { name, unit: name + 1 }).into(),
            samples: vec![proto::Sample { locations: vec![7, 8], values: values.into() }],
            mappings: vec![proto::Mapping { id: 1, filename: 6 }],
            locations: vec![
                proto::Location { id: 7, mapping: 1, lines: Vec::new() },
                proto::Location { id: 8, mapping: 0, lines: main },
            ],
            functions: vec![proto::Function { id: 9, name: 5 }],
            strings: strings.map(Vec::from).into(),
            ..proto::Profile::default()
        }
    }

    #[test]
    fn a_sample_has_its_names_its_time_and_its_noise() {
        let bytes = message([4, 40]).encode_to_vec();
        assert!(recognises(&bytes));
        let stacks = read(&bytes[..]).unwrap().stacks;
        let (calls, amount) = stacks.amounts.iter().next().unwrap();
        let names: Vec<_> = calls.iter().map(|&id| &*stacks.functions.get(id).name).collect();
        assert_eq!(names, ["[libz.so]", "main"]);
        assert_eq!(*amount, Amount::sampled(40_000.0, 10_000.0));
    }

    #[test]
    fn a_difference_and_a_damaged_profile_are_refused() {
        let error_of =
            |message: proto::Profile| read(&message.encode_to_vec()[..]).unwrap_err().to_string();
        assert!(error_of(message([-4, -40])).contains("negative values"));
        assert_eq!(error_of(proto::Profile { locations: Vec::new(), ..message([4, 40]) }), DAMAGED);
    }

    #[test]
    fn a_perfetto_trace_is_not_taken_for_a_profile() {
        assert!(!recognises(b"\x0a\x02\x40\x01\x0a\x02\x40\x02"));
    }
}
