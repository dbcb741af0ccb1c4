//! The envelope that every JSON report shares.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::Serializer;
use serde_json::ser::Formatter;

use crate::model::Capture;
use crate::model::text::is_unsafe;

/// Raised only by a change that an existing reader could not ignore.
const SCHEMA: u32 = 1;

/// Writes `{type, schema, capture, ...body}` on one line.
pub fn report(
    out: &mut dyn Write,
    kind: &str,
    capture: &Capture,
    body: impl Serialize,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Report<'a, T> {
        r#type: &'a str,
        schema: u32,
        capture: &'a Capture,
        #[serde(flatten)]
        body: T,
    }
    line(out, &Report { r#type: kind, schema: SCHEMA, capture, body })
}

/// Writes `{type, schema, ...body}`, for an object that is read by itself and has no capture.
pub fn object(out: &mut dyn Write, kind: &str, body: impl Serialize) -> io::Result<()> {
    #[derive(Serialize)]
    struct Versioned<T> {
        schema: u32,
        #[serde(flatten)]
        body: T,
    }
    record(out, kind, Versioned { schema: SCHEMA, body })
}

/// Writes `{type, ...body}` as one line of a stream.
pub fn record(out: &mut dyn Write, kind: &str, body: impl Serialize) -> io::Result<()> {
    #[derive(Serialize)]
    struct Record<'a, T> {
        r#type: &'a str,
        #[serde(flatten)]
        body: T,
    }
    line(out, &Record { r#type: kind, body })
}

fn line(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut Serializer::with_formatter(&mut *out, TerminalSafe))?;
    out.write_all(b"\n")
}

/// Also escapes the characters that JSON allows and a terminal would obey.
struct TerminalSafe;

impl Formatter for TerminalSafe {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        mut text: &str,
    ) -> io::Result<()> {
        while let Some((at, unsafe_char)) = text.char_indices().find(|&(_, c)| is_unsafe(c)) {
            write!(out, "{}\\u{:04x}", &text[..at], u32::from(unsafe_char))?;
            text = &text[at + unsafe_char.len_utf8()..];
        }
        out.write_all(text.as_bytes())
    }
}
