//! The stacks of a capture, in Perfetto's terms.
//!
//! A sample of CPU time is a sample there too, and the viewer makes flame graphs of those. A wait is
//! a slice on its thread's track, and carries its stack. Each name, frame and stack is defined once,
//! in the first packet that needs it.

use std::io::{self, Write};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::packets::{slice, text_annotation, time_annotation, write_packet};
use crate::known_frames::Brief;
use crate::model::text::printable;
use crate::model::{CpuSample, Event, EventKind, Frame, Nanos, Pid, RuntimeFrameFilter, Stack};
use crate::model::{Tid, WaitSample, WakeStage, Window};
use crate::perfetto_schema::{self as schema, Annotation, BEGINS_INTERNING, Callstack};
use crate::perfetto_schema::{InternedData, InternedString, Mapping, PerfSample, ThreadDescriptor};
use crate::perfetto_schema::{TracePacket, TrackDescriptor, TrackEvent, USES_INTERNED_DATA};
use crate::render::profile::activity_name;

/// Definitions hold only within one sequence of packets.
const SEQUENCE_ID: u32 = 2;
/// A wait is named by the call that it is in, and by its nearest callers.
const CALLS_IN_NAME: usize = 3;

#[derive(Default)]
pub struct Stacks {
    frame_filter: RuntimeFrameFilter,
    pids: FxHashMap<Tid, Pid>,
    /// The track of each thread that has had a wait.
    tracks: FxHashMap<Tid, u64>,
    track_count: u64,
    has_begun: bool,
    definitions: Definitions,
}

impl Stacks {
    pub fn write(&mut self, out: &mut dyn Write, event: &Event) -> io::Result<()> {
        match &event.kind {
            EventKind::Thread(thread) => {
                // Perfetto wants a process for every thread with a stack.
                self.pids.insert(thread.tid, thread.pid.unwrap_or(Pid(thread.tid.0)));
            }
            EventKind::Wake(wake) if wake.stage == WakeStage::New => {
                self.tracks.remove(&wake.tid);
            }
            EventKind::CpuSample(sample) => self.write_cpu_sample(out, event, sample)?,
            EventKind::WaitSample(sample) => self.write_wait(out, event, sample)?,
            _ => {}
        }
        Ok(())
    }

    fn write_cpu_sample(
        &mut self,
        out: &mut dyn Write,
        event: &Event,
        sample: &CpuSample,
    ) -> io::Result<()> {
        let Some(&Pid(pid)) = self.pids.get(&sample.tid) else { return Ok(()) };
        let stack = sample.stack.as_ref().map(|stack| self.frame_filter.apply(stack));
        let stack = stack.filter(|stack| !stack.frames.is_empty());
        let sample = PerfSample {
            cpu: event.cpu.0.into(),
            pid: pid.cast_unsigned(),
            tid: sample.tid.0.cast_unsigned(),
            callstack_iid: stack.map(|stack| self.definitions.callstack(&stack)),
        };
        let timestamp = Some(event.time.0);
        self.send(out, TracePacket { timestamp, perf_sample: Some(sample), ..Default::default() })
    }

    fn write_wait(
        &mut self,
        out: &mut dyn Write,
        event: &Event,
        sample: &WaitSample,
    ) -> io::Result<()> {
        let Some(stack) = &sample.stack else { return Ok(()) };
        let stack = self.frame_filter.apply(stack);
        if stack.frames.is_empty() || sample.length() == Nanos::ZERO {
            return Ok(());
        }
        let span = Window::new(event.time - sample.length(), event.time);
        let Some(track_uuid) = self.track(out, sample.tid, span)? else { return Ok(()) };

        let state = if sample.blocked > Nanos::ZERO { sample.blocked_as } else { sample.queued_as };
        let state = activity_name(state);
        let calls = Brief::of(&stack.frames).calls;
        let name = format!("{state} in {}", calls[..calls.len().min(CALLS_IN_NAME)].join(" < "));
        let stack_text = Annotation {
            name: "stack".into(),
            text_iid: Some(self.definitions.stack_text(&stack)),
            ..Default::default()
        };
        let details = TrackEvent {
            track_uuid,
            name_iid: Some(self.definitions.slice_name(&name)),
            categories: vec!["wait".into()],
            annotations: vec![
                text_annotation("state", state),
                time_annotation("blocked_ns", sample.blocked),
                time_annotation("queued_ns", sample.queued),
                stack_text,
            ],
            ..Default::default()
        };
        for packet in slice(span, details) {
            self.send(out, packet)?;
        }
        Ok(())
    }

    fn track(&mut self, out: &mut dyn Write, tid: Tid, wait: Window) -> io::Result<Option<u64>> {
        if let Some(&known) = self.tracks.get(&tid) {
            return Ok(Some(known));
        }
        let Some(&Pid(pid)) = self.pids.get(&tid) else { return Ok(None) };
        self.track_count += 1;
        self.tracks.insert(tid, self.track_count);
        let track = TrackDescriptor {
            uuid: self.track_count,
            thread: Some(ThreadDescriptor { pid, tid: tid.0 }),
            ..Default::default()
        };
        // The time tells which thread is meant, of those that had this tid.
        let timestamp = Some(wait.start.0);
        let packet = TracePacket { timestamp, track_descriptor: Some(track), ..Default::default() };
        self.send(out, packet)?;
        Ok(Some(self.track_count))
    }

    /// Writes a packet, with the definitions that have been made for it.
    fn send(&mut self, out: &mut dyn Write, mut packet: TracePacket) -> io::Result<()> {
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let first_flag = if is_first { BEGINS_INTERNING } else { 0 };
        packet.trusted_packet_sequence_id = SEQUENCE_ID;
        packet.sequence_flags = Some(USES_INTERNED_DATA | first_flag);
        packet.interned_data = self.definitions.unsent.take();
        write_packet(out, packet)
    }
}

/// The ids of all that has been defined.
#[derive(Default)]
struct Definitions {
    unsent: Option<InternedData>,
    slice_names: FxHashMap<String, u64>,
    function_names: FxHashMap<String, u64>,
    mappings: FxHashMap<String, u64>,
    frames: FxHashMap<Arc<Frame>, u64>,
    callstacks: FxHashMap<Arc<Stack>, u64>,
    stack_texts: FxHashMap<Arc<Stack>, u64>,
}

fn next_id<K>(ids: &FxHashMap<K, u64>) -> u64 {
    ids.len() as u64 + 1
}

fn interned(iid: u64, text: &str) -> InternedString {
    InternedString { iid, text: printable(text).into() }
}

impl Definitions {
    fn unsent(&mut self) -> &mut InternedData {
        self.unsent.get_or_insert_default()
    }

    fn slice_name(&mut self, name: &str) -> u64 {
        if let Some(&known) = self.slice_names.get(name) {
            return known;
        }
        let iid = next_id(&self.slice_names);
        self.slice_names.insert(name.into(), iid);
        self.unsent().event_names.push(interned(iid, name));
        iid
    }

    fn function_name(&mut self, name: &str) -> u64 {
        if let Some(&known) = self.function_names.get(name) {
            return known;
        }
        let iid = next_id(&self.function_names);
        self.function_names.insert(name.into(), iid);
        self.unsent().function_names.push(interned(iid, name));
        iid
    }

    fn mapping(&mut self, frame: &Frame) -> u64 {
        if let Some(&known) = self.mappings.get(&frame.module) {
            return known;
        }
        let iid = next_id(&self.mappings);
        self.mappings.insert(frame.module.clone(), iid);
        // Perfetto puts a slash before each part of a path.
        let path = interned(iid, frame.module.trim_start_matches('/'));
        self.unsent().mapping_paths.push(path);
        self.unsent().mappings.push(Mapping { iid, path_string_ids: vec![iid] });
        iid
    }

    fn frame(&mut self, frame: &Arc<Frame>) -> u64 {
        if let Some(&known) = self.frames.get(frame) {
            return known;
        }
        let iid = next_id(&self.frames);
        self.frames.insert(Arc::clone(frame), iid);
        let function_name_id = self.function_name(&frame.name);
        let mapping_id = self.mapping(frame);
        self.unsent().frames.push(schema::Frame { iid, function_name_id, mapping_id });
        iid
    }

    fn callstack(&mut self, stack: &Arc<Stack>) -> u64 {
        if let Some(&known) = self.callstacks.get(stack) {
            return known;
        }
        let iid = next_id(&self.callstacks);
        self.callstacks.insert(Arc::clone(stack), iid);
        let frame_ids = stack.frames.iter().rev().map(|frame| self.frame(frame)).collect();
        self.unsent().callstacks.push(Callstack { iid, frame_ids });
        iid
    }

    /// A slice has its stack as text, which every version of the viewer shows.
    fn stack_text(&mut self, stack: &Arc<Stack>) -> u64 {
        if let Some(&known) = self.stack_texts.get(stack) {
            return known;
        }
        let iid = next_id(&self.stack_texts);
        self.stack_texts.insert(Arc::clone(stack), iid);
        let names: Vec<&str> = stack.frames.iter().map(|frame| &*frame.name).collect();
        self.unsent().annotation_strings.push(interned(iid, &names.join(" < ")));
        iid
    }
}
