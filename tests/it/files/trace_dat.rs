//! trace-cmd's trace.dat. Made-up events are written in version 6, and trace-cmd itself judges that
//! file and converts it to version 7.

use super::perf_file::{PerfFile, id_of, padded, words};
use super::story::{Traced, story};
use super::text::ftrace;
use super::*;

const PAGE_BYTES: usize = 4096;
const PAGE_HEADER: &str = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n\
                           \tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n\
                           \tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n\
                           \tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;\n";
const EVENTS_PER_PAGE: usize = 20;

const PADDING: u32 = 29;
const LONG_DELTA: u32 = 30;
const ABSOLUTE_TIME: u32 = 31;
const COUNTED_LOSS: u64 = 3 << 30;

#[derive(Clone, Copy)]
pub struct TraceDat {
    /// The bytes that a vendor's kernel has added to each event. Many make it a long record.
    pub shift: usize,
    /// So many events are lost before the second page of CPU 1.
    pub lost: u64,
    pub clock: &'static str,
    /// A second instance of ftrace has the same events.
    pub twice: bool,
}

impl Default for TraceDat {
    fn default() -> Self {
        Self { shift: 0, lost: 0, clock: "local", twice: false }
    }
}

fn halves(numbers: &[u32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

fn sized(text: &str) -> Vec<u8> {
    [words(&[text.len() as u64]), text.into()].concat()
}

impl TraceDat {
    pub fn write(self, events: &[Traced]) -> Vec<u8> {
        let mut file = b"\x17\x08Dtracing6\0\0\x08\0\x10\0\0header_page\0".to_vec();
        file.extend(sized(PAGE_HEADER));
        file.extend([&b"header_event\0"[..], &sized("")].concat());
        file.extend(self.layout().formats(events));
        // The kernel's symbols, its printk formats, the names of tasks, and the number of CPUs.
        file.extend([halves(&[0, 0]), sized(""), halves(&[2])].concat());

        file.extend(b"options  \0\x04\0\0\0\0\0");
        let second_instance_at = 3 * PAGE_BYTES;
        if self.twice {
            file.extend(b"\x03\0\x0d\0\0\0");
            file.extend([&words(&[second_instance_at as u64])[..], b"mine\0"].concat());
        }
        file.extend([0, 0]);
        let cpus = [0, 1].map(|cpu| self.pages(events, cpu));
        let mut data_at = 4 * PAGE_BYTES;
        for instance in 0..=usize::from(self.twice) {
            if instance == 1 {
                file.resize(second_instance_at, 0);
            }
            file.extend(b"flyrecord\0");
            for pages in &cpus {
                file.extend(words(&[data_at as u64, pages.len() as u64]));
                data_at += pages.len();
            }
            file.extend(sized(&format!("[{}] global\n", self.clock)));
        }
        file.resize(4 * PAGE_BYTES, 0);
        file.extend(cpus.concat().repeat(1 + usize::from(self.twice)));
        file
    }

    fn layout(self) -> PerfFile {
        PerfFile { shift: self.shift, ..PerfFile::default() }
    }

    fn pages(self, events: &[Traced], cpu: usize) -> Vec<u8> {
        let own: Vec<_> = events.iter().filter(|event| event.cpu == cpu).collect();
        let mut pages = Vec::new();
        for (number, events) in own.chunks(EVENTS_PER_PAGE).enumerate() {
            let lost = if (cpu, number) == (1, 1) { self.lost } else { 0 };
            // A page may begin long before its first event, but trace-cmd then overlooks a loss.
            let start = events[0].micros * 1_000 - if lost > 0 { 0 } else { 3 << 27 };
            let records = self.records(events, start);
            let commit = records.len() as u64 | if lost > 0 { COUNTED_LOSS } else { 0 };
            let page = [words(&[start, commit]), records, words(&[lost])].concat();
            pages.extend(padded(page, PAGE_BYTES));
        }
        pages
    }

    /// Every way of telling the time has its turn.
    fn records(self, events: &[&Traced], mut now: u64) -> Vec<u8> {
        let split =
            |kind: u32, time: u64| halves(&[kind | (time as u32) << 5, (time >> 27) as u32]);
        let mut records = Vec::new();
        for (index, event) in events.iter().enumerate() {
            let time = event.micros * 1_000;
            let mut delta = time - now;
            if delta >= 1 << 27 {
                records.extend(split(LONG_DELTA, delta));
                delta = 0;
            } else if index == 5 {
                records.extend(split(ABSOLUTE_TIME, time));
                delta = 0;
            } else if index == 9 {
                // A filter has discarded an event.
                records.extend(halves(&[PADDING | 7 << 5, 12, 0, 0]));
                delta -= 7;
            }
            let mut data = padded(self.layout().raw(event), 4);
            data[..2].copy_from_slice(&(id_of(event.tracepoint()) as u16).to_le_bytes());
            let (length, delta_bits) = (data.len() as u32, (delta as u32) << 5);
            records.extend(match length {
                ..=112 => halves(&[(length / 4) | delta_bits]),
                _ => halves(&[delta_bits, length + 4]),
            });
            records.extend(data);
            now = time;
        }
        records
    }
}

pub fn converted(file: &Sample, compression: &str) -> Sample {
    require_tool("trace-cmd");
    let converted = Sample::unwritten();
    let mut command = Command::new("trace-cmd");
    command.args(["convert", "--file-version", "7", "--compression", compression]);
    run(command.arg("-i").arg(&file.path).arg("-o").arg(&converted.path)).success();
    converted
}

/// The text of `trace-cmd report`, with these options.
pub fn reported(file: &Sample, options: &str) -> Sample {
    require_tool("trace-cmd");
    // It prints a raw field that is not ASCII as an array of numbers, so one name is disguised.
    let mut bytes = file.bytes();
    for at in memchr::memmem::find_iter(&file.bytes(), "né (1)") {
        bytes[at..at + 3].copy_from_slice(b"nee");
    }
    let disguised = Sample::of(bytes);
    let mut command = Command::new("trace-cmd");
    command.arg("report").args(options.split(' ')).arg("-i").arg(&disguised.path);
    Sample::of(run(&mut command).text().replace("nee (1)", "né (1)"))
}

#[test]
fn both_versions_give_the_table_and_the_wakers_of_the_text() {
    let events = story(400);
    let text = Sample::of(events.iter().map(ftrace).collect::<String>());
    for shift in [0, 60] {
        let version_6 = Sample::of(TraceDat { shift, ..TraceDat::default() }.write(&events));
        assert_eq!(version_6.lat()["capture"]["source"], "trace.dat");
        assert_eq!(reported(&version_6, "-t -R").lat()["tasks"], text.lat()["tasks"]);
        let [plain, packed] = ["none", "zstd"].map(|method| converted(&version_6, method));
        for file in [&version_6, &plain, &packed] {
            assert_same_reports(file, &text);
        }
    }
}

#[test]
fn a_loss_is_where_trace_cmd_has_it() {
    let file = Sample::of(TraceDat { lost: 42, ..TraceDat::default() }.write(&story(200)));
    let text = reported(&file, "-t -R");
    for input in [&file, &text] {
        assert_eq!(input.lat()["capture"]["lost_events"], 42);
    }
    assert_eq!(file.slices(), text.slices());
}

#[test]
fn an_event_that_two_instances_have_counts_once() {
    let write = |twice| Sample::of(TraceDat { twice, ..TraceDat::default() }.write(&story(100)));
    let switches_in = |file: &Sample| {
        String::from_utf8(reported(file, "-R").bytes()).unwrap().matches("next_pid").count()
    };
    assert_eq!([false, true].map(|twice| switches_in(&write(twice))), [100, 200]);
    assert_same_reports(&write(true), &write(false));
    assert_same_reports(&converted(&write(true), "zstd"), &write(false));
}

#[test]
fn what_cannot_be_read_is_named() {
    let events = story(100);
    let whole = TraceDat::default().write(&events);
    let changed = |at: usize, byte: u8| [&whole[..at], &[byte], &whole[at + 1..]].concat();
    let packed = converted(&Sample::of(&whole), "zstd").bytes();
    for (contents, cause) in [
        (TraceDat { clock: "counter", ..TraceDat::default() }.write(&events), "-C mono"),
        (whole[..whole.len() - 100].to_vec(), "cut short"),
        (packed[..packed.len() / 2].to_vec(), "cut short"),
        (changed(10, b'8'), "version 8"),
        (changed(12, 1), "big-endian"),
    ] {
        assert_mentions(&Sample::of(contents).read_by("sched lat").run().error(1), &[cause]);
    }
}
