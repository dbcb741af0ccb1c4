//! Reads the scheduler's events in a Perfetto trace, whether Perfetto or peeka wrote it.

mod bundles;

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use anyhow::{Result, bail, ensure};
use prost::Message;

use super::flaws::Flaws;
use super::import::{HOW_TO_RECORD, Raw, RawKind, Task, thread_id};
use super::input::Input;
use super::unpack::ExpansionLimit;
use super::unsorted::{Collector, Reader};
use crate::model::text::counted;
use crate::model::{Cpu, Pid, Timestamp};
use crate::perfetto_schema::{ProcessTree, SchedulerPacket};
use bundles::Bundles;

/// A trace is a series of packets, each of which begins with this byte and its length.
const PACKET_TAG: u8 = 0x0a;
/// So much of a file tells whether it is a trace.
const TELLING_BYTES: usize = 512;
/// Packets of ftrace events are far smaller. A decoded one takes many times its size.
const MAX_PACKET_BYTES: u64 = 4 << 20;

/// A trace has no magic number, and its first byte is a line feed. But it has nothing besides
/// packets, unlike a pprof profile, and they have control characters that text lacks.
pub fn is_trace(head: &[u8]) -> bool {
    let mut rest = &head[..head.len().min(TELLING_BYTES)];
    let has_controls = rest.iter().any(|byte| matches!(byte, 1..=8 | 0x10..=0x19));
    while let Some(&tag) = rest.split_off_first() {
        if tag != PACKET_TAG {
            return false;
        }
        let Ok(length) = read_length(&mut rest) else { break };
        rest = rest.get(length as usize..).unwrap_or_default();
    }
    has_controls
}

pub fn read(input: Input) -> Result<(Reader, Flaws)> {
    let mut decoder = Decoder {
        collector: Collector::new("perfetto"),
        bundles: Bundles::default(),
        expansion: ExpansionLimit::default(),
        unreadable: 0,
        is_cut_short: false,
    };
    let mut packets = BufReader::with_capacity(1 << 16, input.into_stream());
    decoder.read_packets(&mut packets, None)?;

    let Decoder { mut collector, bundles, unreadable, is_cut_short, .. } = decoder;
    if !collector.header.contents.switches {
        ensure!(!is_cut_short, "if it is a Perfetto trace, it is damaged before its first switch");
        bail!("this Perfetto trace has no sched_switch events; {HOW_TO_RECORD}");
    }
    let summary = &mut collector.summary;
    if is_cut_short {
        let end = summary.end;
        summary.notices.push(format!("This Perfetto trace is cut short or damaged after {end}."));
    }
    if let count @ 1.. = unreadable + bundles.unreadable {
        summary.notices.push(format!("Skipped {}.", counted(count, "unreadable record")));
    }
    collector.finish(Vec::new())
}

struct Decoder {
    collector: Collector,
    bundles: Bundles,
    expansion: ExpansionLimit,
    unreadable: u64,
    is_cut_short: bool,
}

impl Decoder {
    /// `packed_bytes` is the size of the packet out of which these are being unpacked, if any.
    fn read_packets(&mut self, input: &mut dyn BufRead, packed_bytes: Option<u64>) -> Result<()> {
        let is_nested = packed_bytes.is_some();
        let mut uncounted_bytes = packed_bytes.unwrap_or_default();
        let mut bytes = Vec::new();
        loop {
            let length = match read_packet(input, &mut bytes) {
                Ok(Some(length)) => length,
                Ok(None) => return Ok(()),
                Err(_) if is_nested => {
                    self.skip_damage();
                    return Ok(());
                }
                Err(e) if matches!(e.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof) => {
                    self.is_cut_short = true;
                    return Ok(());
                }
                Err(error) => return Err(error.into()),
            };
            if is_nested {
                self.expansion.add(std::mem::take(&mut uncounted_bytes), length + 2)?;
            }
            if length > MAX_PACKET_BYTES {
                self.unreadable += 1;
                // Unpacking the rest of it could take any time.
                if is_nested {
                    self.skip_damage();
                    return Ok(());
                }
                self.is_cut_short |= io::copy(&mut input.take(length), &mut io::sink())? < length;
                continue;
            }
            match SchedulerPacket::decode(&bytes[..]) {
                Ok(packet) => self.add_packet(packet, is_nested)?,
                Err(_) => self.skip_damage(),
            }
        }
    }

    /// What cannot be read may have held events of any CPU.
    fn skip_damage(&mut self) {
        self.unreadable += 1;
        self.bundles.lose(None, &mut self.collector);
    }

    fn add_packet(&mut self, packet: SchedulerPacket, is_nested: bool) -> Result<()> {
        // Those of other machines, such as guests, have ids of their own.
        if packet.machine_id != 0 {
            return Ok(());
        }
        if packet.previous_packet_dropped != 0 {
            self.bundles.lose(Some(packet.sequence_id), &mut self.collector);
        }
        if let Some(bundle) = &packet.ftrace_events {
            self.bundles.add(bundle, packet.sequence_id, &mut self.collector)?;
        }
        if let Some(tree) = &packet.process_tree {
            self.add_process_tree(tree, Timestamp(packet.timestamp))?;
        }
        let mut buffers = packet.trace_stats.iter().flat_map(|stats| &stats.buffer_stats);
        self.collector.clues.overwritten |= buffers.any(|buffer| buffer.chunks_overwritten > 0);

        if let Some(packed) = packet.zlib_packets.filter(|_| !is_nested) {
            let mut unpacked = BufReader::new(flate2::bufread::ZlibDecoder::new(&packed[..]));
            self.read_packets(&mut unpacked, Some(packed.len() as u64))?;
        }
        if let Some(packed) = packet.zstd_packets.filter(|_| !is_nested) {
            let mut unpacked = BufReader::new(zstd::Decoder::with_buffer(&packed[..])?);
            self.read_packets(&mut unpacked, Some(packed.len() as u64))?;
        }
        Ok(())
    }

    fn add_process_tree(&mut self, tree: &ProcessTree, time: Timestamp) -> Result<()> {
        let leaders = tree.processes.iter().map(|process| (process.pid, process.pid));
        let threads = tree.threads.iter().map(|thread| (thread.tid, thread.tgid));
        for (tid, pid) in leaders.chain(threads) {
            if let Some(tid) = thread_id(tid).filter(|tid| tid.is_thread() && pid > 0) {
                let task = Task { pid: Some(Pid(pid)), ..Task::unnamed(tid) };
                let kind = RawKind::Identity(None);
                self.collector.push(Raw::about(task, time, Cpu::default(), kind))?;
            }
        }
        Ok(())
    }
}

/// Returns the length of the next packet, if there is one. Reads it into `bytes` unless it is too
/// long.
fn read_packet(input: &mut dyn BufRead, bytes: &mut Vec<u8>) -> io::Result<Option<u64>> {
    match input.bytes().next().transpose()? {
        None => return Ok(None),
        Some(PACKET_TAG) => {}
        Some(_) => return Err(ErrorKind::InvalidData.into()),
    }
    let length = read_length(input)?;
    if length <= MAX_PACKET_BYTES {
        bytes.resize(length as usize, 0);
        input.read_exact(bytes)?;
    }
    Ok(Some(length))
}

/// Each byte has seven bits, the lowest first, and a top bit that says whether more follow.
fn read_length(input: &mut dyn BufRead) -> io::Result<u64> {
    let mut length = 0;
    for (index, byte) in input.bytes().take(5).enumerate() {
        let byte = byte?;
        length |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Ok(length);
        }
    }
    Err(ErrorKind::InvalidData.into())
}
