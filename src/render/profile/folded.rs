//! Folded stacks: `thread;root;...;leaf WEIGHT`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::analysis::profile::Profile;
use crate::model::text::printable;

/// Weighs by microseconds if the profile holds off-CPU time, else by samples.
pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let mut lines = BTreeMap::<String, u128>::new();
    for entry in &profile.entries {
        let frames = profile.frames(entry).iter().rev().map(|frame| &*frame.name);
        let path: Vec<_> = std::iter::once(&*entry.thread.comm).chain(frames).map(field).collect();
        let weight = if profile.has_waits { profile.weight(entry) } else { entry.samples };
        *lines.entry(unambiguous(path.join(";"))).or_default() += u128::from(weight);
    }
    let unit = if profile.has_waits { 1_000 } else { 1 };
    // What one line rounds away goes to the next, so the total is kept.
    let mut carried = 0;
    for (path, weight) in lines {
        carried += weight;
        if carried >= unit {
            writeln!(out, "{path} {}", carried / unit)?;
            carried %= unit;
        }
    }
    Ok(())
}

fn field(name: &str) -> String {
    match printable(name).trim() {
        "" => "[unnamed]".into(),
        name => name.replace(';', ":"),
    }
}

/// Readers take a line that begins with `#` for a comment, and a number at the end of the path
/// for a second weight.
fn unambiguous(mut path: String) -> String {
    if path.starts_with('#') {
        path.insert(0, '_');
    }
    let before_number = path.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if let Some(space) = before_number.strip_suffix(' ').map(str::len) {
        path.replace_range(space..=space, "_");
    }
    path
}

#[cfg(test)]
mod tests {
    use super::super::rendered;
    use super::*;
    use crate::analysis::profile::fixtures::Script;
    use crate::model::Activity;

    #[test]
    fn names_cannot_be_taken_for_syntax() {
        let mut script = Script::default();
        script.thread(1, "# a;b\n");
        script.wait(1, "stage 2 < hash<[u8; 32]>", Activity::Sleep, 3);
        script.wait(1, "stage 2 < hash<[u8; 32]>", Activity::Runnable, 1);
        script.run(1, "spin", 7);
        let folded = |profile| rendered(|out| write(out, &profile));
        assert_eq!(folded(script.off_cpu()), "_# a:b\\x0a;hash<[u8: 32]>;stage_2 4000\n");
        assert_eq!(folded(script.on_cpu()), "_# a:b\\x0a;spin 7\n");
    }
}
