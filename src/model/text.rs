//! Names and counts in any message.

use std::borrow::Cow;

/// Control characters, and those that reorder or break a line.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// An untrusted name with its unsafe characters spelt out, as in `\x1b`.
pub fn printable(name: &str) -> Cow<'_, str> {
    if !name.contains(is_unsafe) {
        return name.into();
    }
    let spell = |c: char| match u32::from(c) {
        _ if !is_unsafe(c) => c.to_string(),
        code @ ..0x100 => format!("\\x{code:02x}"),
        code => format!("\\u{code:04x}"),
    };
    name.chars().map(spell).collect::<String>().into()
}

/// `1 thread`, `3 threads`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_drive_a_terminal() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}é"), "a\\x1b[2J\\x0a\\x9b\\u202eé");
    }
}
