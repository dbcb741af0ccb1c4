//! Reads trace-cmd's trace.dat, of versions 6 and 7.
//!
//! The file holds the kernel's descriptions of its events, and a copy of each CPU's ring buffer.
//! Each instance of ftrace that was recorded has its own set of those.

mod fields;
mod layout;
mod pages;

use std::io::{BufReader, SeekFrom};

use anyhow::{Context, Result, bail, ensure};

use super::bytes::Bytes;
use super::flaws::Flaws;
use super::import::{HOW_TO_RECORD, Raw, RawKind, Tracepoint};
use super::input::Input;
use super::unpack::ExpansionLimit;
use super::unsorted::{Collector, Reader};
use crate::model::text::{counted, printable};
use crate::model::{Cpu, Timestamp};
use fields::{DAMAGED, Fields};
use layout::{CpuData, Instance, Layout};
use pages::Page;

pub use super::tracepoints::TRACING_MAGIC as MAGIC;

/// The clocks of ftrace that count something other than nanoseconds.
const COUNTING_CLOCKS: [&str; 4] = ["counter", "uptime", "x86-tsc", "ppc-tb"];

pub fn read(input: Input) -> Result<(Reader, Flaws)> {
    let mut file = Fields::new(BufReader::with_capacity(1 << 16, input.into_file()?));
    let file_bytes = file.seek(SeekFrom::End(0))?;
    file.seek(SeekFrom::Start(0))?;
    let mut collector = Collector::new("trace.dat");
    let layout = Layout::read(&mut file, &mut collector.importer)?;
    let mut decoder = Decoder {
        layout: &layout,
        collector,
        instance: 0,
        owners: Vec::new(),
        lost_events: 0,
        unreadable: 0,
        expansion: ExpansionLimit::default(),
        unread_file_bytes: file_bytes,
    };
    for (number, instance) in layout.instances.iter().enumerate() {
        decoder.instance = number;
        decoder.read_instance(instance, &mut file)?;
    }
    let Decoder { mut collector, unreadable, .. } = decoder;
    let has_switches = collector.header.contents.switches;
    ensure!(has_switches, "this trace.dat has no sched_switch events; {HOW_TO_RECORD}");
    if unreadable > 0 {
        let skipped = counted(unreadable, "unreadable record");
        collector.summary.notices.push(format!("Skipped {skipped}."));
    }
    collector.finish(Vec::new())
}

struct Decoder<'a> {
    layout: &'a Layout,
    collector: Collector,
    /// The number of the instance that is being read.
    instance: usize,
    /// A tracepoint that is on in two instances has each event twice, so only the first counts.
    owners: Vec<Owner>,
    /// Since the last event that was used, on the CPU that is being read.
    lost_events: u64,
    unreadable: u64,
    expansion: ExpansionLimit,
    /// The CPUs' data cannot be larger than the file, unless they overlap.
    unread_file_bytes: u64,
}

struct Owner {
    tracepoint: Tracepoint,
    instance: usize,
}

impl Decoder<'_> {
    fn read_instance(&mut self, instance: &Instance, file: &mut layout::File) -> Result<()> {
        let mut last_losses = Vec::new();
        for data in &instance.cpus {
            self.read_cpu(instance, data, file)?;
            last_losses.push((data.cpu, std::mem::take(&mut self.lost_events)));
        }
        if !self.owners.iter().any(|owner| owner.instance == self.instance) {
            return Ok(());
        }
        if COUNTING_CLOCKS.contains(&&*instance.clock) && !self.layout.times.converts_counts() {
            bail!(
                "its clock, {}, does not count time; record with `trace-cmd record -C mono`",
                printable(&instance.clock)
            );
        }
        for (cpu, events) in last_losses.into_iter().filter(|&(_, events)| events > 0) {
            self.collector.lose(cpu, events);
        }
        self.collector.end_buffers()
    }

    fn read_cpu(
        &mut self,
        instance: &Instance,
        data: &CpuData,
        file: &mut layout::File,
    ) -> Result<()> {
        file.seek(SeekFrom::Start(data.offset))?;
        if instance.is_compressed {
            for _chunk in 0..file.u32()? {
                let chunk = file.compressed(self.layout.compression)?;
                self.count_file_bytes(chunk.packed_bytes)?;
                self.expansion.add(chunk.packed_bytes, chunk.bytes.len() as u64)?;
                for page in chunk.bytes.chunks(instance.page_bytes as usize) {
                    self.read_page(data.cpu, page)?;
                }
            }
        } else {
            self.count_file_bytes(data.size)?;
            for start in (0..data.size).step_by(instance.page_bytes as usize) {
                let page = file.bytes(instance.page_bytes.min(data.size - start))?;
                self.read_page(data.cpu, &page)?;
            }
        }
        Ok(())
    }

    fn count_file_bytes(&mut self, bytes: u64) -> Result<()> {
        self.unread_file_bytes = self.unread_file_bytes.checked_sub(bytes).context(DAMAGED)?;
        Ok(())
    }

    fn read_page(&mut self, cpu: Cpu, bytes: &[u8]) -> Result<()> {
        let Some(mut page) = Page::parse(bytes, self.layout.kernel_word_bytes) else {
            self.skip_damage();
            return Ok(());
        };
        self.lost_events = self.lost_events.saturating_add(page.lost_before);
        while !page.has_ended() {
            let Some(record) = page.next_record() else {
                self.skip_damage();
                break;
            };
            if let Some(data) = record {
                self.read_event(cpu, self.layout.times.convert(page.time), data)?;
            }
        }
        Ok(())
    }

    /// Whether the instance that is being read is the first to have this tracepoint.
    fn owns(&mut self, tracepoint: Tracepoint) -> bool {
        if let Some(owner) = self.owners.iter().find(|owner| owner.tracepoint == tracepoint) {
            return owner.instance == self.instance;
        }
        self.owners.push(Owner { tracepoint, instance: self.instance });
        true
    }

    /// The rest of a page cannot be read, and may have held any events.
    fn skip_damage(&mut self) {
        self.unreadable += 1;
        self.lost_events = self.lost_events.saturating_add(1);
    }

    fn read_event(&mut self, cpu: Cpu, time: Timestamp, data: &[u8]) -> Result<()> {
        let id = Bytes(data).u16().unwrap_or_default();
        let Some(format) = self.layout.formats.get(&id.into()) else { return Ok(()) };
        if !self.owns(format.tracepoint) {
            return Ok(());
        }
        let Some((mut current, subject, kind)) = format.decode(data, &mut self.collector.importer)
        else {
            self.unreadable += 1;
            return Ok(());
        };
        if !matches!(kind, RawKind::Switch(_)) {
            current.name = self.layout.names.get(&current.tid).copied().unwrap_or_default();
        }
        if self.lost_events > 0 {
            self.collector.lose(cpu, std::mem::take(&mut self.lost_events));
        }
        self.collector.add(Raw { current, ..Raw::about(subject, time, cpu, kind) })
    }
}
