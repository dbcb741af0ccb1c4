//! Notices a file name that promises a format which the command does not write.

use std::path::Path;

use anyhow::Result;

use crate::cli::messages::usage;

/// The extensions by which other programs would take a file for a certain format. Any other, as in
/// `lat.before` or `why.2026-01-05`, is just part of a name.
const FORMATS: &str = "\
    txt text md rst tex json jsonl ndjson csv tsv xml yaml yml toml prom parquet sqlite db \
    xls xlsx ods doc docx odt html htm xhtml pdf ps svg svgz png jpg jpeg gif webp dot \
    folded collapsed pprof prof pb proto pftrace perfetto perfetto-trace speedscope jfr \
    data peeka gz zst xz bz2 lz4 zip tar tgz 7z";

/// The extension of `path`, if it names a format that is not among the `written` ones.
pub fn unwritten_format(path: &Path, written: &[&str]) -> Option<String> {
    let extension = path.extension()?.to_str()?.to_ascii_lowercase();
    let is_format = FORMATS.split_whitespace().any(|format| format == extension);
    (is_format && !written.contains(&extension.as_str())).then_some(extension)
}

/// For a command with one format: `what` it writes, and the `extensions` of that, the usual first.
pub fn refuse_other_formats(path: &Path, what: &str, extensions: &[&str]) -> Result<()> {
    match unwritten_format(path, extensions) {
        None => Ok(()),
        Some(other) => Err(usage(format!(
            "this writes {what}, and not .{other}; give the file a name that ends in .{}",
            extensions[0]
        ))),
    }
}
