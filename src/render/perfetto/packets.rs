//! Writes packets, and the slices that are made of them.

use std::io::{self, Write};

use prost::Message;

use crate::model::text::printable;
use crate::model::{Nanos, Window};
use crate::perfetto_schema::{Annotation, SLICE_BEGIN, SLICE_END, Trace, TracePacket, TrackEvent};

/// Traces concatenate, so each packet is written as a trace of its own.
pub fn write_packet(out: &mut dyn Write, packet: TracePacket) -> io::Result<()> {
    out.write_all(&Trace { packet: vec![packet] }.encode_to_vec())
}

/// The packets with which a slice begins and ends. `event` has its track, name and details.
pub fn slice(span: Window, event: TrackEvent) -> [TracePacket; 2] {
    let end = TrackEvent { kind: SLICE_END, track_uuid: event.track_uuid, ..Default::default() };
    let begin = TrackEvent { kind: SLICE_BEGIN, ..event };
    [(span.start, begin), (span.end, end)].map(|(time, event)| TracePacket {
        timestamp: Some(time.0),
        track_event: Some(event),
        ..Default::default()
    })
}

pub fn text_annotation(name: &str, text: &str) -> Annotation {
    Annotation { name: name.into(), text: Some(printable(text).into()), ..Default::default() }
}

pub fn time_annotation(name: &str, Nanos(nanos): Nanos) -> Annotation {
    Annotation { name: name.into(), number: Some(nanos), ..Default::default() }
}
