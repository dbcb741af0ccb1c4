//! Makes the saved JVMs anew, from the JDKs that `make test-java` installs:
//! `cargo test --bins save_jvms -- --ignored`. That is needed if the readers come to read more.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::model::Tid;
use crate::runtimes::hotspot::kernel;
use crate::runtimes::hotspot::safepoints::Safepoints;
use crate::runtimes::hotspot::saved::{SavedThread, Words};
use crate::runtimes::hotspot::vm::Vm;
use crate::runtimes::hotspot::waits::WaitReader;
use crate::symbols::{Binary, Elf, Mapping, Memory, Notices};

pub const RUNNING_SAMPLES: usize = 100;
/// The main thread's id is saved as a symbol of this name.
pub const MAIN_THREAD: &str = "main_thread";
/// Memory is saved in pieces of this size.
const PIECE_BYTES: u64 = 64;
const RED_ZONE: u64 = 128;
const CONTROL_BLOCK_WORDS: usize = 256;
/// Places in the kernel's `pt_regs`.
const SAVED_REGISTERS: usize = 27;
const FP: usize = 4;
const PC: usize = 16;
const SP: usize = 19;

struct ProcessMemory {
    file: File,
}

impl Memory for ProcessMemory {
    fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.file.read_exact_at(&mut bytes, address).ok()?;
        Some(u64::from_ne_bytes(bytes))
    }
}

/// Keeps each piece of memory as it was when it was first read.
struct Recorder<'a> {
    live: &'a ProcessMemory,
    words: RefCell<Words>,
}

impl Memory for Recorder<'_> {
    fn word(&self, address: u64) -> Option<u64> {
        let mut words = self.words.borrow_mut();
        for byte in [address, address.checked_add(7)?] {
            let start = byte - byte % PIECE_BYTES;
            let Words(known) = &mut *words;
            if !known.contains_key(&start) {
                let piece = (start..start + PIECE_BYTES).step_by(8);
                known.extend(piece.map_while(|at| Some((at, self.live.word(at)?))));
            }
        }
        words.word(address)
    }
}

#[test]
#[ignore = "it writes the fixtures"]
fn save_jvms() {
    save("17", &["-XX:+UseG1GC"]);
    save("21", &["-XX:+UseParallelGC", "-XX:-UseCompressedOops"]);
    // A reference to an object that ZGC has just moved cannot be followed.
    let moves_nothing = ["-XX:ZFragmentationLimit=100", "-XX:ZYoungCompactionLimit=100"];
    save("25", &[["-XX:+UseZGC", "-XX:+UseCompactObjectHeaders"], moves_nothing].concat());
}

fn save(version: &str, options: &[&str]) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let programs = root.join(format!("target/jdks/{version}/lib/jvm/bin"));
    let classes = tempfile::tempdir().unwrap();
    let mut javac = Command::new(programs.join("javac"));
    javac.arg("-d").arg(classes.path()).arg(root.join("tests/workloads/Frames.java"));
    assert!(javac.status().unwrap().success());
    let mut java = Command::new(programs.join("java"));
    java.args(options).args(["-Xmx128m", "-Xbatch", "-cp"]).arg(classes.path());
    java.args(["Frames", "blocked", "mixed"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut java = java.spawn().unwrap();
    BufReader::new(java.stderr.take().unwrap()).lines().next();

    let mut jstack = Command::new(programs.join("jstack"));
    let dump = jstack.arg("-J-Dfile.encoding=UTF-8").arg(java.id().to_string()).output().unwrap();
    let text = describe(java.id(), &String::from_utf8(dump.stdout).unwrap());
    java.wait().unwrap();
    let file = root.join(format!("tests/fixtures/hotspot/{version}.zst"));
    fs::write(file, zstd::encode_all(text.as_bytes(), 19).unwrap()).unwrap();
}

/// Reads all that the tests do, and describes it.
fn describe(pid: u32, dump: &str) -> String {
    let live = ProcessMemory { file: File::open(format!("/proc/{pid}/mem")).unwrap() };
    let memory = Recorder { live: &live, words: RefCell::default() };
    let mut mappings = Mapping::list(pid).unwrap().into_iter().map(|(mapping, _)| mapping);
    let library = mappings.find(|mapping| mapping.path.ends_with("libjvm.so")).unwrap();
    let elf = Elf::new(File::open(&library.path).unwrap());
    let binary = Binary::new(&library.path, elf, &[], Notices::default());
    let symbols = RefCell::new(BTreeMap::new());
    let symbol = |name: &str| {
        let address = binary.symbols().address_of(name)?.get() + library.range.start;
        symbols.borrow_mut().insert(name.to_owned(), address);
        Some(address)
    };
    let vm = Vm::read(&symbol, &memory).ok().unwrap();
    let objects = vm.objects(&memory).unwrap();
    kernel::settings(objects, &(0..0), &memory);
    Safepoints::find(&vm.tables, &symbol, &memory).unwrap().read(&memory);

    let mut text = String::new();
    let mut reader = WaitReader::default();
    for address in objects.threads.list(&memory).unwrap() {
        let thread = objects.threads.read(address, &memory).unwrap();
        let name = objects.threads.name(&objects.heap, address, &live).unwrap_or_default();
        let saved = |futex, registers: Vec<u64>| {
            let slots = (registers[SP] - RED_ZONE..thread.stack.end).step_by(8);
            let stack = Words(slots.filter_map(|slot| Some((slot, live.word(slot)?))).collect());
            let frames_by_jstack = if futex == 0 { Vec::new() } else { frames_in(dump, &name) };
            SavedThread {
                name: name.clone(),
                tid: thread.tid,
                futex,
                registers,
                stack,
                frames_by_jstack,
            }
        };
        if name == "main" {
            symbols.borrow_mut().insert(MAIN_THREAD.into(), thread.tid.0 as u64);
        } else if name == "mixed" {
            let mut count = 0;
            while count < RUNNING_SAMPLES {
                let sample = while_stopped(thread.tid, |registers| saved(0, registers));
                // A sample in native code is left out.
                if vm.is_generated(sample.registers[PC]) {
                    vm.forget_code(&memory);
                    sample.walk(&vm, &sample.stack, &memory);
                    write_thread(&mut text, &sample);
                    count += 1;
                }
            }
        } else if name.starts_with("t-") && name != "t-accept" {
            let blocked = saved(futex_of(thread.tid), last_java_frame(&vm, address, &live));
            // Each thread must be readable without what was learnt from the others.
            vm.forget_code(&memory);
            blocked.walk(&vm, &blocked.stack, &memory);
            blocked.examine(&vm, &mut reader, &memory);
            write_thread(&mut text, &blocked);
        }
    }

    for (name, address) in symbols.take() {
        writeln!(text, "symbol {name} {address:x}").unwrap();
    }
    let Words(words) = memory.words.take();
    for &start in words.keys().filter(|start| start.is_multiple_of(PIECE_BYTES)) {
        let piece = words.range(start..start + PIECE_BYTES).map(|(_, &word)| word);
        write_numbers(&mut text, "memory", std::iter::once(start).chain(piece));
    }
    text
}

fn write_thread(text: &mut String, thread: &SavedThread) {
    writeln!(text, "thread {} {:x} {:x}", thread.name, thread.tid.0, thread.futex).unwrap();
    write_numbers(text, "registers", thread.registers.iter().copied());
    let Words(stack) = &thread.stack;
    // The thread's control block, at the end of its stack, is of no use.
    let words = stack.values().copied().take(stack.len() - CONTROL_BLOCK_WORDS);
    write_numbers(text, "stack", stack.keys().copied().take(1).chain(words));
    for frame in &thread.frames_by_jstack {
        writeln!(text, "frame {frame}").unwrap();
    }
}

fn write_numbers(text: &mut String, label: &str, numbers: impl Iterator<Item = u64>) {
    let numbers: Vec<_> = numbers.map(|number| format!("{number:x}")).collect();
    writeln!(text, "{label} {}", numbers.join(" ")).unwrap();
}

/// A thread's frames in the output of `jstack`, with generated classes named as peeka names them.
fn frames_in(dump: &str, name: &str) -> Vec<String> {
    let thread =
        dump.split("\n\"").find(|thread| thread.starts_with(&format!("{name}\""))).unwrap();
    let frame = |line: &str| {
        let (method, place) = line.strip_prefix("\tat ")?.trim_end_matches(')').split_once('(')?;
        let (class, method) = method.rsplit_once('.')?;
        let class = class.split_once("/0x").map_or(class, |(host, _)| {
            host.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('$')
        });
        let line = place.split_once(':').map_or("0", |(_, line)| line);
        Some(format!("{class}.{method}:{line}"))
    };
    thread.lines().filter_map(frame).collect()
}

fn futex_of(tid: Tid) -> u64 {
    let call = fs::read_to_string(format!("/proc/{tid}/syscall")).unwrap();
    u64::from_str_radix(call.split(' ').nth(1).unwrap().trim_start_matches("0x"), 16).unwrap()
}

/// The JVM notes these registers as a thread leaves Java code.
fn last_java_frame(vm: &Vm, thread: u64, memory: &dyn Memory) -> Vec<u64> {
    let anchor = vm.tables.field("JavaThread::_anchor").unwrap().address_in(thread);
    let noted = |register| {
        let field = vm.tables.field(&format!("JavaFrameAnchor::_last_Java_{register}")).unwrap();
        field.pointer_of(anchor, memory)
    };
    let mut registers = vec![0; SAVED_REGISTERS];
    registers[SP] = noted("sp").unwrap();
    registers[FP] = noted("fp").unwrap_or(0);
    registers[PC] = noted("pc").or_else(|| memory.word(registers[SP] - 8)).unwrap();
    registers
}

fn while_stopped<T>(tid: Tid, read: impl FnOnce(Vec<u64>) -> T) -> T {
    std::thread::sleep(Duration::from_millis(1));
    let mut registers = vec![0_u64; SAVED_REGISTERS];
    // SAFETY: Only PTRACE_GETREGS writes memory, and `registers` has the size that it needs.
    let request = |request, data: *mut u64| unsafe { libc::ptrace(request, tid.0, 0, data) };
    assert_eq!(request(libc::PTRACE_SEIZE, std::ptr::null_mut()), 0);
    request(libc::PTRACE_INTERRUPT, std::ptr::null_mut());
    let thread = nix::unistd::Pid::from_raw(tid.0);
    nix::sys::wait::waitpid(thread, Some(nix::sys::wait::WaitPidFlag::__WALL)).unwrap();
    request(libc::PTRACE_GETREGS, registers.as_mut_ptr());
    let result = read(registers);
    request(libc::PTRACE_DETACH, std::ptr::null_mut());
    result
}
