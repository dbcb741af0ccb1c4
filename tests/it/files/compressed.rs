//! Files that gzip, zstd or xz has compressed.

use super::perf_file::PerfFile;
use super::story::story;
use super::text::ftrace;
use super::trace_dat::TraceDat;
use super::*;

const TOOLS: [&str; 3] = ["gzip", "zstd", "xz"];

fn compressed(tool: &str, bytes: &[u8]) -> Vec<u8> {
    require_tool(tool);
    let plain = Sample::of(bytes);
    let output = Command::new(tool).arg("-c").arg(&plain.path).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

fn text(switches: usize) -> Vec<u8> {
    story(switches).iter().map(ftrace).collect::<String>().into()
}

#[test]
fn every_kind_of_capture_reads_as_it_does_plain() {
    let events = story(200);
    let recording = Sample::of(text(200)).converted();
    let captures = [
        text(200),
        PerfFile::default().write(&events),
        PerfFile { pipe: true, ..PerfFile::default() }.write(&events),
        TraceDat::default().write(&events),
        recording.bytes(),
        recording.exported().bytes(),
    ];
    for plain in captures {
        let expected = Sample::of(&plain).lat();
        for tool in TOOLS {
            assert_eq!(Sample::of(compressed(tool, &plain)).lat(), expected, "{tool}");
            // Compressed files may be joined, and may come through a pipe.
            let (first, second) = plain.split_at(plain.len() / 2);
            let joined = [compressed(tool, first), compressed(tool, second)].concat();
            let piped = peeka("sched lat --per-thread --json -i -").run_with_stdin(joined);
            assert_eq!(piped.json(), expected, "{tool}");
        }
    }
}

#[test]
fn a_cut_file_reads_up_to_the_cut_and_says_so() {
    // xz gives nothing of a block of 64 KiB that is cut.
    let plain = text(12_000);
    for tool in TOOLS {
        let packed = compressed(tool, &plain);
        let report = Sample::of(&packed[..packed.len() * 3 / 4]).lat();
        assert!(notices(&report).contains("compressed data of this file is cut"), "{tool}");
        assert!(!tasks(&report).is_empty(), "{tool}");
        let message = Sample::of(&packed[..12]).read_by("sched lat").run().error(1);
        assert_mentions(&message, &["cut short"]);
    }
}

#[test]
fn a_wrong_checksum_is_an_error() {
    for (tool, from_end) in [("gzip", 6), ("zstd", 2), ("xz", 28)] {
        let mut packed = compressed(tool, &text(200));
        let at = packed.len() - from_end;
        packed[at] ^= 0x55;
        let message = Sample::of(packed).read_by("sched lat").run().error(1);
        assert_mentions(&message, &[&format!("{tool} -t")]);
    }
}

/// Each of these would unpack to 64 GiB. The limits would end peeka with a signal long before that.
#[test]
fn a_small_file_that_unpacks_without_end_is_refused() {
    require_tool("prlimit");
    let events = story(20);
    let zeros = vec![0; 8 << 20];
    let cases = [
        (Vec::new(), zeros.clone(), "not a peeka recording"),
        (text(20), vec![b'\n'; 8 << 20], "lines have no event"),
        (PerfFile::default().write(&events), zeros.clone(), "times its size"),
        (TraceDat::default().write(&events), zeros, "times its size"),
    ];
    for (start, filler, cause) in cases {
        let file = [compressed("zstd", &start), compressed("zstd", &filler).repeat(8192)].concat();
        let limits = ["prlimit", "--data=200000000", "--fsize=200000000", "--cpu=20"];
        let message = Sample::of(file).read_by("sched lat").under(limits).run().error(1);
        assert_mentions(&message, &[cause]);
    }
}

#[test]
fn a_text_that_is_too_large_is_refused_unread() {
    let file = Sample::of(text(20));
    fs::File::options().write(true).open(&file.path).unwrap().set_len(5 << 30).unwrap();
    assert_mentions(&file.read_by("sched lat").run().error(1), &["limited to 4 GiB"]);
}

#[test]
fn an_archive_inside_is_named() {
    let inner = Sample::of(text(20));
    let tar = Command::new("tar").arg("-cf-").arg(&inner.path).output().unwrap().stdout;
    for (contents, cause) in [(tar, "tar archive"), (compressed("xz", &text(20)), "twice")] {
        let file = Sample::of(compressed("gzip", &contents));
        assert_mentions(&file.read_by("sched lat").run().error(1), &[cause]);
    }
}
