//! Names that a JIT compiler writes to /tmp/perf-PID.map, as `START SIZE NAME` lines.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use super::files::Root;
use crate::model::Pid;

const MAX_FILE_BYTES: u64 = 256 << 20;

pub struct PerfMap {
    pid: Pid,
    /// As the process sees it.
    path: OnceLock<Option<String>>,
    file: OnceLock<File>,
    functions: Mutex<Functions>,
}

#[derive(Default)]
struct Functions {
    /// The end and the name, by start.
    by_start: BTreeMap<u64, (u64, Box<str>)>,
    bytes_read: u64,
}

impl PerfMap {
    pub fn new(pid: Pid) -> Self {
        Self { pid, path: OnceLock::new(), file: OnceLock::new(), functions: Mutex::default() }
    }

    /// Opens the file if it exists by now. That is quick; reading it is not.
    pub fn open(&self) {
        let path = self.path.get_or_init(|| {
            let status = super::status_of(self.pid.0)?;
            Some(format!("/tmp/perf-{}.map", status.nspid?.last()?))
        });
        if let (None, Some(path)) = (self.file.get(), path)
            && let Ok(file) = Root::of(self.pid).and_then(|root| root.open(Path::new(path)))
        {
            self.file.get_or_init(|| file);
        }
    }

    /// Reads the lines that were added since the last call.
    pub fn refresh(&self) {
        let Some(mut file) = self.file.get() else { return };
        let mut functions = self.functions.lock().expect("no holder panics");
        if file.seek(SeekFrom::Start(functions.bytes_read)).is_ok() {
            let room = MAX_FILE_BYTES.saturating_sub(functions.bytes_read);
            functions.read(BufReader::new(file.take(room)));
        }
    }

    pub fn name(&self, address: u64) -> Option<String> {
        self.functions.lock().expect("no holder panics").name(address).map(str::to_owned)
    }
}

impl Functions {
    fn read(&mut self, mut lines: impl BufRead) {
        let mut line = Vec::new();
        // The writer may be in the middle of the last line.
        while lines.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            self.bytes_read += line.len() as u64;
            self.add(&String::from_utf8_lossy(&line));
            line.clear();
        }
    }

    fn add(&mut self, line: &str) -> Option<()> {
        let mut fields = line.trim_end().splitn(3, ' ');
        let mut hex = || u64::from_str_radix(fields.next()?.trim_start_matches("0x"), 16).ok();
        let (start, size) = (hex()?, hex().filter(|&size| size > 0)?);
        let (end, name) = (start.checked_add(size)?, fields.next()?);
        // New code takes the place of code that was thrown away.
        while let Some((&old, _)) =
            self.by_start.range(..end).next_back().filter(|(_, (old_end, _))| *old_end > start)
        {
            self.by_start.remove(&old);
        }
        self.by_start.insert(start, (end, name.into()));
        Some(())
    }

    fn name(&self, address: u64) -> Option<&str> {
        let (_, (end, name)) = self.by_start.range(..=address).next_back()?;
        (address < *end).then_some(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_lines_replace_earlier_ones() {
        let mut functions = Functions::default();
        functions.read(&b"100 40 old\r\nnoise\n0x120 0x10 JS:*tick a.js:1\n200 10 half"[..]);
        let names = [0x100, 0x12f, 0x130, 0x200].map(|address| functions.name(address));
        assert_eq!(names, [None, Some("JS:*tick a.js:1"), None, None]);
    }
}
