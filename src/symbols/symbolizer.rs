//! Names the addresses of a stack.

use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::binary::Binary;
use super::interner::Interner;
use super::kernel::KernelSymbols;
use super::perf_map::PerfMap;
use super::place::{ManagedFunction, Place, UserStack};
use super::stripped::StrippedFiles;
use super::wait_sites::WaitSites;
use super::{LinkAddress, Notices, Source};
use crate::model::{Frame, Layer, Stack};

/// Every wait passes through these, so they and the tracer below them tell nothing.
const SCHEDULER: [&str; 3] = ["__switch_to", "__schedule", "schedule"];
/// Where the tracer is called in a new thread, which has never called the scheduler.
const FIRST_RUN: &str = "schedule_tail";
/// On arm64 a kprobe's stack begins at the very start of this function, and lacks its caller.
const PROBED: &str = "finish_task_switch";
const MAX_CACHED_PLACES: usize = 1 << 18;

/// A stack that is unwound and has no names yet.
pub struct UnnamedStack {
    /// Leaf first.
    pub kernel: Vec<u64>,
    pub user: UserStack,
    /// It was taken inside the scheduler, rather than by an interrupt.
    pub waiting: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct FilePlace {
    /// The address of the [`Binary`] in peeka's memory.
    binary: usize,
    address: LinkAddress,
    layer: Layer,
    alias: Option<Arc<str>>,
}

/// The frames at one place in a file, the innermost first.
struct FileFrames {
    /// This keeps the binary's address, by which they are found, from being reused.
    _binary: Weak<Binary>,
    frames: Vec<Arc<Frame>>,
}

pub struct Symbolizer {
    notices: Notices,
    kernel: KernelSymbols,
    kernel_frames: FxHashMap<u64, Arc<Frame>>,
    wait_sites: WaitSites,
    file_frames: FxHashMap<FilePlace, FileFrames>,
    stripped: StrippedFiles,
    interner: Interner,
}

impl Symbolizer {
    pub fn new(notices: &Notices) -> Self {
        let kallsyms = std::fs::read("/proc/kallsyms").unwrap_or_default();
        let kernel = KernelSymbols::parse(String::from_utf8_lossy(&kallsyms).into_owned());
        if kernel.is_empty() {
            notices.add(
                "Kernel frames are left out: their names need kernel.kptr_restrict below 2, \
                 and CAP_SYSLOG.",
            );
        }
        Self::with_kernel(kernel, notices)
    }

    pub(super) fn with_kernel(kernel: KernelSymbols, notices: &Notices) -> Self {
        Self {
            notices: notices.clone(),
            kernel,
            kernel_frames: FxHashMap::default(),
            wait_sites: WaitSites::default(),
            file_frames: FxHashMap::default(),
            stripped: StrippedFiles::default(),
            interner: Interner::default(),
        }
    }

    pub fn name(&mut self, stack: &UnnamedStack) -> Arc<Stack> {
        let mut frames = self.name_kernel(stack);
        let runs_in_user_space = !stack.waiting && stack.kernel.is_empty();
        frames.append(&mut self.name_user(&stack.user, runs_in_user_space));
        let whole = stack.user.whole && !lacks_managed_frames(&frames, stack.user.evaluator);
        self.interner.stack(frames, whole)
    }

    fn name_kernel(&mut self, stack: &UnnamedStack) -> Vec<Arc<Frame>> {
        if self.kernel.is_empty() {
            return Vec::new();
        }
        // A return address may be the start of the next function.
        let is_return = |depth| u64::from(stack.waiting || depth > 0);
        let addresses = stack.kernel.iter().enumerate().map(|(i, a)| a.wrapping_sub(is_return(i)));
        let mut frames: Vec<_> = addresses.map(|address| self.kernel_frame(address)).collect();
        if stack.waiting {
            if stack.kernel.first().is_some_and(|&first| self.kernel_frame(first).name == PROBED) {
                frames.remove(0);
            }
            let last = frames.iter().rposition(|frame| is_scheduler_plumbing(&frame.name));
            frames.drain(..last.map_or(0, |last| last + 1));
            let kept = &stack.kernel[stack.kernel.len() - frames.len()..];
            let is_hidden = |address| self.kernel.is_hidden_in_other_threads(address);
            let whole = self.wait_sites.complete(kept, is_hidden);
            if whole.len() > kept.len() {
                let calls: Vec<u64> = whole.iter().map(|address| address.wrapping_sub(1)).collect();
                frames = calls.into_iter().map(|address| self.kernel_frame(address)).collect();
            }
        }
        // A sample that interrupts one of peeka's hooks counts for the kernel's call to that.
        let is_hook = |name: &str| name.starts_with("bpf_prog_") && name.contains("_on_");
        let hook = frames.iter().rposition(|frame| is_hook(&frame.name));
        frames.drain(..hook.map_or(0, |hook| hook + 1));
        frames
    }

    fn kernel_frame(&mut self, address: u64) -> Arc<Frame> {
        if let Some(frame) = self.kernel_frames.get(&address) {
            return Arc::clone(frame);
        }
        let (function, module) = self.kernel.find(address).unzip();
        let source = Source { function, ..Source::default() };
        let module = module.unwrap_or("[kernel]");
        let frame = frame_of(source, Layer::Kernel, module, || module.into());
        let frame = self.interner.frame(frame);
        self.kernel_frames.insert(address, Arc::clone(&frame));
        frame
    }

    fn name_user(&mut self, stack: &UserStack, is_running: bool) -> Vec<Arc<Frame>> {
        let (mut frames, mut refreshed) = (Vec::new(), false);
        for (depth, place) in stack.places.iter().enumerate() {
            match place {
                Place::File(binary, at) | Place::Runtime(binary, at) => {
                    let layer = if matches!(place, Place::Runtime(..)) {
                        Layer::Runtime
                    } else {
                        Layer::Native
                    };
                    let alias =
                        stack.program_alias.as_ref().and_then(|alias| alias.name_of(binary));
                    frames.extend_from_slice(self.in_file(binary, *at, layer, alias));
                    let is_unnamed = frames.last().is_some_and(|frame| !frame.named);
                    // Nobody misses the name of the function in which every thread begins.
                    let is_entry = stack.whole && depth + 1 == stack.places.len();
                    if is_unnamed && layer == Layer::Native && !is_entry {
                        let name = alias.map_or(binary.file_name(), |alias| alias);
                        self.count_unnamed(binary, name, is_running && depth == 0);
                    }
                }
                Place::Anonymous(map, at) => {
                    if !std::mem::replace(&mut refreshed, true) {
                        map.refresh(&self.notices);
                    }
                    frames.push(self.in_anonymous(map, *at));
                }
                Place::Managed(code) => frames.push(self.in_managed(code)),
                Place::Generated(name) => frames.push(self.in_generated(name)),
            }
        }
        frames
    }

    fn count_unnamed(&mut self, binary: &Arc<Binary>, file_name: &str, is_running: bool) {
        if let Some(notice) = self.stripped.count(binary, file_name, is_running) {
            self.notices.set_about_stripped(notice);
        }
    }

    /// `alias` is the name under which the file was run, if that is not its own.
    fn in_file(
        &mut self,
        binary: &Arc<Binary>,
        address: LinkAddress,
        layer: Layer,
        alias: Option<&Arc<str>>,
    ) -> &[Arc<Frame>] {
        let key =
            FilePlace { binary: Arc::as_ptr(binary).addr(), address, layer, alias: alias.cloned() };
        if !self.file_frames.contains_key(&key) {
            // All of a function without a name is one frame, if its extent is known.
            let unnamed = || {
                let start = binary.function_start(address).unwrap_or(address);
                let file_name = alias.map_or(binary.file_name(), |alias| alias);
                format!("{file_name}+{:#x}", start.get())
            };
            // A runtime's frames are rarely shown, and reading its DWARF would disturb the target.
            let sources = binary.sources(address, layer != Layer::Runtime);
            let outermost = sources.len() - 1;
            let build_id = binary.elf().and_then(|elf| elf.build_id.as_deref()).map(hexadecimal);
            let frames = sources.into_iter().enumerate().map(|(depth, source)| {
                let frame = frame_of(source, layer, &binary.path, unnamed);
                let build_id = build_id.clone();
                self.interner.frame(Frame { inlined: depth < outermost, build_id, ..frame })
            });
            let frames = frames.collect();
            if self.file_frames.len() >= MAX_CACHED_PLACES {
                self.file_frames.clear();
            }
            self.file_frames
                .insert(key.clone(), FileFrames { _binary: Arc::downgrade(binary), frames });
        }
        &self.file_frames[&key].frames
    }

    fn in_anonymous(&mut self, map: &PerfMap, address: u64) -> Arc<Frame> {
        let source = Source { function: map.name(address), ..Source::default() };
        self.interner.frame(frame_of(source, Layer::Native, "[jit]", || "[jit]".into()))
    }

    fn in_managed(&mut self, code: &ManagedFunction) -> Arc<Frame> {
        let source = Source {
            function: Some(code.name.clone()),
            file: code.file.clone(),
            line: code.line,
            definition_line: code.first_line,
        };
        let frame = frame_of(source, Layer::Managed, code.module, String::new);
        self.interner.frame(Frame { inlined: code.inlined, ..frame })
    }

    fn in_generated(&mut self, name: &str) -> Arc<Frame> {
        let source = Source { function: Some(name.into()), ..Source::default() };
        self.interner.frame(frame_of(source, Layer::Runtime, "[jit]", String::new))
    }
}

/// The stack of a wait begins after the last such function of the kernel.
pub fn is_scheduler_plumbing(function: &str) -> bool {
    SCHEDULER.contains(&function) || function == FIRST_RUN
}

pub(super) fn hexadecimal(build_id: &[u8]) -> String {
    build_id.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn lacks_managed_frames(frames: &[Arc<Frame>], evaluator: Option<&str>) -> bool {
    let evaluates =
        |frame: &Arc<Frame>| frame.layer == Layer::Runtime && Some(&*frame.name) == evaluator;
    frames.iter().any(evaluates) && frames.iter().all(|frame| frame.layer != Layer::Managed)
}

fn frame_of(source: Source, layer: Layer, module: &str, unnamed: impl Fn() -> String) -> Frame {
    Frame {
        named: source.function.is_some(),
        name: source.function.unwrap_or_else(unnamed),
        layer,
        module: module.into(),
        file: source.file,
        line: source.line,
        definition_line: source.definition_line,
        inlined: false,
        build_id: None,
    }
}
