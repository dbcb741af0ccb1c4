//! Under sudo, peeka neither writes nor believes what another user has left in a shared directory.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use nix::sys::stat::Mode;

use crate::support::*;

const USER: u32 = 1234;
const STRANGER: u32 = 4321;
const RECORDING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v1.peeka");

/// A directory like /tmp.
struct Shared(tempfile::TempDir);

impl Shared {
    fn new() -> Self {
        let directory = scratch();
        fs::set_permissions(&directory, Permissions::from_mode(0o1777)).unwrap();
        Self(directory)
    }

    fn at(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn file(&self, name: &str, owner: u32) -> PathBuf {
        fs::write(self.at(name), "kept").unwrap();
        given(self.at(name), owner)
    }

    fn link(&self, name: &str, destination: &Path, owner: u32) -> PathBuf {
        symlink(destination, self.at(name)).unwrap();
        given(self.at(name), owner)
    }

    fn sudo(&self, words: &str) -> Peeka {
        let id = USER.to_string();
        peeka(words).env("SUDO_UID", &id).env("SUDO_GID", &id).env("TMPDIR", self.0.path())
    }
}

fn given(path: PathBuf, owner: u32) -> PathBuf {
    lchown(&path, Some(owner), None).unwrap();
    path
}

fn is_kept(path: &Path) -> bool {
    fs::read(path).unwrap() == b"kept"
}

#[test]
fn a_strangers_file_or_fifo_is_not_written() {
    let _live = live();
    let shared = Shared::new();
    let write = |command, to| shared.sudo(command).args(["-i", RECORDING, "-o"]).arg(to).run();
    let (theirs, ours) = (shared.file("theirs", STRANGER), shared.file("ours", USER));
    assert_mentions(&write("sched lat", &theirs).error(1), &["another user"]);
    write("sched lat", &ours).success();
    assert!(is_kept(&theirs) && !is_kept(&ours));

    nix::unistd::mkfifo(&shared.at("fifo"), Mode::S_IRWXU).unwrap();
    let fifo = given(shared.at("fifo"), STRANGER);
    for command in ["sched lat", "sched record"] {
        assert_mentions(&write(command, &fifo).error(1), &["another user"]);
    }
}

#[test]
fn man_pages_are_the_users_and_follow_no_strangers_symlink() {
    let _live = live();
    let shared = Shared::new();
    let manual = || shared.sudo("manual").arg(shared.0.path()).run();
    let precious = shared.file("precious", 0);
    let page = shared.link("peeka.1", &precious, STRANGER);
    assert_mentions(&manual().error(1), &["symlink", "another user"]);
    assert!(is_kept(&precious));

    fs::remove_file(&page).unwrap();
    manual().success();
    assert_eq!(page.metadata().unwrap().uid(), USER);
}

#[test]
fn only_the_users_own_file_says_what_is_attached() {
    let _live = live();
    let (shared, workload) = (Shared::new(), planted_held("sleeper", 0.1));
    let name = format!("peeka-{USER}.attached");
    let precious = shared.file("precious", 0);
    let state = shared.link(&name, &precious, STRANGER);
    shared.sudo(&format!("attach {}", workload.pid())).run().success();
    let saved = state.symlink_metadata().unwrap();
    assert!(is_kept(&precious) && saved.is_file());
    assert_eq!((saved.uid(), saved.mode() & 0o077), (USER, 0));

    let refusal = || shared.sudo("top -d 10ms").run().error(1);
    let state = given(state, STRANGER);
    assert_mentions(&refusal(), &["not a file of yours", "peeka detach"]);
    fs::rename(given(state, USER), shared.at("moved")).unwrap();
    shared.link(&name, &shared.at("moved"), STRANGER);
    assert_mentions(&refusal(), &["peeka detach"]);
}
