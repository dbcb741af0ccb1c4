//! Finds the files of `perf record --threads`.
//!
//! perf then makes a directory. Its file `data` has the header and what perf found at the start,
//! and `data.0`, `data.1` and so on each have the records of one CPU.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::symbols::raise_open_file_limit;

pub const MAIN_FILE: &str = "data";

pub fn open_parts(directory: Option<&Path>) -> Result<Vec<File>> {
    let directory = directory
        .context("this is one part of `perf record --threads`; give the path of its directory")?;
    let mut last_number = None;
    for entry in fs::read_dir(directory)? {
        let name = entry?.file_name();
        let number = name.to_str().and_then(|name| name.strip_prefix("data.")?.parse::<u16>().ok());
        last_number = last_number.max(number);
    }
    let last_number = last_number
        .context("`perf record --threads` wrote its events to data.0 and others, which are gone")?;
    // If the limit stays, the file that is past it says so.
    let _ = raise_open_file_limit();
    let open = |number: u16| {
        let name = format!("{MAIN_FILE}.{number}");
        let path = directory.join(&name);
        ensure!(path.is_file(), "it lacks {name}; copy the whole directory");
        File::open(path).with_context(|| format!("cannot open its {name}"))
    };
    (0..=last_number).map(open).collect()
}
