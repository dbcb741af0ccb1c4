//! What a perf.data says about its events and its machine: in sections around the records of a
//! file, or in the first records of a pipe.

use std::io::{Read, Seek, SeekFrom};

use anyhow::{Context, Result, bail, ensure};
use linux_perf_data::Feature;
use rustc_hash::{FxHashMap, FxHashSet};

use super::attr::{Attr, Clock};
use crate::model::Header;
use crate::symbols::{Mapping, RecordedMachine};
use crate::trace::bytes::Bytes;
use crate::trace::import::{HOW_TO_RECORD, PER_TASK_REMEDY, Tracepoint};
use crate::trace::needs::{NO_SAMPLES, Needs, Switches};
use crate::trace::tracepoints::Format;

/// Of tracing data, the formats come first; the rest may be long, and is not needed.
pub const MAX_SECTION_BYTES: u64 = 16 << 20;
const MAX_ATTRS: usize = 1 << 14;
const MAX_EVENT_IDS: usize = 1 << 20;
const MAX_CLOCKS: usize = 16;
const MAX_BUILD_IDS: usize = 1 << 16;

/// In the `misc` of a build id's record: its length is given, and the binary is a guest's.
const BUILD_ID_HAS_LENGTH: u16 = 1 << 15;
const BUILD_ID_OF_GUEST: u16 = 4;
const LONGEST_BUILD_ID: u8 = 20;

pub const DAMAGED: &str = "the header of this perf.data is damaged";
const CUT_SHORT: &str = "this perf.data lacks its end, where perf describes the events; \
                         copy it again, or record again and stop perf with Ctrl-C";

#[derive(Default)]
pub struct Metadata {
    pub header: Header,
    pub online_cpus: Option<usize>,
    pub machine: RecordedMachine,
    /// Its registers are not this architecture's.
    pub is_foreign: bool,
    /// Its samples are in other files, beside this one.
    pub has_parts: bool,
    pub is_per_task: bool,
    /// It has samples of CPU time, and the report wants them.
    pub has_samples: bool,
    /// It has been decided which events are read.
    pub is_complete: bool,
    attrs: Vec<Attr>,
    attr_of_id: FxHashMap<u64, usize>,
    formats: Option<FxHashMap<u64, Format>>,
}

/// An offset and a size.
type Section = (u64, u64);

impl Metadata {
    /// Reads a file's sections, seeks to its records, and returns their size.
    pub fn read_sections(&mut self, file: &mut (impl Read + Seek)) -> Result<u64> {
        let header = read_section(file, (16, 88))?;
        let mut header = Bytes(&header);
        let attr_size = header.u64().filter(|size| (64..=4096).contains(size)).context(DAMAGED)?;
        let [attrs, data, _event_types] = [(); 3].map(|()| section(&mut header));
        let (attrs, data) = attrs.zip(data).context(DAMAGED)?;
        for entry in read_section(file, attrs)?.chunks_exact(attr_size as usize) {
            let (attr, ids) = entry.split_at(entry.len() - 16);
            let ids = read_section(file, section(&mut Bytes(ids)).context(DAMAGED)?)?;
            self.add_attr(Attr::parse(Bytes(attr)).context(DAMAGED)?, Bytes(&ids))?;
        }

        // perf fills in the size of the records, and the features after them, as it exits.
        ensure!(data.1 > 0, CUT_SHORT);
        let features = header.u64().context(DAMAGED)?;
        let table = (data.0.saturating_add(data.1), 16 * u64::from(features.count_ones()));
        let table = read_section(file, table)?;
        let mut table = Bytes(&table);
        for bit in (0..64).filter(|bit| features >> bit & 1 == 1) {
            let section = section(&mut table).context(CUT_SHORT)?;
            self.add_feature(Feature(bit), &read_section(file, section)?)?;
        }
        file.seek(SeekFrom::Start(data.0))?;
        Ok(data.1)
    }

    pub fn add_attr(&mut self, attr: Attr, mut ids: Bytes) -> Result<()> {
        let id_count = self.attr_of_id.len() + ids.0.len() / 8;
        ensure!(
            self.attrs.len() < MAX_ATTRS && id_count <= MAX_EVENT_IDS,
            "a perf.data may have {MAX_ATTRS} events, opened {MAX_EVENT_IDS} times in all"
        );
        self.attr_of_id.extend(std::iter::from_fn(|| ids.u64()).map(|id| (id, self.attrs.len())));
        self.attrs.push(attr);
        Ok(())
    }

    pub fn add_feature(&mut self, feature: Feature, data: &[u8]) -> Result<()> {
        let mut bytes = Bytes(data);
        let string = || Some(String::from_utf8_lossy(Bytes(data.get(4..)?).string()).into_owned());
        match feature {
            Feature::TRACING_DATA => self.formats = Format::parse_all(data),
            Feature::HOSTNAME => {
                self.header.host = string();
                self.machine.host = string();
            }
            Feature::OSRELEASE => {
                self.header.kernel = string();
                self.machine.kernel_release = string();
            }
            Feature::ARCH => self.is_foreign = string().as_deref() != Some(std::env::consts::ARCH),
            Feature::BUILD_ID => while self.add_listed_build_id(&mut bytes).is_some() {},
            Feature::NRCPUS => {
                self.header.cpus = bytes.u32().and_then(|present| present.try_into().ok());
                self.online_cpus = bytes.u32().and_then(|online| online.try_into().ok());
            }
            Feature::CLOCK_DATA => {
                let (_version, clock) = (bytes.u32(), bytes.i32());
                let (wall, own) = (bytes.u64(), bytes.u64());
                self.header.clock = clock.and_then(clock_name).map(Into::into);
                let offset = wall.zip(own).map(|(wall, own)| wall.wrapping_sub(own).cast_signed());
                self.header.wall_clock_offset = offset;
            }
            // A directory of version 0 holds only a copy of the kernel besides this file.
            Feature::DIR_FORMAT => self.has_parts = bytes.u64() != Some(0),
            _ => {}
        }
        Ok(())
    }

    /// Each entry of the list has the form of a record.
    fn add_listed_build_id(&mut self, list: &mut Bytes) -> Option<()> {
        let _kind = list.u32()?;
        let misc = list.u16()?;
        let body_size = list.u16()?.checked_sub(8)?;
        self.add_build_id(misc, Bytes(list.take(body_size.into())?))
    }

    pub fn add_build_id(&mut self, misc: u16, mut body: Bytes) -> Option<()> {
        let _pid = body.i32()?;
        let room = body.take(LONGEST_BUILD_ID.into())?;
        let length = body.u8()?;
        let _reserved = body.take(3)?;
        let length = if misc & BUILD_ID_HAS_LENGTH == 0 { LONGEST_BUILD_ID } else { length };
        let build_id = room.get(..length.into())?;
        if misc & BUILD_ID_OF_GUEST == 0 && self.machine.build_ids.len() < MAX_BUILD_IDS {
            self.machine.build_ids.insert(Mapping::path_in(body.string()), build_id.into());
        }
        Some(())
    }

    /// Decides which events are read, once they and their formats are known.
    pub fn complete(&mut self, needs: Needs) -> Result<()> {
        if std::mem::replace(&mut self.is_complete, true) {
            return Ok(());
        }
        let has_clock = self.attrs.iter().any(|attr| attr.clock.is_some());
        self.choose_clocks(needs)?;
        let checked = match needs.switches {
            Switches::Unused => Ok(()),
            Switches::Required | Switches::Optional => self.choose_tracepoints(needs),
        };
        let has_switches = self.header.contents.switches && checked.is_ok();
        if has_switches {
            return Ok(());
        }
        if needs.switches != Switches::Required && self.has_samples {
            self.header.contents = Default::default();
            for attr in &mut self.attrs {
                attr.format = None;
            }
            return Ok(());
        }
        checked?;
        if needs.switches == Switches::Unused {
            bail!(NO_SAMPLES);
        }
        let hint = if has_clock { ", only samples, which `peeka top --input` shows" } else { "" };
        bail!("this perf.data has no sched_switch events{hint}; {HOW_TO_RECORD}")
    }

    /// Keeps the clocks that the report needs, and of two that count the same time the first.
    fn choose_clocks(&mut self, needs: Needs) -> Result<()> {
        let mut chosen: Vec<Clock> = Vec::new();
        for attr in &mut self.attrs {
            let Some(clock) = attr.clock.take().filter(|_| needs.cpu_samples) else { continue };
            let adds_to = |other: &Clock| {
                let has_other_modes = clock.excluded_modes != 0
                    && other.excluded_modes != 0
                    && clock.excluded_modes != other.excluded_modes;
                clock.unit == other.unit
                    && (has_other_modes || clock.kind_of_core != other.kind_of_core)
            };
            if chosen.len() < MAX_CLOCKS && chosen.iter().all(adds_to) {
                if !attr.has_cpus() {
                    needs.do_without_cpus()?;
                }
                chosen.push(clock);
                attr.clock = Some(clock);
            }
        }
        self.has_samples = !chosen.is_empty();
        Ok(())
    }

    /// Joins the tracepoints to their formats.
    fn choose_tracepoints(&mut self, needs: Needs) -> Result<()> {
        // A tracepoint that was named twice has each of its events twice.
        let mut seen = FxHashSet::default();
        for attr in &mut self.attrs {
            let Some(id) = attr.tracepoint_id.filter(|&id| seen.insert(id)) else { continue };
            attr.format = self.formats.as_ref().context(CUT_SHORT)?.get(&id).cloned();
            if let Some(format) = &attr.format {
                ensure!(
                    attr.has_whole_tracepoints(),
                    "the events of this perf.data lack their time, CPU or fields; {HOW_TO_RECORD}"
                );
                ensure!(
                    attr.is_complete,
                    "this perf.data has only a sample of the scheduler's events, as with perf's \
                     -F or -c; {HOW_TO_RECORD}"
                );
                format.tracepoint.add_to(&mut self.header.contents);
                if format.tracepoint == Tracepoint::Switch {
                    self.header.contents.wait_samples = needs.wait_stacks && attr.has_call_chains();
                }
            }
        }
        ensure!(
            !(self.is_per_task && self.header.contents.switches),
            "this perf.data follows only some tasks, {PER_TASK_REMEDY}"
        );
        Ok(())
    }

    /// perf opens an event once for each CPU, and each opening has an id.
    pub fn recorded_cpus(&self) -> Option<usize> {
        let is_switch = |attr: &Attr| {
            attr.format.as_ref().is_some_and(|format| format.tracepoint == Tracepoint::Switch)
        };
        let switch_attr = self.attrs.iter().position(is_switch)?;
        let ids = self.attr_of_id.values().filter(|&&attr| attr == switch_attr).count();
        (ids > 0).then_some(ids)
    }

    /// The event that a record belongs to. Those that perf makes up have id 0, and are the first's.
    pub fn attr_of(&self, body: Bytes, is_sample: bool) -> Option<&Attr> {
        let first = self.attrs.first()?;
        match first.event_id(body, is_sample) {
            Some(id @ 1..) if self.attrs.len() > 1 => self.attrs.get(*self.attr_of_id.get(&id)?),
            _ => Some(first),
        }
    }
}

fn clock_name(id: libc::clockid_t) -> Option<&'static str> {
    Some(match id {
        libc::CLOCK_REALTIME => "realtime",
        libc::CLOCK_MONOTONIC => "monotonic",
        libc::CLOCK_MONOTONIC_RAW => "monotonic_raw",
        libc::CLOCK_BOOTTIME => "boottime",
        libc::CLOCK_TAI => "tai",
        _ => return None,
    })
}

fn section(bytes: &mut Bytes) -> Option<Section> {
    Some((bytes.u64()?, bytes.u64()?))
}

/// As much of a section as the file has, up to the limit.
fn read_section(file: &mut (impl Read + Seek), (offset, size): Section) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset)).ok().context(DAMAGED)?;
    file.take(size.min(MAX_SECTION_BYTES)).read_to_end(&mut bytes)?;
    Ok(bytes)
}
