//! Truncated and damaged files, through every report, with little memory and CPU time to spare.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

use super::call_chains::perf_data_with_chains;
use super::perf_file::PerfFile;
use super::story::story;
use super::text::ftrace;
use super::trace_dat::{TraceDat, converted};
use super::*;

const LIMITS: [&str; 3] = ["prlimit", "--data=200000000", "--cpu=5"];
const COMMANDS: &[&str] = &[
    "sched lat",
    "sched lat --json --time 86401.7395,86401.741",
    "sched timehist -w -M -S --ready waking",
    "sched hist",
    "sched script --header",
    "sched map",
    "offcpu",
    "sched record -o /dev/null",
    "export -o /dev/null",
];

#[derive(Clone, Debug)]
enum Damage {
    Cut,
    Overwrite(Vec<u8>),
    Remove(usize),
    Repeat(usize),
}

impl Damage {
    fn any() -> impl Strategy<Value = Self> {
        let extremes = [&[0; 8][..], &[0xff; 8], &[0xff, 0xff, 0xff, 0x7f], b"99999999999", b"\n"];
        prop_oneof![
            1 => Just(Self::Cut),
            3 => prop::collection::vec(any::<u8>(), 1..4).prop_map(Self::Overwrite),
            3 => select(extremes.map(<[u8]>::to_vec).to_vec()).prop_map(Self::Overwrite),
            1 => (1..200usize).prop_map(Self::Remove),
            1 => (1..200usize).prop_map(Self::Repeat),
        ]
    }

    fn inflict(&self, file: &mut Vec<u8>, at: usize) {
        let rest = file.split_off(at);
        let after = |length: usize| &rest[length.min(rest.len())..];
        match self {
            Self::Cut => {}
            Self::Overwrite(bytes) => file.extend([bytes, after(bytes.len())].concat()),
            Self::Remove(length) => file.extend(after(*length)),
            Self::Repeat(length) => file.extend(rest.iter().take(*length).chain(&rest)),
        }
    }
}

/// Each damaged copy gives a report or one line of error: no panic, and no signal for a limit.
fn assert_survives(files: &[Vec<u8>]) {
    require_tool("prlimit");
    // Headers are short, and deserve their share.
    let place = (any::<Index>(), select(&[500, usize::MAX][..]));
    let damages = prop::collection::vec((place, Damage::any()), 1..5);
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(7), None);
    let config = ProptestConfig { cases: 300, rng_seed, failure_persistence, ..Default::default() };
    let cases = (0..files.len(), damages, select(COMMANDS));
    let verdict = TestRunner::new(config).run(&cases, |(file, damages, command)| {
        let mut file = files[file].clone();
        for ((index, within), damage) in damages {
            let at = index.index(file.len().min(within) + 1);
            damage.inflict(&mut file, at);
        }
        let file = Sample::of(file);
        let output = file.read_by(command).under(LIMITS).command().output().unwrap();
        let (status, stderr) = (output.status, String::from_utf8_lossy(&output.stderr));
        let refused = status.code() == Some(1) && stderr.lines().count() == 1;
        prop_assert!(status.success() || refused, "{status}: {stderr}");
        Ok(())
    });
    verdict.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn damaged_text_is_survived() {
    assert_survives(&[story(20).iter().map(ftrace).collect::<String>().into()]);
}

#[test]
fn damaged_perf_data_is_survived() {
    let forms = [(false, false), (true, false), (false, true)];
    let write =
        |(pipe, compressed)| PerfFile { pipe, compressed, shift: 0, lost: 3 }.write(&story(30));
    let mut files = Vec::from(forms.map(write));
    files.push(perf_data_with_chains(&story(30), |_| {}));
    assert_survives(&files);
}

#[test]
fn damaged_files_of_trace_cmd_and_perfetto_are_survived() {
    let version_6 = Sample::of(TraceDat { lost: 3, ..TraceDat::default() }.write(&story(60)));
    let version_7 = converted(&version_6, "zstd");
    assert_survives(&[version_6.bytes(), version_7.bytes(), version_6.exported().bytes()]);
}

#[test]
fn damaged_recordings_are_survived() {
    let text = Sample::of(story(300).iter().map(ftrace).collect::<String>());
    assert_survives(&[text.converted().bytes()]);
}
