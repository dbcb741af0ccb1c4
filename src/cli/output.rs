//! Where a report goes, and in which format.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};

use super::files::{self, Directory, Origin};
use crate::model::Capture;
use crate::render::text::{Palette, write_capture};

/// The formats of a command. A name or alias that is a file's extension is that file's default.
pub trait Format: ValueEnum + Copy + Default + Send + Sync + 'static {
    const JSON: Self;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum TableOrJson {
    #[default]
    #[value(alias = "text")]
    Table,
    #[value(alias = "jsonl")]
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
        Output::open(self.output.as_deref(), input)
    }
}

/// Buffered; flush it to learn of errors. A file stays as it was until the first write.
pub struct Output {
    writer: BufWriter<File>,
    path: Option<PathBuf>,
    untouched: Option<Origin>,
    pub palette: Palette,
    pub is_terminal: bool,
}

impl Output {
    /// Standard output without a path, or with `-`.
    pub fn open(path: Option<&Path>, input: Option<&Path>) -> Result<Self> {
        let path = path.filter(|path| *path != Path::new("-"));
        let (file, untouched) = match path {
            None => (io::stdout().as_fd().try_clone_to_owned()?.into(), None),
            Some(path) => {
                let real = path.canonicalize().ok();
                if real.is_some() && real == input.and_then(|input| input.canonicalize().ok()) {
                    return Err(super::usage(format!(
                        "{path:?} is the input; give -o another name"
                    )));
                }
                let (file, origin) = files::open_or_create(path).with_context(|| {
                    format!("give -o a path that you can write, as {path:?} is not")
                })?;
                (file, Some(origin))
            }
        };
        let is_terminal = file.is_terminal();
        let writer = BufWriter::with_capacity(64 << 10, file);
        Ok(Self {
            writer,
            path: path.map(Path::to_owned),
            untouched,
            palette: palette(is_terminal),
            is_terminal,
        })
    }

    fn touch(&mut self) -> io::Result<()> {
        let file = self.writer.get_ref();
        match self.untouched.take() {
            Some(Origin::Existing) if file.metadata()?.is_file() => file.set_len(0),
            _ => Ok(()),
        }
    }

    fn explain(&self, error: io::Error) -> io::Error {
        let name = self.path.as_ref().map_or("standard output".into(), |path| format!("{path:?}"));
        io::Error::new(error.kind(), format!("cannot write to {name}: {error}"))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.touch().and_then(|()| self.writer.write(bytes)).map_err(|error| self.explain(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.touch().and_then(|()| self.writer.flush()).map_err(|error| self.explain(error))
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let (Some(Origin::Created), Some(path)) = (&self.untouched, &self.path) {
            // The command has failed, and that is the error to report.
            let _ = Directory::holding(path).and_then(|(directory, name)| directory.remove(name));
        }
    }
}

/// States the capture on standard error, apart from data that scripts read.
pub fn state_capture(capture: &Capture) -> io::Result<()> {
    write_capture(&mut io::stderr(), palette(io::stderr().is_terminal()), capture)
}

pub fn palette(is_terminal: bool) -> Palette {
    let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    Palette { colour: is_terminal && !refused && !is_dumb }
}
