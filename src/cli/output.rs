//! Where a report goes, and in which format.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};

use super::files::{self, Content, Entry, FileId, Place, ReportFile};
use super::messages::usage;
use crate::model::Capture;
use crate::render::text::{Palette, write_capture};

/// The formats of a command. A name or alias that is a file's extension is that file's default.
pub trait Format: ValueEnum + Copy + Default + Send + Sync + 'static {
    const JSON: Self;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum TableOrJson {
    #[default]
    #[value(aliases = ["text", "txt"])]
    Table,
    #[value(aliases = ["jsonl", "ndjson"])]
    Json,
}

impl Format for TableOrJson {
    const JSON: Self = Self::Json;
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs<F: Format> {
    /// The format; by default, that of the output file's extension
    #[arg(long, value_name = "NAME", value_enum)]
    pub format: Option<F>,
    /// Short for --format json
    #[arg(long, conflicts_with = "format")]
    pub json: bool,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl<F: Format> OutputArgs<F> {
    /// `None` if neither a flag nor the file's name chooses one.
    pub fn chosen_format(&self) -> Option<F> {
        let by_extension = || {
            let name = self.output.as_ref()?.file_name()?.to_string_lossy();
            name.match_indices('.').find_map(|(dot, _)| F::from_str(&name[dot + 1..], true).ok())
        };
        self.json.then_some(F::JSON).or(self.format).or_else(by_extension)
    }

    pub fn format(&self) -> F {
        self.chosen_format().unwrap_or_default()
    }

    /// Call it before the capture, so that a bad path costs no time.
    pub fn open(&self, input: Option<&Path>) -> Result<Output> {
        self.open_for(Content::Report, input)
    }

    pub fn open_for(&self, content: Content, input: Option<&Path>) -> Result<Output> {
        let out = Output::open(self.output.as_deref(), content, input)?;
        let path = self.output.as_deref().filter(|_| self.chosen_format().is_none());
        if let Some(extension) = path.and_then(|path| files::unwritten_format(path, &[])) {
            let formats = F::value_variants().iter().filter_map(F::to_possible_value);
            let names = Vec::from_iter(formats.map(|format| format.get_name().to_owned()));
            return Err(usage(format!(
                "this command writes no .{extension} file, only {}; \
                 give -o another extension, or choose with --format",
                names.join(", ")
            )));
        }
        Ok(out)
    }
}

/// Buffered. A file stays as it was unless [`Self::finish`] succeeds.
pub struct Output {
    writer: BufWriter<File>,
    /// What messages call it.
    name: String,
    /// `None` for a pipe, a device or an inherited descriptor.
    file: Option<ReportFile>,
    pub palette: Palette,
    pub is_terminal: bool,
}

impl Output {
    /// Standard output without a path, or with `-`.
    pub fn open(path: Option<&Path>, content: Content, input: Option<&Path>) -> Result<Self> {
        let path = path.unwrap_or(Path::new("-"));
        let input = input.and_then(FileId::of_input);
        let mut name = format!("{path:?}");
        let (file, sink) = match Place::of(path).with_context(|| files::unwritable(path))? {
            Place::StandardOutput => {
                name = "standard output".into();
                (None, io::stdout().as_fd().try_clone_to_owned()?.into())
            }
            Place::Stream(stream) => (None, stream),
            Place::Entry(entry) => {
                let (file, sink) = ReportFile::prepare(entry, content, input)?;
                (Some(file), sink)
            }
        };
        if file.is_none() {
            files::check_stream(&sink, path, input)?;
        }
        let is_terminal = sink.is_terminal();
        let writer = BufWriter::with_capacity(64 << 10, sink);
        Ok(Self { writer, name, file, palette: palette(is_terminal), is_terminal })
    }

    /// The name that it will get, if it is a regular file.
    pub fn entry(&self) -> Option<&Entry> {
        self.file.as_ref().map(ReportFile::entry)
    }

    /// Lets the reader of a live stream see what has been written.
    pub fn show_so_far(&mut self) -> Result<()> {
        self.flush()?;
        self.file.as_mut().map_or(Ok(()), |file| file.show_so_far(self.writer.get_mut()))
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        self.file.map_or(Ok(()), |file| file.finish(self.writer.get_mut()))
    }

    fn explain(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write to {}: {error}", self.name))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes).map_err(|error| self.explain(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| self.explain(error))
    }
}

/// States the capture on standard error, apart from data that scripts read. That may be a terminal
/// that has hung up, which must not cost the report.
pub fn state_capture(capture: &Capture) {
    let _ = write_capture(&mut io::stderr(), palette(io::stderr().is_terminal()), capture);
}

pub fn palette(is_terminal: bool) -> Palette {
    let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    Palette { colour: is_terminal && !refused && !is_dumb }
}
