//! An executable or a library, with its tables, each read when it is first needed.

use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock};

use anyhow::Result;

use super::cfi::CallFrames;
use super::cursor::{Cursor, Step};
use super::debug_file::SharedLink;
use super::dwarf::Dwarf;
use super::elf::Elf;
use super::go::GoTable;
use super::machine_code::{CodeSource, MachineCode};
use super::root::Root;
use super::snapshot::Memory;
use super::table::SymbolTable;
use super::{LinkAddress, Notices, Source, debug_file, debuginfod, mini_debug_info};

pub struct Binary {
    /// As the first process to map it sees it.
    pub path: String,
    /// A file that cannot be read has no tables, and its addresses are offsets.
    files: Result<ElfFiles, String>,
    pub notices: Notices,
    call_frames: OnceLock<CallFrames>,
    go: OnceLock<Option<GoTable>>,
    machine_code: Mutex<MachineCode>,
    symbols: OnceLock<SymbolTable>,
    dwarf: OnceLock<Option<Mutex<Dwarf>>>,
    /// It is set when the first frame is named.
    download: OnceLock<Option<Download>>,
}

/// The debug file from a server, with the names that the binary has since.
struct Download {
    debug: Elf,
    shared_debug: Option<Elf>,
    symbols: SymbolTable,
}

struct ElfFiles {
    own: Elf,
    debug: Option<Elf>,
    shared_debug: Option<Elf>,
}

impl Binary {
    /// Opens the debug files at once, as the roots may soon be gone.
    pub fn new(path: &Path, elf: Result<Elf>, roots: &[Root], notices: Notices) -> Self {
        let files = elf.map_err(|error| format!("{error:#}")).map(|own| {
            let debug = debug_file::find(&own, path, roots);
            let shared_debug = debug_file::find_shared(debug.as_ref().unwrap_or(&own), roots);
            ElfFiles { own, debug, shared_debug }
        });
        Self {
            path: path.to_string_lossy().into_owned(),
            files,
            notices,
            call_frames: OnceLock::new(),
            go: OnceLock::new(),
            machine_code: Mutex::default(),
            symbols: OnceLock::new(),
            dwarf: OnceLock::new(),
            download: OnceLock::new(),
        }
    }

    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn elf(&self) -> Option<&Elf> {
        self.files.as_ref().ok().map(|files| &files.own)
    }

    /// Whether a process that maps the same inode now can use these tables.
    pub fn is_current(&self) -> bool {
        self.elf().is_some_and(|elf| !elf.has_changed())
    }

    /// What turns an offset in this part of the file, mapped as code, into a link address.
    pub fn code_displacement(&self, mapped: Range<u64>) -> u64 {
        self.elf().and_then(|elf| elf.code_displacement(mapped)).unwrap_or(0)
    }

    pub fn loads(&self, address: LinkAddress) -> bool {
        self.elf().is_some_and(|elf| elf.loads(address))
    }

    /// Reads a table, or says why there is none.
    fn read<T: Default>(&self, table: impl FnOnce(&ElfFiles) -> Result<T>) -> T {
        let files = self.files.as_ref().map_err(String::clone);
        let table = files.and_then(|files| table(files).map_err(|error| format!("{error:#}")));
        table.unwrap_or_else(|cause| {
            let path = &self.path;
            self.notices.add_if_few(format!("Stacks in {path} may lack frames or names: {cause}."));
            T::default()
        })
    }

    fn call_frames(&self) -> &CallFrames {
        self.call_frames.get_or_init(|| self.read(|files| CallFrames::read(&files.own)))
    }

    pub fn go(&self) -> Option<&GoTable> {
        self.go.get_or_init(|| self.read(|files| GoTable::read(&files.own))).as_ref()
    }

    pub fn symbols(&self) -> &SymbolTable {
        if let Some(download) = self.downloaded() {
            return &download.symbols;
        }
        self.symbols.get_or_init(|| {
            self.symbols_with(self.files.as_ref().ok().and_then(|files| files.debug.as_ref()))
        })
    }

    fn symbols_with(&self, debug: Option<&Elf>) -> SymbolTable {
        let mut table = SymbolTable::default();
        self.read(|files| table.add(&files.own));
        self.read(|files| match debug {
            Some(debug) => table.add(debug),
            None => mini_debug_info::unpack(&files.own)?.map_or(Ok(()), |mini| table.add(&mini)),
        });
        table
    }

    fn dwarf(&self) -> Option<&Mutex<Dwarf>> {
        let read = |files: &ElfFiles| {
            let (file, shared) = match self.downloaded() {
                Some(download) => (&download.debug, &download.shared_debug),
                None => (files.debug.as_ref().unwrap_or(&files.own), &files.shared_debug),
            };
            let read = |_| Dwarf::read(file, shared.as_ref()).map(Mutex::new);
            file.section(".debug_info").map(read).transpose()
        };
        self.dwarf.get_or_init(|| self.read(read)).as_ref()
    }

    /// Whether a debug file would bring the names of its functions, which nothing else tells.
    pub(super) fn is_stripped(&self) -> bool {
        let has_mini =
            self.elf().is_some_and(|elf| elf.section(mini_debug_info::SECTION).is_some());
        self.lacks_debug_file() && !has_mini && self.downloaded().is_none()
    }

    /// Go's own table survives stripping, and the vDSO is no file.
    fn lacks_debug_file(&self) -> bool {
        let Ok(files) = &self.files else { return false };
        let has_names = files.debug.is_some() || files.own.section(".symtab").is_some();
        !has_names && self.path != "[vdso]" && self.go().is_none()
    }

    fn downloaded(&self) -> Option<&Download> {
        self.download.get()?.as_ref()
    }

    /// Does nothing unless the user has allowed downloads.
    fn download_if_needed(&self) -> Option<Download> {
        let fetch = |build_id: &[u8]| {
            debuginfod::download(build_id, self.file_name()).unwrap_or_else(|cause| {
                self.notices.add_if_few(format!("Some names were not downloaded: {cause}."));
                None
            })
        };
        let build_id = self.elf()?.build_id.as_deref().filter(|_| self.lacks_debug_file())?;
        let debug = fetch(build_id)?;
        let shared_debug = SharedLink::of(&debug).and_then(|link| fetch(&link.build_id));
        Some(Download { symbols: self.symbols_with(Some(&debug)), debug, shared_debug })
    }

    /// `None` if no table tells.
    pub(super) fn step_by_table(
        &self,
        at: LinkAddress,
        cursor: &Cursor,
        memory: &dyn Memory,
    ) -> Option<Step> {
        let in_go = self.go().and_then(|go| go.step(at, cursor, memory));
        in_go.or_else(|| self.call_frames().step(at, cursor, memory))
    }

    /// `None` if the instructions do not tell.
    pub(super) fn step_by_instructions(
        &self,
        at: LinkAddress,
        cursor: &Cursor,
        memory: &dyn Memory,
    ) -> Option<Step> {
        let source = self.code_source()?;
        self.machine_code().step(source, at, cursor, memory)
    }

    /// Whether code without a table has frame pointers. A file that cannot be read, which a notice
    /// names, has nothing else to go by.
    pub(super) fn keeps_frame_pointers(&self, at: LinkAddress) -> bool {
        self.code_source().is_none_or(|source| self.machine_code().keeps_frame_pointers(source, at))
    }

    /// False if the file shows that no function can return to this address.
    pub(super) fn is_return_address(&self, address: LinkAddress) -> bool {
        self.elf().is_none_or(|file| self.machine_code().is_return_address(file, address))
    }

    /// Says that a walk has ended in this file, for want of any way to go on.
    pub(super) fn report_dead_end(&self) {
        self.notices.add_if_few(format!(
            "Some stacks are cut short in {}: neither a table, a frame pointer nor its \
             instructions tell where the caller is.",
            self.path
        ));
    }

    fn code_source(&self) -> Option<CodeSource<'_>> {
        Some(CodeSource { file: self.elf()?, table: self.call_frames() })
    }

    fn machine_code(&self) -> MutexGuard<'_, MachineCode> {
        self.machine_code.lock().expect("no holder panics")
    }

    /// The size of the stretch around an address that `.eh_frame` does not cover. It is 0 at an
    /// address that is covered, or has no covered code on either side.
    pub fn bytes_without_table_around(&self, address: LinkAddress) -> u64 {
        let gap = self.call_frames().gap_around(address);
        let is_enclosed = gap.start > 0 && gap.end < u64::MAX;
        if is_enclosed && gap.contains(&address.get()) { gap.end - gap.start } else { 0 }
    }

    pub fn function_start(&self, address: LinkAddress) -> Option<LinkAddress> {
        self.call_frames().function_start(address).or_else(|| {
            let source = self.code_source()?;
            self.machine_code().function_start(source, address)
        })
    }

    /// The calls at an address, innermost first: all but the last were inlined. Never empty.
    pub(super) fn sources(&self, address: LinkAddress, with_dwarf: bool) -> Vec<Source> {
        // Go's own table tells all that its DWARF does, and is quicker to read.
        let in_go = self.go().zip(self.elf()).and_then(|(go, file)| go.sources(file, address));
        if let Some(sources) = in_go {
            return sources;
        }
        self.download.get_or_init(|| self.download_if_needed());
        let from_dwarf = |dwarf: &Mutex<Dwarf>| {
            self.read(|_| dwarf.lock().expect("no holder panics").sources(address))
        };
        let dwarf = with_dwarf.then(|| self.dwarf()).flatten();
        let mut sources = dwarf.map(from_dwarf).unwrap_or_default();
        let mut outer = sources.pop().unwrap_or_default();
        // A function keeps its name whether or not its debug file is installed.
        let symbol = self.symbols().find(address).map(|(name, _)| name);
        outer.function = symbol.or(outer.function);
        sources.retain(|inlined| inlined.function.is_some());
        sources.push(outer);
        sources
    }
}
