//! Everything in a trace.dat but its events, by the manual pages trace-cmd.dat.v6 and .v7.
//!
//! Version 6 has its parts one after another. Version 7 has the same parts in sections, which may
//! be compressed, and a chain of option sections that tells where they are.

use std::io::{BufRead, BufReader, Cursor, Seek, SeekFrom};

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;

use super::fields::{Compression, DAMAGED, Fields};
use crate::model::text::printable;
use crate::model::{Cpu, Tid, Timestamp};
use crate::trace::import::{Importer, Name, cpu_id, thread_id};
use crate::trace::input::ReadSeek;
use crate::trace::tracepoints::{Format, TRACING_MAGIC};

pub type File = Fields<BufReader<Box<dyn ReadSeek>>>;
type Section = Fields<Cursor<Vec<u8>>>;

const USE_TEXT: &str = "pipe `trace-cmd report -t` into -i -";
const MAX_INSTANCES: usize = 256;
const MAX_OPTION_SECTIONS: usize = 64;
const PAGE_SIZES: std::ops::RangeInclusive<u64> = 256..=16 << 20;
const SECTION_IS_COMPRESSED: u16 = 1;

// The options that are read.
const DONE: u16 = 0;
const DATE: u16 = 1;
const BUFFER: u16 = 3;
const OFFSET: u16 = 7;
const TSC_TO_NANOSECONDS: u16 = 14;
const HEADER_INFO: u16 = 16;
const EVENT_FORMATS: u16 = 18;
const COMMAND_NAMES: u16 = 21;

#[derive(Default)]
pub struct Layout {
    pub compression: Compression,
    /// The size of the traced kernel's `long`.
    pub kernel_word_bytes: u64,
    /// By the id with which an event's data begins.
    pub formats: FxHashMap<u64, Format>,
    /// The names that the kernel remembered at the end.
    pub names: FxHashMap<Tid, Name>,
    pub times: TimeConversion,
    pub instances: Vec<Instance>,
}

pub struct Instance {
    /// It is empty if the file does not tell.
    pub clock: String,
    pub page_bytes: u64,
    pub is_compressed: bool,
    /// Those that have any.
    pub cpus: Vec<CpuData>,
}

pub struct CpuData {
    pub cpu: Cpu,
    pub offset: u64,
    pub size: u64,
}

/// From the times in the buffers to those that `trace-cmd report` prints.
#[derive(Default)]
pub struct TimeConversion {
    /// It is 0 if the times are in nanoseconds already.
    multiplier: u32,
    shift: u32,
    offset_nanos: i64,
}

impl TimeConversion {
    pub fn converts_counts(&self) -> bool {
        self.multiplier != 0
    }

    pub fn convert(&self, mut time: u64) -> Timestamp {
        if self.converts_counts() {
            let product = u128::from(time) * u128::from(self.multiplier);
            time = product.unbounded_shr(self.shift) as u64;
        }
        Timestamp(time.saturating_add_signed(self.offset_nanos))
    }

    fn add_option(&mut self, id: u16, option: &mut Section) -> Result<()> {
        if id == TSC_TO_NANOSECONDS {
            self.multiplier = option.u32()?;
            self.shift = option.u32()?;
        } else if id == DATE || id == OFFSET {
            let text = option.string()?;
            let number = match text.trim().strip_prefix("0x") {
                Some(hex) => u64::from_str_radix(hex, 16).map(u64::cast_signed),
                None => text.trim().parse(),
            };
            let nanos_per_unit = if id == DATE { 1_000 } else { 1 };
            let nanos = number.unwrap_or_default().saturating_mul(nanos_per_unit);
            self.offset_nanos = self.offset_nanos.saturating_add(nanos);
        }
        Ok(())
    }
}

impl Layout {
    pub fn read(file: &mut File, importer: &mut Importer) -> Result<Self> {
        file.skip(TRACING_MAGIC.len() as u64)?;
        let version = file.string()?;
        let [is_big_endian, _tools_word_bytes] = file.array()?;
        ensure!(is_big_endian == 0, "this trace.dat is big-endian; {USE_TEXT}");
        let page_bytes = file.u32()?.into();
        let mut layout = Self::default();
        match &*version {
            "6" => layout.read_version_6(file, page_bytes, importer)?,
            "7" => layout.read_version_7(file, importer)?,
            _ => bail!("this trace.dat has version {}; {USE_TEXT}", printable(&version)),
        }
        ensure!([4, 8].contains(&layout.kernel_word_bytes), DAMAGED);
        Ok(layout)
    }

    fn read_version_6(
        &mut self,
        file: &mut File,
        page_bytes: u64,
        importer: &mut Importer,
    ) -> Result<()> {
        self.read_header_info(file)?;
        for _ftraces_own_format in 0..file.u32()? {
            let size = file.u64()?;
            file.skip(size)?;
        }
        self.read_formats(file)?;
        for _kernel_symbols_and_printk_formats in 0..2 {
            let size = file.u32()?;
            file.skip(size.into())?;
        }
        self.read_names(file, importer)?;
        let cpu_count = file.u32()?;

        let mut other_instances = Vec::new();
        let mut label = file.array()?;
        if &label == b"options  \0" {
            while let id @ 1.. = file.u16()? {
                let mut option = read_option(file)?;
                self.times.add_option(id, &mut option)?;
                if id == BUFFER {
                    other_instances.push(option.u64()?);
                    ensure!(other_instances.len() < MAX_INSTANCES, DAMAGED);
                }
            }
            label = file.array()?;
        }
        ensure!(&label != b"latency  \0", "this trace.dat holds text; {USE_TEXT}");
        ensure!(&label == b"flyrecord\0", DAMAGED);
        self.add_instance(read_instance_6(file, cpu_count, page_bytes)?)?;
        for offset in other_instances {
            file.seek(SeekFrom::Start(offset))?;
            ensure!(&file.array()? == b"flyrecord\0", DAMAGED);
            self.add_instance(read_instance_6(file, cpu_count, page_bytes)?)?;
        }
        Ok(())
    }

    fn read_version_7(&mut self, file: &mut File, importer: &mut Importer) -> Result<()> {
        self.compression = match &*file.string()? {
            "none" => Compression::None,
            "zlib" => Compression::Zlib,
            "zstd" => Compression::Zstd,
            other => bail!("this trace.dat is compressed with {}; {USE_TEXT}", printable(other)),
        };
        let _compressions_version = file.string()?;
        let mut section_offsets = FxHashMap::default();
        let mut next_options = file.u64()?;
        for _ in 0..MAX_OPTION_SECTIONS {
            if next_options == 0 {
                break;
            }
            let mut options = self.read_section(file, next_options)?;
            next_options = loop {
                let id = options.u16()?;
                let mut option = read_option(&mut options)?;
                match id {
                    DONE => break option.u64()?,
                    BUFFER => self.add_instance(read_instance_7(&mut option, file)?)?,
                    HEADER_INFO | EVENT_FORMATS | COMMAND_NAMES => {
                        section_offsets.insert(id, option.u64()?);
                    }
                    _ => self.times.add_option(id, &mut option)?,
                }
            };
        }
        ensure!(next_options == 0, DAMAGED);

        let offset_of = |id| section_offsets.get(&id).copied();
        let mut section = self.read_section(file, offset_of(HEADER_INFO).context(DAMAGED)?)?;
        self.read_header_info(&mut section)?;
        let mut section = self.read_section(file, offset_of(EVENT_FORMATS).context(DAMAGED)?)?;
        self.read_formats(&mut section)?;
        if let Some(offset) = offset_of(COMMAND_NAMES) {
            let mut section = self.read_section(file, offset)?;
            self.read_names(&mut section, importer)?;
        }
        Ok(())
    }

    fn read_section(&self, file: &mut File, offset: u64) -> Result<Section> {
        let header = SectionHeader::read(file, offset)?;
        let bytes = match header.is_compressed {
            true => file.compressed(self.compression)?.bytes,
            false => file.bytes(header.size)?,
        };
        Ok(Fields::new(Cursor::new(bytes)))
    }

    /// The description of a page has `field: local_t commit; offset:8; size:8;`.
    fn read_header_info(&mut self, input: &mut Fields<impl BufRead + Seek>) -> Result<()> {
        ensure!(input.string()? == "header_page", DAMAGED);
        let page = input.sized_text()?;
        let size_of_commit = || {
            let (_, commit) = page.split_once(" commit;")?;
            let (_, size) = commit.split_once("size:")?;
            size.split(';').next()?.trim().parse().ok()
        };
        self.kernel_word_bytes = size_of_commit().context(DAMAGED)?;
        ensure!(input.string()? == "header_event", DAMAGED);
        input.sized_text()?;
        Ok(())
    }

    fn read_formats(&mut self, input: &mut Fields<impl BufRead + Seek>) -> Result<()> {
        for _system in 0..input.u32()? {
            let is_schedulers = input.string()? == "sched";
            for _format in 0..input.u32()? {
                let text = input.sized_text()?;
                if is_schedulers {
                    self.formats.extend(Format::parse(&text));
                }
            }
        }
        Ok(())
    }

    /// Each line is a tid and a name.
    fn read_names(
        &mut self,
        input: &mut Fields<impl BufRead + Seek>,
        importer: &mut Importer,
    ) -> Result<()> {
        for line in input.sized_text()?.lines() {
            if let Some((tid, name)) = line.split_once(' ')
                && let Some(tid) = tid.parse::<i32>().ok().and_then(thread_id)
                && name != "<...>"
            {
                self.names.insert(tid, importer.name(name.as_bytes()));
            }
        }
        Ok(())
    }

    fn add_instance(&mut self, mut instance: Instance) -> Result<()> {
        ensure!(self.instances.len() < MAX_INSTANCES, DAMAGED);
        instance.cpus.retain(|data| data.size > 0);
        if !instance.cpus.is_empty() {
            ensure!(PAGE_SIZES.contains(&instance.page_bytes), DAMAGED);
            self.instances.push(instance);
        }
        Ok(())
    }
}

struct SectionHeader {
    is_compressed: bool,
    size: u64,
}

impl SectionHeader {
    fn read(file: &mut File, offset: u64) -> Result<Self> {
        file.seek(SeekFrom::Start(offset))?;
        let _id = file.u16()?;
        let flags = file.u16()?;
        let _description = file.u32()?;
        Ok(Self { is_compressed: flags & SECTION_IS_COMPRESSED != 0, size: file.u64()? })
    }
}

/// The data of an option whose id has been read.
fn read_option(input: &mut Fields<impl BufRead + Seek>) -> Result<Section> {
    let size = input.u32()?;
    Ok(Fields::new(Cursor::new(input.bytes(size.into())?)))
}

fn read_instance_6(file: &mut File, cpu_count: u32, page_bytes: u64) -> Result<Instance> {
    let mut cpus = Vec::new();
    for number in 0..cpu_count {
        let cpu = cpu_id(number).context(DAMAGED)?;
        cpus.push(CpuData { cpu, offset: file.u64()?, size: file.u64()? });
    }
    // All but the oldest files go on with the list of clocks, in which `[local]` is the chosen one.
    let clocks = file.sized_text().unwrap_or_default();
    let chosen = clocks.split_once('[').and_then(|(_, rest)| rest.split_once(']'));
    let clock = chosen.map(|(clock, _)| clock.into()).unwrap_or_default();
    Ok(Instance { clock, page_bytes, is_compressed: false, cpus })
}

fn read_instance_7(option: &mut Section, file: &mut File) -> Result<Instance> {
    let section = SectionHeader::read(file, option.u64()?)?;
    let _name = option.string()?;
    let clock = option.string()?;
    let page_bytes = option.u32()?.into();
    let cpu_count = option.u32()?;
    ensure!(cpu_id(cpu_count.saturating_sub(1)).is_some(), DAMAGED);
    let mut cpus = Vec::new();
    for _ in 0..cpu_count {
        let cpu = cpu_id(option.u32()?).context(DAMAGED)?;
        cpus.push(CpuData { cpu, offset: option.u64()?, size: option.u64()? });
    }
    Ok(Instance { clock, page_bytes, is_compressed: section.is_compressed, cpus })
}
