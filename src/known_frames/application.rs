//! Tells an application's own frames from those of the libraries that it calls.

use std::sync::Arc;

use super::brief::{Brief, is_runtime};
use super::go::is_in_standard_library;
use super::intent::is_plain_sleep;
use super::java;
use super::layers::split_layers;
use crate::model::{Frame, Layer, Stack};

/// Parts of the paths under which languages keep their own and other people's libraries.
const LIBRARY_PATHS: [&str; 5] =
    ["/site-packages/", "/dist-packages/", "/lib/python3", "/node_modules/", "node:"];
/// Shared objects here belong to the system.
const SYSTEM_DIRECTORIES: [&str; 3] = ["/usr/lib", "/lib", "/usr/local/lib"];
/// These only start a program, which may lie wholly in what looks like a library.
const LAUNCHERS: [&str; 2] = ["main", "<module>"];

fn is_library(frame: &Frame) -> bool {
    let is_installed = |path: &str| LIBRARY_PATHS.iter().any(|part| path.contains(part));
    match frame.layer {
        Layer::Managed => {
            frame.file.as_deref().is_some_and(is_installed)
                || java::is_in_library(frame)
                || java::is_plumbing(frame)
        }
        _ => {
            let is_system = SYSTEM_DIRECTORIES.iter().any(|start| frame.module.starts_with(start));
            is_runtime(frame)
                || is_in_standard_library(frame)
                || frame.module.contains(".so") && (is_system || is_installed(&frame.module))
        }
    }
}

/// The libraries' frames at the leaf, and then the rest of the user's. The first is empty if no
/// application can be told from the libraries.
pub fn split_at_application(stack: &Stack) -> (&[Arc<Frame>], &[Arc<Frame>]) {
    let (_, user) = split_layers(&stack.frames);
    // A runtime brings native libraries of its own, which may be installed anywhere.
    let has_language = user.iter().any(|frame| frame.layer == Layer::Managed);
    let is_brought = |frame: &Frame| {
        let file_name = frame.module.rsplit('/').next().unwrap_or_default();
        has_language && file_name.starts_with("lib") && file_name.contains(".so")
    };
    let first_own = user.iter().position(|frame| !is_library(frame) && !is_brought(frame));
    // In a stripped program, the outermost frame has no name.
    let is_entry = |index: usize| stack.whole && index + 1 == user.len() && !user[index].named;
    let is_launcher = |&index: &usize| LAUNCHERS.contains(&&*user[index].name) || is_entry(index);
    user.split_at(first_own.filter(|index| !is_launcher(index)).unwrap_or(0))
}

impl<'a> Brief<'a> {
    /// As [`Self::of`], but a library's frames give way to the application's too. Only the call that
    /// the application made stays.
    pub fn from_application(stack: &'a Stack) -> Self {
        let mut brief = Self::of(&stack.frames);
        let (library, own) = split_at_application(stack);
        if library.iter().any(|frame| !is_runtime(frame)) {
            let called = library.iter().rfind(|frame| frame.named && frame.layer != Layer::Runtime);
            let callers = own.iter().filter(|frame| !is_runtime(frame));
            brief.calls = called.into_iter().chain(callers).map(|frame| &*frame.name).collect();
        }
        brief
    }
}

/// The innermost function that is the application's, and has a name.
pub fn own_function(stack: &Stack) -> Option<&str> {
    let (_, own) = split_at_application(stack);
    let is_telling =
        |frame: &&Arc<Frame>| frame.named && !is_runtime(frame) && !is_plain_sleep(&frame.name);
    own.iter().find(is_telling).map(|frame| &*frame.name)
}

/// The number of the application's own frames.
pub fn application_depth(stack: &Stack) -> usize {
    let (_, user) = split_layers(&stack.frames);
    user.iter().filter(|frame| !is_library(frame)).count()
}

/// The function that a thread was started for. Every thread of a language begins with the same few.
pub fn entry_function(stack: &Stack) -> Option<&Arc<Frame>> {
    let starts_threads = |frame: &Frame| {
        frame.file.as_ref().is_some_and(|file| file.ends_with("/threading.py"))
            || frame.name.starts_with("java.lang.Thread.")
    };
    let (_, user) = split_layers(&stack.frames);
    user.iter().rfind(|frame| !is_runtime(frame) && !starts_threads(frame)).filter(|_| stack.whole)
}
