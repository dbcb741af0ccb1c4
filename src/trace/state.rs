//! The `prev_state` of sched_switch, as kernels and their tools have spelt it.

use crate::model::State;

/// Reads `S`, `R+` or `D|K`.
pub fn from_letters(letters: &str) -> Option<State> {
    if letters.ends_with('+') {
        return Some(State::Preempted);
    }
    Some(match letters.split('|').next()? {
        "R" => State::Runnable,
        "S" => State::Sleeping,
        "D" if letters.ends_with("|N") => State::Idle,
        "D" | "K" => State::Uninterruptible,
        // libtraceevent's plugin still gives that bit the name it had before Linux 4.14.
        "I" | "W" => State::Idle,
        "T" => State::Stopped,
        "t" => State::Traced,
        "P" => State::Parked,
        "X" | "x" => State::Dead,
        "Z" => State::Zombie,
        _ => return None,
    })
}

/// Reads the raw field. Only 64 differs by era: before Linux 4.14 it means dead, not parked.
pub fn from_number(number: u64) -> Option<State> {
    Some(match number {
        0 => State::Runnable,
        // The bit above the last state, which moved up as states were added.
        256 | 1024 | 2048 | 4096 => State::Preempted,
        16 => State::Dead,
        32 => State::Zombie,
        64 | 512 => State::Parked,
        128 | 1026 => State::Idle,
        _ if number & 1 != 0 => State::Sleeping,
        _ if number & 2 != 0 => State::Uninterruptible,
        _ if number & 4 != 0 => State::Stopped,
        _ if number & 8 != 0 => State::Traced,
        _ => return None,
    })
}

/// Whether only a kernel before 4.14 reports this number: later ones set one bit of nine.
pub fn is_old_number(number: u64) -> bool {
    number > 256 || number.count_ones() > 1
}

/// The letters of the bits, from the `{ 0x01, "S" }` pairs in a tracepoint's print format.
#[derive(Clone, Debug, Default)]
pub struct StateBits(Vec<(u64, State)>);

impl StateBits {
    pub fn parse(print_format: &str) -> Self {
        let pair = |text: &str| {
            let (number, letter) = text.split_once('}')?.0.split_once(',')?;
            let bits = match number.trim().strip_prefix("0x") {
                Some(hex) => u64::from_str_radix(hex, 16).ok()?,
                None => number.trim().parse().ok()?,
            };
            let letter = letter.trim().trim_matches('"');
            Some((bits, if letter == "N" { State::Idle } else { from_letters(letter)? }))
        };
        let mut pairs: Vec<_> = print_format.split('{').skip(1).filter_map(pair).collect();
        // Before Linux 4.14 an idle thread has both D and N.
        pairs.sort_by_key(|&(bits, state)| !(state == State::Idle && bits >= 1024));
        Self(pairs)
    }

    pub fn state(&self, number: u64) -> Option<State> {
        match self.0.iter().find(|(bits, _)| number & bits != 0) {
            Some(&(_, state)) => Some(state),
            None if number == 0 || self.0.is_empty() => from_number(number),
            None => Some(State::Preempted),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_print_format_decides_what_a_bit_means() {
        let old = StateBits::parse(r#"{ 1, "S"} , { 2, "D" }, { 64, "x" }, { 1024, "N" }) : "R""#);
        let states = [0, 2, 64, 1026, 2048].map(|number| old.state(number).unwrap().letters());
        assert_eq!(states, ["R", "D", "X", "I", "R+"]);
        let new = StateBits::parse(r#"{ 0x00000001, "S" }, { 0x00000040, "P" }"#);
        assert_eq!([64, 256].map(|number| new.state(number).unwrap().letters()), ["P", "R+"]);
    }
}
