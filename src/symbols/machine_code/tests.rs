//! Rules for small functions of both architectures, and for a whole library beside its own table.

use std::fs::File;
use std::path::Path;

use gimli::{BaseAddresses, CfaRule, CieOrFde, EhFrame, LittleEndian, RegisterRule};
use gimli::{UnwindContext, UnwindSection, UnwindTableRow};

use super::aarch64::AARCH64;
use super::instruction::Flow;
use super::x86_64::X86_64;
use super::*;
use crate::symbols::Mapping;

/// Code that begins at address 0.
impl Code for Vec<u8> {
    fn bytes(&self, range: Range<u64>) -> Vec<u8> {
        let end = self.len().min(range.end as usize);
        self.get(range.start as usize..end).unwrap_or_default().to_vec()
    }
}

fn rule_in(architecture: &'static Architecture, code: Vec<u8>, at: Position) -> Option<Rule> {
    let survey = Survey::new(architecture, &code, 0);
    analysis::rule(&mut Explorer::new(architecture, &code, &survey), &code, at)
}

/// The code is in hexadecimal, with a space between instructions.
fn on_x86(code: &str, at: Position) -> Option<Rule> {
    let digits = code.replace(' ', "");
    let byte = |start| u8::from_str_radix(&digits[start..start + 2], 16).unwrap();
    rule_in(&X86_64, (0..digits.len()).step_by(2).map(byte).collect(), at)
}

fn on_arm(code: &[u32], at: Position) -> Option<Rule> {
    rule_in(&AARCH64, code.iter().flat_map(|word| word.to_le_bytes()).collect(), at)
}

fn at(pc: u64) -> Position {
    Position::Interrupted { pc }
}

fn calling(return_address: u64) -> Position {
    Position::Calling { return_address }
}

#[track_caller]
fn caller(rule: Option<Rule>) -> Caller {
    let Some(Rule::Return(caller)) = rule else { panic!("no caller in {rule:?}") };
    caller
}

fn x86_stack(offset: i64) -> Value {
    Value::Loaded { register: X86_64.stack_pointer, offset }
}

fn arm_stack(offset: i64) -> Value {
    Value::Loaded { register: AARCH64.stack_pointer, offset }
}

#[test]
fn every_instruction_of_a_function_finds_the_return_address() {
    // push %rbx; sub $32, %rsp; call *%rax; add $32, %rsp; pop %rbx; ret
    let code = "53 4883ec20 ffd0 4883c420 5b c3";
    for (pc, offset) in [(0, 0), (1, 8), (5, 40), (7, 40), (11, 8), (12, 0)] {
        assert_eq!(caller(on_x86(code, at(pc))).pc, x86_stack(offset), "at {pc}");
    }
    let in_call = caller(on_x86(code, calling(7)));
    assert!(in_call.registers.contains(&(3, x86_stack(32))), "{in_call:?}");
}

#[test]
fn a_frame_of_variable_size_is_left_by_its_frame_pointer() {
    // push %rbp; mov %rsp, %rbp; sub %rdi, %rsp; call *%rax; leave; ret
    let caller = caller(on_x86("55 4889e5 4829fc ffd0 c9 c3", calling(9)));
    assert_eq!(caller.pc, Value::Loaded { register: X86_64.frame_pointer, offset: 8 });
}

#[test]
fn a_call_that_never_returns_does_not_borrow_the_next_function() {
    // sub $24, %rsp; call *%rax. Then another function: push %rbx; call *%rax; pop %rbx; ret
    let code = "4883ec18 ffd0 53 ffd0 5b c3";
    assert_eq!(caller(on_x86(code, calling(6))).pc, x86_stack(24));

    // str x30, [sp, -48]!; blr x1. Then: str x30, [sp, -16]!; blr x1; ldr x30, [sp], 16; ret
    let code = [0xf81d0ffe, 0xd63f0020, 0xf81f0ffe, 0xd63f0020, 0xf84107fe, 0xd65f03c0];
    assert_eq!(caller(on_arm(&code, calling(8))).pc, arm_stack(0));
    assert_eq!(caller(on_arm(&code, calling(8))).sp, Value::of(31).plus(48));
}

#[test]
fn code_with_neither_a_prologue_nor_an_epilogue_has_no_rule() {
    // ret. Then a part of some other function: call *%rax; jmp *%rcx
    assert_eq!(on_x86("c3 ffd0 ffe1", calling(3)), None);
    // ret. Then: blr x1; br x2
    assert_eq!(on_arm(&[0xd65f03c0, 0xd63f0020, 0xd61f0040], calling(8)), None);
}

#[test]
fn the_middle_of_a_function_is_not_taken_for_its_start() {
    // An argument that is pushed: push %rbx; call *%rax; add $32, %rsp; jmp *%rcx
    assert_eq!(on_x86("53 ffd0 4883c420 ffe1", calling(3)), None);
    // Arguments that are dropped: pop %rsi; pop %rdi; syscall; call *%rax; hlt
    assert_eq!(on_x86("5e 5f 0f05 ffd0 f4", calling(6)), None);
    // The return address as data: str x30, [sp, 56]; blr x1; br x2
    assert_eq!(on_arm(&[0xf9001ffe, 0xd63f0020, 0xd61f0040], calling(8)), None);
}

#[test]
fn a_function_that_only_jumps_on_is_known_by_the_use_of_its_address() {
    // jmp *%rdx. Then: lea -9(%rip), %rcx; ret
    assert_eq!(caller(on_x86("ffe2 488d0df7ffffff c3", at(0))).pc, x86_stack(0));
    assert_eq!(on_x86("ffe2 c3", at(0)), None);
    // ret. Then: br x2. Then: adrp x3, 0; add x3, x3, 4; ret
    let code = [0xd65f03c0, 0xd61f0040, 0x90000003, 0x91001063, 0xd65f03c0];
    assert_eq!(caller(on_arm(&code, at(4))).pc, Value::of(30));
}

#[test]
fn a_thread_starts_in_clone() {
    // syscall; test %eax, %eax; jnz 1f; pop %rdi; call *%r9; hlt; 1: ret
    let code = "0f05 85c0 7505 5f 41ffd1 f4 c3";
    assert_eq!(on_x86(code, calling(10)), Some(Rule::ThreadStart));
    assert_eq!(caller(on_x86(code, at(2))).pc, x86_stack(0));

    // svc 0; cbz x0, 1f; ret; 1: ldp x1, x0, [sp], 16; blr x1; svc 0
    let code = [0xd4000001, 0xb4000040, 0xd65f03c0, 0xa8c103e1, 0xd63f0020, 0xd4000001];
    assert_eq!(on_arm(&code, calling(20)), Some(Rule::ThreadStart));
    assert_eq!(caller(on_arm(&code, at(4))).pc, Value::of(30));
}

#[test]
fn a_signal_handler_returns_to_the_saved_registers() {
    let saved_pc = |rule| match rule {
        Some(Rule::Signal(caller)) => caller.pc,
        other => panic!("{other:?}"),
    };
    // nop; mov $15, %rax; syscall
    assert_eq!(saved_pc(on_x86("90 48c7c00f000000 0f05", calling(1))), x86_stack(168));
    // nop; mov x8, 139; svc 0
    assert_eq!(saved_pc(on_arm(&[0xd503201f, 0xd2801168, 0xd4000001], calling(4))), arm_stack(568));
}

#[derive(Debug, Default)]
struct Comparison {
    right: usize,
    unknown: usize,
    wrong: Vec<Position>,
}

/// Analyses every `stride`th function of a file as if it had no table, and compares.
fn compare_with_table(
    architecture: &'static Architecture,
    path: &Path,
    stride: usize,
) -> Comparison {
    let file = Elf::new(File::open(path).unwrap()).unwrap();
    let text = file.section(".text").unwrap();
    let text = text.address.get()..text.address.get() + text.size;
    let survey = Survey::new(architecture, &file.code(text.clone()), text.start);
    let bytes = file.contents(".eh_frame").unwrap();
    let mut table = EhFrame::new(&bytes, LittleEndian);
    if architecture.link_register.is_some() {
        table.set_vendor(gimli::Vendor::AArch64);
    }
    let bases =
        BaseAddresses::default().set_eh_frame(file.section(".eh_frame").unwrap().address.get());
    let mut functions = Vec::new();
    let mut entries = table.entries(&bases);
    while let Some(entry) = entries.next().unwrap() {
        if let CieOrFde::Fde(partial) = entry {
            functions.push(partial.parse(EhFrame::cie_from_offset).unwrap());
        }
    }
    functions.retain(|function| text.contains(&function.initial_address()));

    let mut comparison = Comparison::default();
    let mut context = UnwindContext::new();
    for function in functions.iter().step_by(stride) {
        let range = function.initial_address()..function.end_address();
        for position in positions_in(architecture, &file, range) {
            let address = position.inside_function();
            let row = function.unwind_info_for_address(&table, &bases, &mut context, address);
            let mut explorer = Explorer::new(architecture, &file, &survey);
            let Some(Rule::Return(caller)) = analysis::rule(&mut explorer, &file, position) else {
                comparison.unknown += 1;
                continue;
            };
            match agrees(architecture, &caller, row.unwrap()) {
                Some(true) => comparison.right += 1,
                Some(false) => comparison.wrong.push(position),
                None => {}
            }
        }
    }
    comparison
}

/// Every place in a function at which a frame can be.
fn positions_in(architecture: &Architecture, file: &Elf, function: Range<u64>) -> Vec<Position> {
    let mut positions = Vec::new();
    let code = file.code(function.clone());
    let mut pc = function.start;
    while let Some(instruction) = (architecture.decode)(&code[(pc - function.start) as usize..], pc)
    {
        if instruction.flow != Flow::Padding {
            positions.push(at(pc));
        }
        pc += instruction.length;
        if matches!(instruction.flow, Flow::Call { .. }) {
            positions.push(calling(pc));
        }
    }
    positions
}

/// `None` if the two count from different registers, and so cannot be compared.
fn agrees(
    architecture: &Architecture,
    caller: &Caller,
    row: &UnwindTableRow<usize>,
) -> Option<bool> {
    let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { return None };
    let base = usize::from(register.0);
    let same_sp = caller.sp.offset_from(base)? == offset;
    let link = architecture.link_register.map(|link| (link, caller.pc));
    let mut registers = caller.registers.iter().copied().chain(link);
    let same_registers = registers.all(|(number, value)| {
        let saved = row.registers().find(|(register, _)| usize::from(register.0) == number);
        match (value, saved) {
            (Value::Loaded { register, .. }, Some((_, RegisterRule::Offset(at))))
                if register == base =>
            {
                value == caller.sp.plus(*at).loaded()
            }
            _ => true,
        }
    });
    Some(same_sp && same_registers)
}

/// The few that differ are in code that switches stacks, such as `longjmp`, or has a wrong table.
#[test]
fn the_instructions_of_glibc_tell_what_its_table_tells() {
    let mut mappings = Mapping::list("self").unwrap().into_iter().map(|(mapping, _)| mapping.path);
    let libc = mappings.find(|path| path.ends_with("libc.so.6")).unwrap();
    let Comparison { right, unknown, wrong } = compare_with_table(NATIVE, &libc, 20);
    assert!(right > 5000 && unknown < right / 20, "{right} right, {unknown} unknown");
    assert!(wrong.len() < right / 500, "{right} right, and wrong at {wrong:x?}");
}
