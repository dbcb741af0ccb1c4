//! The directory in which `watch` keeps its recordings, within a size and an age.

use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use nix::fcntl::OFlag;

use super::identity::is_regular;
use super::{Draft, Entry, PRIVATE, Place, keep_as_old};
use crate::cli::messages::warn;
use crate::model::Bytes;
use crate::trace::recording::MAGIC;

const PREFIX: &str = "incident-";
const EXTENSION: &str = ".peeka";

pub struct Archive {
    directory: PathBuf,
    max_size: Bytes,
    max_age: Duration,
}

/// A recording that `watch` has saved.
struct Saved {
    entry: Entry,
    size: Bytes,
    modified: SystemTime,
}

impl Archive {
    /// Makes the directory if need be, and proves that it can be written.
    pub fn open(directory: &Path, max_size: Bytes, max_age: Duration) -> Result<Self> {
        let archive = Self { directory: directory.into(), max_size, max_age };
        match archive.draft(PREFIX) {
            // It may have room by the time of the first incident.
            Err(error) if error.kind() == ErrorKind::StorageFull => {}
            draft => {
                _ = draft.with_context(|| {
                    format!("give --dir a directory that you can write, as {directory:?} is not")
                })?
            }
        }
        Ok(archive)
    }

    /// The file is whole before it has a name, and before any other is removed for it. It is not
    /// synced, as that would add to the load of a disk that may be the cause.
    pub fn save(&self, time: SystemTime, kind: &str, recording: &[u8]) -> Result<PathBuf> {
        let size = Bytes(recording.len() as u64);
        ensure!(size <= self.max_size, "its {size} are more than --max-size");
        let mut draft = self.draft(&file_name(time, kind))?;
        draft.file().write_all(recording)?;
        self.prune_to(Bytes(self.max_size.0 - size.0));
        keep_as_old(draft.destination(), None)?;
        draft.publish()?;
        Ok(draft.destination().path().into())
    }

    /// Removes the recordings that are too old, or too many.
    pub fn prune(&self) {
        self.prune_to(self.max_size);
    }

    /// A file that cannot be removed must not cost a new one, so that is only a warning.
    fn prune_to(&self, max_size: Bytes) {
        let listing = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        let names = listing.filter_map(|file| file.file_name().into_string().ok());
        let mut saved: Vec<Saved> = names.filter_map(|name| self.saved(&name)).collect();
        saved.sort_by_key(|file| std::cmp::Reverse(file.modified));
        let mut size = 0;
        for file in saved {
            size += file.size.0;
            let is_too_old = file.modified.elapsed().is_ok_and(|age| age > self.max_age);
            if (size > max_size.0 || is_too_old)
                && let Err(error) = file.entry.remove()
            {
                warn(format!("cannot remove {:?}: {error}", file.entry.path()));
            }
        }
    }

    /// A file is peeka's own if it has both such a name and such contents.
    fn saved(&self, name: &str) -> Option<Saved> {
        let entry = (is_own_name(name) || is_left_draft(name)).then(|| self.entry(name).ok())??;
        entry.status().ok()?.filter(is_regular)?;
        let mut file = entry.open_existing(OFlag::O_RDONLY | OFlag::O_NONBLOCK).ok()??;
        let mut magic = [0; MAGIC.len()];
        file.read_exact(&mut magic).ok()?;
        let metadata = file.metadata().ok()?;
        let (size, modified) = (Bytes(metadata.len()), metadata.modified().ok()?);
        (magic == MAGIC).then_some(Saved { entry, size, modified })
    }

    fn draft(&self, name: &str) -> io::Result<Draft> {
        if self.entry(name).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            fs::create_dir_all(&self.directory)?;
        }
        Draft::create(&self.entry(name)?, PRIVATE)
    }

    /// A symlink of that name is not followed.
    fn entry(&self, name: &str) -> io::Result<Entry> {
        let unused = self.directory.join(format!(".peeka-{}", std::process::id()));
        match Place::of(&unused)? {
            Place::Entry(entry) if entry.path() == unused => Ok(entry.sibling(name)),
            _ => Err(ErrorKind::AlreadyExists.into()),
        }
    }
}

/// `incident-20270105T031522.417Z-lock.peeka`
fn file_name(time: SystemTime, kind: &str) -> String {
    let time = humantime::format_rfc3339_millis(time).to_string().replace(['-', ':'], "");
    format!("{PREFIX}{time}-{kind}{EXTENSION}")
}

fn is_own_name(name: &str) -> bool {
    let stem = name.strip_prefix(PREFIX).and_then(|rest| rest.strip_suffix(EXTENSION));
    stem.and_then(|stem| stem.split_once('-')).is_some_and(|(time, kind)| {
        time.replace(|c: char| c.is_ascii_digit(), "0") == "00000000T000000.000Z"
            && crate::why::RULES.iter().any(|rule| rule.kind == kind)
    })
}

/// Where a file system has no unnamed files, a kill can leave `.peeka-PID.1` behind.
fn is_left_draft(name: &str) -> bool {
    let numbers = name.strip_prefix(".peeka-").and_then(|rest| rest.split_once('.'));
    numbers.is_some_and(|(pid, _)| {
        pid.parse::<u32>().is_ok() && !Path::new("/proc").join(pid).exists()
    })
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::symlink;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3_600);

    fn recording(size: usize) -> Vec<u8> {
        [MAGIC, &vec![0; size - MAGIC.len()]].concat()
    }

    fn save_aged(archive: &Archive, hours: u32) -> PathBuf {
        let time = SystemTime::now() - HOUR * hours;
        let path = archive.save(time, "lock", &recording(100)).unwrap();
        File::open(&path).unwrap().set_modified(time).unwrap();
        path
    }

    #[test]
    fn the_oldest_go_first_by_size_and_by_age() {
        let root = tempfile::tempdir().unwrap();
        let directory = root.path().join("new/incidents");
        let archive = Archive::open(&directory, Bytes(350), HOUR * 10).unwrap();
        let paths = [9, 7, 5, 3].map(|hours| save_aged(&archive, hours));
        assert_eq!(paths.each_ref().map(|path| path.exists()), [false, true, true, true]);

        Archive::open(&directory, Bytes(350), HOUR * 4).unwrap().prune();
        assert_eq!(paths.each_ref().map(|path| path.exists()), [false, false, false, true]);

        assert!(archive.save(SystemTime::now(), "lock", &recording(351)).is_err());
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
    }

    #[test]
    fn only_its_own_files_are_removed() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        let like_its_own = |kind| file_name(SystemTime::UNIX_EPOCH, kind);
        for name in ["app.peeka", "incident-worst.peeka", &like_its_own("lock-keep")] {
            fs::write(at(name), recording(100)).unwrap();
        }
        fs::write(at(&like_its_own("cpu")), "somebody's notes").unwrap();
        symlink("app.peeka", at(&like_its_own("disk"))).unwrap();
        fs::create_dir(at(&like_its_own("gc"))).unwrap();
        for name in [&like_its_own("lock"), ".peeka-99999999.1"] {
            fs::write(at(name), recording(100)).unwrap();
        }

        Archive::open(root.path(), Bytes(1), HOUR).unwrap().prune();
        assert!(!at(&like_its_own("lock")).exists());
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 6);
    }
}
