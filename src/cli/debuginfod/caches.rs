//! Finds the directories in which debuginfod's clients keep their downloads.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::cli::files::invoker;

pub struct Caches {
    /// Downloads go here. Under sudo it is the cache of the user who ran sudo.
    pub of_user: Option<PathBuf>,
    /// Under sudo, root's own.
    of_root: Option<PathBuf>,
}

impl Caches {
    pub fn find() -> Self {
        let own_home = path_in_environment("HOME");
        let (home, root_home) = match invoker() {
            Some((uid, _)) => (home_of_invoker(uid), own_home),
            None => (own_home, None),
        };
        let named = path_in_environment("DEBUGINFOD_CACHE_PATH");
        Self {
            of_user: named.or_else(|| home.as_deref().map(cache_in_home)),
            of_root: root_home.as_deref().map(cache_in_home),
        }
    }

    pub fn all(self) -> Vec<PathBuf> {
        self.of_user.into_iter().chain(self.of_root).collect()
    }
}

fn path_in_environment(name: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(name)?).ok()
}

/// Clients go on using the place that their first versions had, if it exists.
fn cache_in_home(home: &Path) -> PathBuf {
    let first_place = home.join(".debuginfod_client_cache");
    if first_place.is_dir() {
        return first_place;
    }
    let caches = path_in_environment("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache"));
    caches.join("debuginfod_client")
}

/// A static binary cannot ask the C library, which would load modules for it.
fn home_of_invoker(uid: u32) -> Option<PathBuf> {
    path_in_environment("SUDO_HOME").or_else(|| {
        let users = fs::read_to_string("/etc/passwd").ok()?;
        users.lines().find_map(|user| match user.split(':').collect::<Vec<_>>()[..] {
            [_, _, id, _, _, home, ..] if id.parse() == Ok(uid) => Some(home.into()),
            _ => None,
        })
    })
}
