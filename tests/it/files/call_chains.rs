//! The call chains in perf.data and in the text of `perf script`.

use std::collections::BTreeMap;

use object::{Object, ObjectSymbol};

use super::perf_file::{Chains, PerfFile};
use super::story::{PID, Traced, What, story};
use super::*;

const LOADED_AT: u64 = 0x5555_0000_0000;

/// The function in which a thread waits, if it leaves its CPU in this event.
fn function_of(event: &Traced) -> Option<&'static str> {
    match event.what {
        _ if event.current == 0 => None,
        What::Switch("S", _) => Some("split_A"),
        What::Switch("D", _) => Some("split_B"),
        What::Switch(..) => Some("split_C"),
        _ => None,
    }
}

/// The microseconds from each switch-out to the thread's next switch-in, or to the end.
fn expected_waits(events: &[Traced]) -> BTreeMap<String, u64> {
    let mut waits = BTreeMap::new();
    for (index, event) in events.iter().enumerate() {
        let Some(function) = function_of(event) else { continue };
        let resumes = |later: &&Traced| {
            matches!(later.what, What::Switch(..)) && later.subject == event.current
        };
        let end = events[index..].iter().find(resumes).or(events.last()).unwrap();
        let path = format!("{};main;{function}", event.name(event.current));
        *waits.entry(path).or_default() += end.micros - event.micros;
    }
    waits
}

/// The lines of a command's folded output that have stacks.
fn folded(file: &Sample, command: &str) -> BTreeMap<String, u64> {
    let text = file.read_by(&format!("{command} --format folded")).text();
    let lines = text.lines().filter(|line| !line.contains("[no stack]"));
    let pairs = lines.map(|line| line.rsplit_once(' ').unwrap());
    pairs.map(|(path, weight)| (path.into(), weight.parse().unwrap())).collect()
}

fn text_with_chains(events: &[Traced]) -> String {
    let chain = |function| {
        format!(
            "\tffffffff81d2c001 perf_trace_sched_switch+0x1 ([kernel.kallsyms])\n\
             \tffffffff81d2c4e5 __schedule+0x75 ([kernel.kallsyms])\n\
             \t            11a2 {function}+0x12 (/opt/planted)\n\
             \t            1042 main+0x2 (/opt/planted)\n\
             \t               7 [unknown] ([unknown])\n\
             \t            1234 noise+0x2 (/opt/planted)\n\n"
        )
    };
    let lines =
        |event: &Traced| event.perf_script() + &function_of(event).map(chain).unwrap_or_default();
    events.iter().map(lines).collect()
}

/// A perf.data whose chains lie in a real program. `change` may spoil its build id.
pub fn perf_data_with_chains(events: &[Traced], change: fn(&mut [u8])) -> Vec<u8> {
    let program = build("planted");
    let bytes = fs::read(&program).unwrap();
    let elf = object::File::parse(&bytes[..]).unwrap();
    let inside = |name| LOADED_AT + elf.symbol_by_name(name).unwrap().address() + 1;
    let mut build_id = elf.build_id().unwrap().unwrap().to_vec();
    change(&mut build_id);
    let chain_of = |event: &Traced| match function_of(event) {
        Some(function) => vec![inside(function), inside("main"), 7, inside("split_D")],
        None => Vec::new(),
    };
    let chains = Chains { program: &program, build_id, loaded_at: LOADED_AT, chain_of: &chain_of };
    PerfFile::default().write_with(events, Some(&chains))
}

#[test]
fn each_wait_has_the_stack_of_its_switch() {
    let events = story(300);
    let expected = expected_waits(&events);
    let text = text_with_chains(&events);
    let quoted: String = text.lines().map(|line| format!("> {}\r\n\r\n", line.trim())).collect();
    for contents in [text.into(), quoted.into(), perf_data_with_chains(&events, |_| {})] {
        let file = Sample::of(contents);
        assert_eq!(folded(&file, "offcpu"), expected);
        assert_eq!(folded(&file.converted(), "offcpu"), expected);
    }
}

#[test]
fn a_window_cuts_waits_and_keeps_their_stacks() {
    let events = story(300);
    let file = Sample::of(text_with_chains(&events));
    let middle = format!("{}000", events[300].time());
    let mut sum = folded(&file, &format!("offcpu --time 0,{middle}"));
    for (path, weight) in folded(&file, &format!("offcpu --time {middle},86402")) {
        *sum.entry(path).or_default() += weight;
    }
    assert_eq!(sum, expected_waits(&events));
}

#[test]
fn another_build_of_a_program_names_nothing() {
    let file = Sample::of(perf_data_with_chains(&story(100), |build_id| build_id[0] ^= 1));
    let report = file.read_by("offcpu --pid").arg(PID.to_string()).text();
    assert_mentions(&report, &["planted+0x", "perf archive"]);
    assert!(!report.contains("split_"), "{report}");
}

/// Samples only the workload, with these options of `perf record`.
fn sampled(program: &Path, options: &str, home: &Path) -> Sample {
    require_tool("perf");
    let file = Sample::unwritten();
    let mut perf = Command::new("perf");
    perf.args("record --no-bpf-event -e cpu-clock -F 999".split(' ')).args(options.split(' '));
    perf.env("HOME", home).arg("-o").arg(&file.path).arg("--").arg(program);
    run(perf.args(["cpusplit", "0.3"])).success();
    file
}

fn perf_script(file: &Sample, home: &Path) -> String {
    let mut perf = Command::new("perf");
    run(perf.args(["script", "--no-inline", "-i"]).arg(&file.path).env("HOME", home)).text()
}

/// Counts the samples that have this text. One that the kernel was late for stands for several.
fn samples_with(script: &str, text: &str) -> u64 {
    let (mut count, mut weight) = (0, 0);
    for line in script.lines() {
        if let Some((columns, _)) = line.split_once(" cpu-clock:") {
            let period: u64 = columns.split_whitespace().last().unwrap().parse().unwrap();
            weight = period / (1_000_000_000 / 999);
        }
        if line.contains(text) {
            count += weight;
        }
    }
    count
}

#[test]
fn top_counts_the_samples_that_perf_script_prints() {
    let _live = live();
    let home = scratch();
    let with_frame_pointers = build_with("planted", &["-fno-omit-frame-pointer"]);
    for (program, options) in [
        (with_frame_pointers, "-g"),
        (build("planted"), "--call-graph dwarf,4096 --no-buildid"),
        (build("planted"), "--buildid-mmap"),
    ] {
        let file = sampled(&program, options, home.path());
        let script = perf_script(&file, home.path());
        for input in [&file, &Sample::of(&script)] {
            let top = peeka("top --input").arg(&input.path).json_lines().pop().unwrap();
            let functions = top["functions"].as_array().unwrap();
            let own = functions.iter().map(|function| function["own_count"].as_u64().unwrap());
            assert_eq!(own.sum::<u64>(), samples_with(&script, "cpu-clock:"), "{options}");
            for name in ["split_A", "split_B", "split_C", "split_D"] {
                let function = functions.iter().find(|function| function["name"] == name).unwrap();
                let printed = samples_with(&script, &format!(" {name}+0x"));
                assert_eq!(function["total_count"], printed, "{name} with {options}");
            }
        }
        let message = file.read_by("why").run().error(1);
        assert_mentions(&message, &["no sched_switch", "peeka top"]);
    }
}

#[test]
fn a_program_that_is_gone_is_named_from_perfs_cache() {
    let _live = live();
    let home = scratch();
    let program = home.path().join("planted");
    fs::copy(build("planted"), &program).unwrap();
    let file = sampled(&program, "-g", home.path());
    fs::remove_file(&program).unwrap();
    let top_with =
        |home: &Path| peeka("top --format table --input").arg(&file.path).env("HOME", home).text();
    assert_mentions(&top_with(home.path()), &["split_D"]);
    assert!(!top_with(scratch().path()).contains("split_D"));
}
