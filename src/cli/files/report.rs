//! Replaces a file with a report, so that a failure leaves the file as it was.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Seek};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, OFlag, fallocate};

use super::PRIVATE;
use super::captures::{CaptureKind, is_the_input, keep_as_old};
use super::draft::{Draft, hidden_name};
use super::identity::FileId;
use super::place::Entry;
use crate::cli::messages::warn;

/// What a file will hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Report,
    /// The events of a capture, in a form that peeka does not read. They are private.
    Events,
    /// The events as a text trace. That is a capture itself, so it may move another aside.
    TextTrace,
}

impl Content {
    fn is_private(self) -> bool {
        self != Self::Report
    }
}

pub struct ReportFile {
    entry: Entry,
    content: Content,
    input: Option<FileId>,
    /// `None` where no new file can stand in for the old one: its directory is read-only, or it
    /// is another user's. The report then waits in $TMPDIR, and is copied over the old one.
    draft: Option<Draft>,
    is_published: bool,
    /// Where the old file waits while a stream has its name.
    displaced: Option<Entry>,
}

impl ReportFile {
    /// Returns the file to write the report to. Nothing at `entry` changes yet.
    pub fn prepare(entry: Entry, content: Content, input: Option<FileId>) -> Result<(Self, File)> {
        let mut report =
            Self { entry, content, input, draft: None, is_published: false, displaced: None };
        let old = report.examine_old()?;
        let file = report.begin(old.as_ref()).with_context(|| unwritable(report.entry.path()))?;
        Ok((report, file))
    }

    pub fn entry(&self) -> &Entry {
        &self.entry
    }

    /// Gives a stream its name while it is still written, so that others can follow it. The old
    /// file comes back unless [`Self::finish`] is reached.
    pub fn show_so_far(&mut self, written: &mut File) -> Result<()> {
        self.publish(written, false)
    }

    pub fn finish(mut self, written: &mut File) -> Result<()> {
        self.publish(written, true)?;
        if let Some(displaced) = self.displaced.take() {
            displaced.remove().with_context(|| format!("cannot remove {:?}", displaced.path()))?;
        }
        Ok(())
    }

    /// Opens the file that is there, and fails if it must not be replaced.
    fn examine_old(&self) -> Result<Option<OldFile>> {
        let path = self.entry.path();
        let status = self.entry.status().with_context(|| unwritable(path))?;
        if status.is_some_and(|status| self.input == Some(FileId::of(&status))) {
            return Err(is_the_input(path));
        }
        let opened = self.entry.open_existing(OFlag::O_RDWR).with_context(|| unwritable(path))?;
        let Some(file) = opened else { return Ok(None) };
        let is_text_trace = match CaptureKind::of(&file).with_context(|| unwritable(path))? {
            None => false,
            Some(CaptureKind::Text) if self.content == Content::TextTrace => true,
            Some(kind) => return Err(kind.refusal(path)),
        };
        Ok(Some(OldFile { file, is_text_trace }))
    }

    fn begin(&mut self, old: Option<&OldFile>) -> io::Result<File> {
        let is_public = old.is_none() && !self.content.is_private();
        let draft = Draft::create(&self.entry, if is_public { 0o666 } else { PRIVATE });
        self.draft = match (draft, old) {
            (Ok(draft), Some(old)) => {
                self.imitate(&old.file, draft.file()).is_ok().then_some(draft)
            }
            (Err(error), Some(_)) if forbids_replacing(&error) => None,
            (draft, _) => Some(draft?),
        };
        self.draft.as_ref().map_or_else(tempfile::tempfile, |draft| draft.file().try_clone())
    }

    /// Gives the new file the owner of the old one, and its mode unless the content is private.
    fn imitate(&self, old: &File, new: &File) -> io::Result<()> {
        let (wanted, present) = (old.metadata()?, new.metadata()?);
        if (wanted.uid(), wanted.gid()) != (present.uid(), present.gid()) {
            fchown(new, Some(wanted.uid()), Some(wanted.gid()))?;
        }
        if !self.content.is_private() {
            new.set_permissions(Permissions::from_mode(wanted.mode() & 0o777))?;
        }
        Ok(())
    }

    fn publish(&mut self, written: &mut File, is_whole: bool) -> Result<()> {
        if self.is_published {
            return Ok(());
        }
        // A capture may have been saved there since the start, as by the COMMAND.
        let mut old = self.examine_old()?;
        if old.take_if(|old| old.is_text_trace).is_some() {
            keep_as_old(&self.entry, self.input)?;
        }
        let replaced = self.replace(old.map(|old| old.file), written, is_whole);
        replaced.with_context(|| format!("cannot write to {:?}", self.entry.path()))?;
        self.is_published = true;
        Ok(())
    }

    fn replace(&mut self, old: Option<File>, written: &mut File, is_whole: bool) -> io::Result<()> {
        let Some(old) = old else { return self.publish_draft() };
        let replaced = if is_whole {
            // Some file systems find out only now that they are full.
            written.sync_data().and_then(|()| self.publish_draft())
        } else {
            self.displace_old().and_then(|()| self.publish_draft())
        };
        match replaced {
            Err(error) if forbids_replacing(&error) && self.displaced.is_none() => {
                self.overwrite(old, written)
            }
            replaced => replaced,
        }
    }

    fn publish_draft(&mut self) -> io::Result<()> {
        self.draft.as_mut().ok_or(Errno::EACCES)?.publish()
    }

    fn displace_old(&mut self) -> io::Result<()> {
        self.draft.as_ref().ok_or(Errno::EACCES)?;
        self.displaced = Some(self.entry.move_to_numbered(&hidden_name(&self.entry))?);
        Ok(())
    }

    /// Copies what is `written` over the old file, which takes any further writes.
    fn overwrite(&self, mut old: File, written: &mut File) -> io::Result<()> {
        let length = written.metadata()?.len();
        // Room is claimed before the first byte changes, where the file system can do that.
        let room = libc::off_t::try_from(length).map_err(|_| Errno::EFBIG)?;
        if let Err(full @ (Errno::ENOSPC | Errno::EDQUOT)) =
            fallocate(&old, FallocateFlags::FALLOC_FL_KEEP_SIZE, 0, room)
        {
            return Err(full.into());
        }
        if self.content.is_private() {
            let cause = "it cannot be made private; give -o a file of your own";
            old.set_permissions(Permissions::from_mode(PRIVATE))
                .map_err(|error| io::Error::new(error.kind(), cause))?;
        }
        written.rewind()?;
        old.rewind()?;
        io::copy(written, &mut old)?;
        old.set_len(length)?;
        *written = old;
        Ok(())
    }
}

impl Drop for ReportFile {
    /// A stream has failed. The old file gets its name back, and the stream's part gets another.
    fn drop(&mut self) {
        let Some(displaced) = self.displaced.take() else { return };
        let path = self.entry.path();
        if let Ok(part) = self.entry.move_to_numbered(&self.entry.with_added_extension("partial")) {
            warn(format!("the output so far is in {:?}", part.path()));
        }
        if let Err(error) = displaced.move_to(&self.entry) {
            warn(format!("the old {path:?} is now {:?}: {error}", displaced.path()));
        }
    }
}

struct OldFile {
    file: File,
    is_text_trace: bool,
}

/// Whether a file may still be writable in place. One that is mounted into a container is busy.
fn forbids_replacing(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem | ErrorKind::ResourceBusy
    )
}

pub fn unwritable(path: &Path) -> String {
    format!("give -o a path that you can write, as {path:?} is not")
}
