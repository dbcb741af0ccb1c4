//! Names that a JIT compiler writes to /tmp/perf-PID.map, as `START SIZE NAME` lines.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use super::Notices;
use super::root::Root;
use crate::model::Pid;

const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_LINE_BYTES: u64 = 16 << 10;

pub struct PerfMap {
    pid: Pid,
    /// As the process sees it.
    path: OnceLock<Option<String>>,
    file: OnceLock<File>,
    functions: Mutex<Functions>,
}

#[derive(Default)]
pub(super) struct Functions {
    /// The end and the name, by start.
    by_start: BTreeMap<u64, (u64, Box<str>)>,
    pub bytes_read: u64,
    /// What comes next is the rest of a line that is too long.
    skipping: bool,
}

impl PerfMap {
    pub fn new(pid: Pid) -> Self {
        Self { pid, path: OnceLock::new(), file: OnceLock::new(), functions: Mutex::default() }
    }

    /// For a process that is gone, of which only this file may be left. `open` is called once.
    pub fn use_left_behind(&self, open: impl FnOnce(&Path) -> Option<File>) {
        if self.path.set(None).is_ok()
            && let Some(file) = open(Path::new(&format!("/tmp/perf-{}.map", self.pid)))
        {
            self.file.get_or_init(|| file);
        }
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
    pub fn refresh(&self, notices: &Notices) {
        let Some(mut file) = self.file.get() else { return };
        let mut functions = self.functions.lock().expect("no holder panics");
        if file.metadata().is_ok_and(|meta| meta.len() > MAX_FILE_BYTES) {
            // The lines that are not read may have given these addresses to other code.
            functions.by_start.clear();
            notices.add_if_few(format!(
                "JIT code in process {} lacks names: its perf map is larger than {} MiB.",
                self.pid,
                MAX_FILE_BYTES >> 20
            ));
        } else if file.seek(SeekFrom::Start(functions.bytes_read)).is_ok() {
            let room = MAX_FILE_BYTES.saturating_sub(functions.bytes_read);
            functions.read(BufReader::new(file.take(room)));
        }
    }

    pub fn name(&self, address: u64) -> Option<String> {
        self.functions.lock().expect("no holder panics").name(address).map(str::to_owned)
    }
}

impl Functions {
    pub fn read(&mut self, mut lines: impl BufRead) {
        let mut line = Vec::new();
        while lines.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok() {
            let (length, is_ended) = (line.len() as u64, line.ends_with(b"\n"));
            // The writer may be in the middle of the last line.
            if !is_ended && length < MAX_LINE_BYTES {
                break;
            }
            if is_ended && !self.skipping {
                self.add(&String::from_utf8_lossy(&line));
            }
            self.bytes_read += length;
            self.skipping = !is_ended;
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

    pub fn name(&self, address: u64) -> Option<&str> {
        let (_, (end, name)) = self.by_start.range(..=address).next_back()?;
        (address < *end).then_some(name)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn later_lines_replace_earlier_ones() {
        let mut functions = Functions::default();
        functions.read(&b"100 40 old\r\nnoise\n0x120 0x10 JS:*tick a.js:1\n200 10 half"[..]);
        let names = [0x100, 0x12f, 0x130, 0x200].map(|address| functions.name(address));
        assert_eq!(names, [None, Some("JS:*tick a.js:1"), None, None]);
    }

    #[test]
    fn a_line_that_is_too_long_is_passed_once() {
        let (mut functions, endless) = (Functions::default(), [0; 2 * MAX_LINE_BYTES as usize]);
        functions.read(&endless[..]);
        assert_eq!(functions.bytes_read, endless.len() as u64);
        functions.read(&b"100 10 its end\n200 10 next\n"[..]);
        assert_eq!([0x100, 0x200].map(|address| functions.name(address)), [None, Some("next")]);
    }

    #[test]
    fn a_map_that_outgrows_the_limit_names_nothing_and_says_so() {
        let (map, notices) = (PerfMap::new(Pid(7)), Notices::default());
        let mut file = map.file.get_or_init(|| tempfile::tempfile().unwrap());
        file.write_all(b"100 10 early\n").unwrap();
        map.refresh(&notices);
        assert_eq!(map.name(0x100).as_deref(), Some("early"));
        file.set_len(MAX_FILE_BYTES + 1).unwrap();
        map.refresh(&notices);
        assert_eq!(map.name(0x100), None);
        assert!(notices.list()[0].contains("larger than 256 MiB"));
    }
}
