//! Writes made-up events as a perf.data, by the kernel's perf.data-file-format.txt.

use std::path::Path;

use super::story::{NAMES, PID, Traced, What};

const TRACEPOINTS: [&str; 4] =
    ["sched_switch", "sched_waking", "sched_wakeup", "sched_migrate_task"];
const ATTR_BYTES: usize = 64;
/// TID, TIME, CPU, RAW and IDENTIFIER.
const SAMPLE_TYPE: u64 = 1 << 1 | 1 << 2 | 1 << 7 | 1 << 10 | 1 << 16;
const CALL_CHAIN: u64 = 1 << 5;
const CONTEXT_USER: u64 = (-512_i64).cast_unsigned();
const SAMPLE_ID_ALL: u64 = 1 << 18;
const FEATURE_TRACING_DATA: u64 = 1 << 1;

const LOST: u32 = 2;
const COMM: u32 = 3;
const SAMPLE: u32 = 9;
const MMAP2: u32 = 10;
const HEADER_ATTR: u32 = 64;
const HEADER_TRACING_DATA: u32 = 66;
const FINISHED_ROUND: u32 = 68;
const COMPRESSED: u32 = 81;

#[derive(Clone, Copy, Default)]
pub struct PerfFile {
    pub pipe: bool,
    pub compressed: bool,
    /// The bytes that a vendor's kernel has added to the fields that all events share.
    pub shift: usize,
    /// So many events are reported lost after the first round.
    pub lost: u64,
}

/// The user stacks of the events, which lie in one program.
pub struct Chains<'a> {
    pub program: &'a Path,
    pub build_id: Vec<u8>,
    pub loaded_at: u64,
    /// The leaf comes first.
    pub chain_of: &'a dyn Fn(&Traced) -> Vec<u64>,
}

impl Chains<'_> {
    fn mapping(&self, trailer: Vec<u8>) -> Vec<u8> {
        let place = words(&[pair(PID, PID), self.loaded_at, 1 << 24, 0]);
        let build_id =
            padded([&[self.build_id.len() as u8, 0, 0, 0], &self.build_id[..]].concat(), 32);
        let path = padded(format!("{}\0", self.program.display()).into(), 8);
        let mut mapping = record(MMAP2, &[place, build_id, path, trailer].concat());
        // It is in user space, and has a build id.
        mapping[4..6].copy_from_slice(&(2_u16 | 1 << 14).to_le_bytes());
        mapping
    }
}

pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn pair(low: impl Into<i64>, high: impl Into<i64>) -> u64 {
    (low.into() | high.into() << 32) as u64
}

fn record(kind: u32, body: &[u8]) -> Vec<u8> {
    [&words(&[u64::from(kind) | (8 + body.len() as u64) << 48]), body].concat()
}

pub fn padded(mut bytes: Vec<u8>, multiple: usize) -> Vec<u8> {
    bytes.resize(bytes.len().next_multiple_of(multiple), 0);
    bytes
}

pub fn id_of(tracepoint: &str) -> u64 {
    300 + TRACEPOINTS.iter().position(|name| *name == tracepoint).unwrap() as u64
}

fn attr(id: u64, has_chains: bool) -> Vec<u8> {
    let sample_type = SAMPLE_TYPE | if has_chains { CALL_CHAIN } else { 0 };
    words(&[pair(2, ATTR_BYTES as u32), id, 1, sample_type, 0, SAMPLE_ID_ALL, 0, 0])
}

impl PerfFile {
    pub fn write(self, events: &[Traced]) -> Vec<u8> {
        self.write_with(events, None)
    }

    pub fn write_with(self, events: &[Traced], chains: Option<&Chains>) -> Vec<u8> {
        let (data, formats) = (self.data(events, chains), self.tracing_data(events));
        let attr = |id| attr(id, chains.is_some());
        let ids = TRACEPOINTS.map(id_of);
        if self.pipe {
            let attrs = ids.map(|id| record(HEADER_ATTR, &[attr(id), words(&[id])].concat()));
            let announcement = record(HEADER_TRACING_DATA, &words(&[formats.len() as u64]));
            let head = [b"PERFILE2".to_vec(), words(&[16])].concat();
            return [head, attrs.concat(), announcement, formats, data].concat();
        }
        let (ids_at, entry, count) = (104, ATTR_BYTES as u64 + 16, ids.len() as u64);
        let attrs_at = ids_at + 8 * count;
        let (data_at, data_size) = (attrs_at + entry * count, data.len() as u64);
        let sections = [104, entry, attrs_at, entry * count, data_at, data_size, 0, 0];
        let head =
            [b"PERFILE2".to_vec(), words(&sections), words(&[FEATURE_TRACING_DATA, 0, 0, 0])];
        let attrs = ids.map(|id| [attr(id), words(&[ids_at + 8 * (id - ids[0]), 8])].concat());
        let features = words(&[data_at + data_size + 16, formats.len() as u64]);
        [head.concat(), words(&ids), attrs.concat(), data, features, formats].concat()
    }

    /// As perf does, each round has one CPU's events and then the other's.
    fn data(self, events: &[Traced], chains: Option<&Chains>) -> Vec<u8> {
        let trailer = |cpu| words(&[0, 0, cpu, id_of("sched_switch")]);
        let mut data = chains.map(|chains| chains.mapping(trailer(0))).unwrap_or_default();
        for (tid, name) in (PID..).zip(NAMES) {
            let name = padded(format!("{name}\0").into(), 8);
            data.extend(record(COMM, &[words(&[pair(PID, tid)]), name, trailer(0)].concat()));
        }
        for (number, round) in events.chunks(25).enumerate() {
            let mut round = round.to_vec();
            round.sort_by_key(|event| 1 - event.cpu);
            data.extend(round.iter().flat_map(|event| self.sample(event, chains)));
            if number == 0 && self.lost > 0 {
                data.extend(record(LOST, &[words(&[0, self.lost]), trailer(1)].concat()));
            }
            data.extend(record(FINISHED_ROUND, &[]));
        }
        if !self.compressed {
            return data;
        }
        let packed = zstd::encode_all(&data[..], 1).unwrap();
        packed.chunks(500).flat_map(|part| record(COMPRESSED, part)).collect()
    }

    /// The tracepoint's data.
    pub fn raw(self, event: &Traced) -> Vec<u8> {
        self.fields(event).into_iter().flat_map(|(_, bytes)| bytes).collect()
    }

    fn sample(self, event: &Traced, chains: Option<&Chains>) -> Vec<u8> {
        let raw = self.raw(event);
        let (ids, id) = (pair(event.pid(), event.current), id_of(event.tracepoint()));
        let mut head = words(&[id, ids, event.micros * 1_000, event.cpu as u64]);
        if let Some(chains) = chains {
            let chain = (chains.chain_of)(event);
            head.extend([words(&[chain.len() as u64 + 1, CONTEXT_USER]), words(&chain)].concat());
        }
        record(SAMPLE, &padded([head, (raw.len() as u32).to_le_bytes().into(), raw].concat(), 8))
    }

    /// Each field's declaration and value.
    fn fields(self, event: &Traced) -> Vec<(String, Vec<u8>)> {
        let int = |name: &str, value: i32| (format!("int {name}"), value.to_le_bytes().to_vec());
        let task = |prefix: &str, tid| {
            let comm = (format!("char {prefix}comm[16]"), padded(event.name(tid).into(), 16));
            [comm, int(&format!("{prefix}pid"), tid), int(&format!("{prefix}prio"), 120)]
        };
        let mut fields = vec![
            ("unsigned short common_type".into(), vec![0; 2]),
            ("unsigned char common_flags".into(), vec![8 * u8::from(event.in_interrupt)]),
            ("unsigned char common_preempt_count".into(), vec![2]),
            int("common_pid", event.current),
            (format!("char common_vendor[{}]", self.shift), vec![0xff; self.shift]),
        ];
        let cpu = event.cpu as i32;
        if let What::Switch(_, state) = event.what {
            fields.extend(task("prev_", event.current));
            fields.push(("long prev_state".into(), words(&[state])));
            fields.extend(task("next_", event.subject));
        } else {
            fields.extend(task("", event.subject));
            fields.extend(match event.what {
                What::Migration => vec![int("orig_cpu", 1 - cpu), int("dest_cpu", cpu)],
                _ => vec![int("target_cpu", cpu)],
            });
        }
        fields
    }

    fn tracing_data(self, events: &[Traced]) -> Vec<u8> {
        let mut data = b"\x17\x08Dtracing0.6\0\0\x08\0\x10\0\0".to_vec();
        data.extend(b"header_page\0\0\0\0\0\0\0\0\0header_event\0\0\0\0\0\0\0\0\0");
        data.extend(self.formats(events));
        padded(data, 8)
    }

    /// The descriptions of ftrace's own events, which are none, and of the scheduler's.
    pub fn formats(self, events: &[Traced]) -> Vec<u8> {
        let mut data = b"\0\0\0\0\x01\0\0\0sched\0\x04\0\0\0".to_vec();
        for name in TRACEPOINTS {
            let mut text = format!("name: {name}\nID: {}\nformat:\n", id_of(name));
            let example = events.iter().find(|event| event.tracepoint() == name).unwrap();
            let mut offset = 0;
            for (field, value) in self.fields(example) {
                let size = value.len();
                text += &format!("\tfield:{field};\toffset:{offset};\tsize:{size};\tsigned:1;\n");
                if field.contains("common_vendor") {
                    text += "\n";
                }
                offset += size;
            }
            text += "\nprint fmt: __print_flags({ 0x01, \"S\" }, { 0x02, \"D\" })\n";
            data.extend([words(&[text.len() as u64]), text.into()].concat());
        }
        data
    }
}
