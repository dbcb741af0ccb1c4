//! The package that holds the debug file of a distribution's binary.

use std::fs::{self, File};
use std::path::Path;

use super::elf::{Elf, MAX_HEADER_BYTES};

/// Each `PACKAGE.list` here has the paths of that package's files, one on a line.
const DPKG_LISTS: &str = "/var/lib/dpkg/info";
const MAX_NAME_BYTES: usize = 100;

/// `None` if no package is known to own the file. `path` is as its process sees it.
pub fn debug_package_of(file: &Elf, path: &str) -> Option<String> {
    // A container has packages of its own.
    let is_on_this_machine = || {
        let is_regular = fs::metadata(path).is_ok_and(|meta| meta.is_file());
        is_regular && File::open(path).is_ok_and(|own| file.is_same_file(&own))
    };
    let by_dpkg = || is_on_this_machine().then(|| owner_in(Path::new(DPKG_LISTS), path))?;
    by_note(file).or_else(|| by_dpkg().map(|owner| debian_debug_package(&owner)))
}

/// The distributions that use RPM note the package in the binary itself, as JSON.
fn by_note(file: &Elf) -> Option<String> {
    let note = file.contents_within(".note.package", MAX_HEADER_BYTES).ok()?;
    let note = String::from_utf8_lossy(&note);
    let value = |key: &str| note.split_once(&format!("\"{key}\":\""))?.1.split('"').next();
    let is_plain = |name: &&str| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"+-._".contains(&byte);
        name.len() <= MAX_NAME_BYTES && name.bytes().all(is_allowed)
    };
    let name = value("name").filter(is_plain)?;
    (value("type")? == "rpm").then(|| format!("{name}-debuginfo"))
}

fn owner_in(lists: &Path, path: &str) -> Option<String> {
    // /lib and /bin are links into /usr, and a package may name its file by either path.
    let outside_usr = path.strip_prefix("/usr").unwrap_or(path);
    let lines = [path, outside_usr].map(|each| format!("\n{each}\n"));
    fs::read_dir(lists).ok()?.flatten().find_map(|entry| {
        let file_name = entry.file_name();
        let package = file_name.to_str()?.strip_suffix(".list")?;
        let list = fs::read(entry.path()).ok()?;
        let is_listed = |line: &String| memchr::memmem::find(&list, line.as_bytes()).is_some();
        let without_architecture = package.split(':').next()?;
        lines.iter().any(is_listed).then(|| without_architecture.to_owned())
    })
}

/// Nearly all are made automatically, and named alike.
fn debian_debug_package(package: &str) -> String {
    let suffix = if package == "libc6" { "dbg" } else { "dbgsym" };
    format!("{package}-{suffix}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::symbols::elf::tests::made_of;

    #[test]
    fn dpkg_tells_the_owner_by_either_path() {
        let lists = tempfile::tempdir().unwrap();
        fs::write(lists.path().join("libc6:amd64.list"), "/.\n/lib/libc.so.6\n").unwrap();
        fs::write(lists.path().join("nginx.list"), "/.\n/usr/sbin/nginx\n").unwrap();
        let package = |path| owner_in(lists.path(), path).map(|name| debian_debug_package(&name));
        assert_eq!(package("/usr/lib/libc.so.6").as_deref(), Some("libc6-dbg"));
        assert_eq!(package("/usr/sbin/nginx").as_deref(), Some("nginx-dbgsym"));
        assert_eq!(package("/usr/sbin/ngin"), None);
    }

    #[test]
    fn a_note_names_an_rpm_unless_the_name_is_odd() {
        let package =
            |note: &str| by_note(&made_of(&[".note.package"], 0, note.as_bytes()).unwrap());
        let note = r#"{"type":"rpm","name":"memcached","version":"1.6"}"#;
        assert_eq!(package(note).as_deref(), Some("memcached-debuginfo"));
        assert_eq!(package(&note.replace("rpm", "deb")), None);
        assert_eq!(package(&note.replace("memcached", "x; reboot")), None);
    }
}
