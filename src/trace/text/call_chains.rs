//! Reads the call chains that `perf script` prints below an event, leaf first:
//!
//! ```text
//!     ffffffff81d2c4e5 do_nanosleep+0x75 ([kernel.kallsyms])
//!                85f16 [unknown] (/usr/lib/x86_64-linux-gnu/libc.so.6)
//!                 11a2 checksum+0x12 (inlined)
//!                 11a2 commit+0x42 (/opt/bank)
//! ```

use std::sync::Arc;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use crate::model::{Frame, Layer, Stack, StackId};
use crate::symbols::{Interner, is_scheduler_plumbing, is_thread_entry, source_name};
use crate::trace::import::Attachment;

/// Frames beyond so many are left out.
const MAX_DEPTH: usize = 4096;
const MAX_KEPT_BYTES: usize = 256 << 20;
/// About what a frame or a stack takes besides its text or its frames.
const BYTES_PER_ITEM: usize = 200;
/// Addresses from here on are the kernel's, on every 64-bit machine.
const FIRST_KERNEL_ADDRESS: u64 = 0xff00_0000_0000_0000;

const UNKNOWN: &str = "[unknown]";
const INLINED: &str = "inlined";

#[derive(Default)]
pub struct CallChains {
    interner: Interner,
    /// What each distinct line has given. `None` is an address in no file.
    frames_by_line: FxHashMap<Box<str>, Option<Arc<Frame>>>,
    stacks: Vec<Arc<Stack>>,
    attachments: FxHashMap<StackId, Attachment>,
    kept_bytes: usize,
    open: OpenChain,
}

#[derive(Default)]
struct OpenChain {
    frames: Vec<Arc<Frame>>,
    /// It came from the line of its event, and is no chain.
    is_only_frame: bool,
    /// The frame pointers have led out of the program's code, so the rest is noise.
    has_strayed: bool,
}

impl CallChains {
    /// Adds the line to the open chain, if it is a frame.
    pub fn add_line(&mut self, line: &str) -> Result<()> {
        let text = line.trim_start_matches(['>', ' ', '\t']).trim_end();
        // Without its file, a frame differs from a note only by its tab.
        if !text.ends_with(')') && !line.starts_with('\t') {
            return Ok(());
        }
        self.add_frame(text)
    }

    /// Adds the frame that ends the line of a sample, if there is one.
    pub fn add_only_frame(&mut self, text: &str) -> Result<()> {
        self.add_frame(text.trim())?;
        self.open.is_only_frame = !self.open.frames.is_empty();
        Ok(())
    }

    fn add_frame(&mut self, text: &str) -> Result<()> {
        if self.open.has_strayed || self.open.frames.len() >= MAX_DEPTH {
            return Ok(());
        }
        let frame = match self.frames_by_line.get(text) {
            Some(known) => known.clone(),
            None => {
                let Some(printed) = PrintedFrame::parse(text) else { return Ok(()) };
                let frame = printed.frame().map(|frame| self.interner.frame(frame));
                self.frames_by_line.insert(text.into(), frame.clone());
                self.keep(2 * text.len())?;
                frame
            }
        };
        self.open.has_strayed = frame.is_none();
        self.open.frames.extend(frame);
        Ok(())
    }

    /// Ends the open chain, and tells where its stack is kept. `is_wait` is for that of a switch.
    pub fn end_chain(&mut self, is_wait: bool) -> Result<Option<Attachment>> {
        let OpenChain { mut frames, is_only_frame, has_strayed } = std::mem::take(&mut self.open);
        let Some(outermost) = frames.last() else { return Ok(None) };
        let is_kernel_thread = outermost.layer == Layer::Kernel && !has_strayed;
        let whole = !is_only_frame && (is_kernel_thread || is_thread_entry(&outermost.name));
        // Without the kernel's symbols, its frames would all be the same.
        if !frames.iter().any(|frame| frame.layer == Layer::Kernel && frame.named) {
            frames.retain(|frame| frame.layer != Layer::Kernel);
        }
        if is_wait {
            let is_plumbing = |frame: &Arc<Frame>| {
                frame.layer == Layer::Kernel && is_scheduler_plumbing(&frame.name)
            };
            let plumbing = frames.iter().rposition(is_plumbing).map_or(0, |last| last + 1);
            frames.drain(..plumbing);
        }
        if frames.is_empty() {
            return Ok(None);
        }
        self.give_inlined_frames_their_files(&mut frames);

        let stack = self.interner.stack(frames, whole);
        if let Some(&known) = self.attachments.get(&stack.id) {
            return Ok(Some(known));
        }
        self.keep(2 * size_of_val(&stack.frames[..]))?;
        let attachment = Attachment::numbered(self.stacks.len() as u32 + 1);
        self.attachments.extend(attachment.map(|attachment| (stack.id, attachment)));
        self.stacks.push(stack);
        Ok(attachment)
    }

    /// perf prints no file for an inlined call. It is in that of the next frame.
    fn give_inlined_frames_their_files(&mut self, frames: &mut [Arc<Frame>]) {
        for index in (1..frames.len()).rev() {
            if frames[index - 1].inlined {
                let module = frames[index].module.clone();
                let frame = Frame { module, ..Frame::clone(&frames[index - 1]) };
                frames[index - 1] = self.interner.frame(frame);
            }
        }
    }

    fn keep(&mut self, bytes: usize) -> Result<()> {
        self.kept_bytes += bytes + BYTES_PER_ITEM;
        ensure!(
            self.kept_bytes <= MAX_KEPT_BYTES,
            "its distinct call chains take over 256 MiB; cut it, or give the perf.data itself"
        );
        Ok(())
    }

    /// In the order of their attachments.
    pub fn into_stacks(self) -> Vec<Arc<Stack>> {
        self.stacks
    }
}

struct PrintedFrame<'a> {
    address: u64,
    /// Without the offset into it.
    function: &'a str,
    /// It is empty if perf was told to leave it out.
    file: &'a str,
}

impl<'a> PrintedFrame<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (address, rest) = text.split_once(char::is_whitespace)?;
        let address = u64::from_str_radix(address, 16).ok()?;
        let (function, file) = split_off_file(rest.trim());
        let function = match function.rsplit_once("+0x") {
            Some((name, offset)) if u64::from_str_radix(offset, 16).is_ok() => name,
            _ => function,
        };
        let file = file.strip_suffix(" (deleted)").unwrap_or(file);
        Some(Self { address, function, file })
    }

    /// `None` for an address that is in no code at all.
    fn frame(&self) -> Option<Frame> {
        let is_kernel = self.address >= FIRST_KERNEL_ADDRESS || self.file.starts_with("[kernel.");
        let file_name = self.file.rsplit('/').next().unwrap_or_default();
        let is_jit = file_name.starts_with("perf-") && file_name.ends_with(".map");
        let module = match self.file {
            UNKNOWN if self.function == UNKNOWN && !is_kernel => return None,
            _ if is_kernel => kernel_module(file_name),
            _ if is_jit => "[jit]".into(),
            INLINED => String::new(),
            file => file.into(),
        };
        let named = self.function != UNKNOWN && !self.function.is_empty();
        let name = if named {
            source_name(self.function)
        } else if is_kernel || is_jit {
            module.clone()
        } else {
            format!("{file_name}+{:#x}", self.address)
        };
        let layer = if is_kernel { Layer::Kernel } else { Layer::Native };
        Some(Frame { named, inlined: self.file == INLINED, ..Frame::new(name, layer, module) })
    }
}

/// Both a function and a path may hold parentheses, so the last pair is matched from its end.
fn split_off_file(text: &str) -> (&str, &str) {
    let Some(unclosed) = text.strip_suffix(')') else { return (text, "") };
    let mut depth = 0_usize;
    for (at, parenthesis) in unclosed.rmatch_indices(['(', ')']) {
        if parenthesis == ")" {
            depth += 1;
        } else if depth > 0 {
            depth -= 1;
        } else if at == 0 || text[..at].ends_with(char::is_whitespace) {
            return (text[..at].trim_end(), &unclosed[at + 1..]);
        } else {
            break;
        }
    }
    (text, "")
}

/// As /proc/kallsyms names it: `[xfs]` for `xfs.ko.xz`, and `[kernel]` for the rest.
fn kernel_module(file_name: &str) -> String {
    match file_name.split_once(".ko") {
        Some((module, _)) => format!("[{}]", module.replace('-', "_")),
        None => "[kernel]".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_may_have_any_name_and_path() {
        for (line, name, module) in [
            (
                "11a2 Fn<(int)>::operator()+0x1f (/opt/my (old) app)",
                "Fn<(int)>::operator()",
                "/opt/my (old) app",
            ),
            ("11a2 main.(*Bank).Pay+0x4 (/bin/bank (deleted))", "main.(*Bank).Pay", "/bin/bank"),
            ("11a2 flush.constprop.0", "flush", ""),
            ("11a2 pay(int)", "pay(int)", ""),
            ("85f16 [unknown] (/lib/libc.so.6)", "libc.so.6+0x85f16", "/lib/libc.so.6"),
            ("7f00 JS:*pay /a.js:3:1+0x9 (/tmp/perf-7.map)", "JS:*pay /a.js:3:1", "[jit]"),
            ("ffffffffc0a01234 xlog_wait+0x4 (/lib/modules/fs/xfs.ko.xz)", "xlog_wait", "[xfs]"),
            ("ffffffff81d2c4e5 [unknown] ([unknown])", "[kernel]", "[kernel]"),
        ] {
            let frame = PrintedFrame::parse(line).unwrap().frame().unwrap();
            assert_eq!((&*frame.name, &*frame.module), (name, module));
        }
    }
}
