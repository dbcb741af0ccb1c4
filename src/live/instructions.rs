//! Fits the BPF programs' instructions to one capture, after libbpf has linked them and before the
//! kernel sees them.

use std::collections::HashSet;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use libbpf_rs::libbpf_sys::{self as sys, bpf_insn};
use libbpf_rs::skel::OpenSkel;
use libbpf_rs::{AsRawLibbpf, Error, Result};

use super::abi::OpenPeekaSkel;

const LOAD_ADDRESS: u32 = sys::BPF_LD | sys::BPF_IMM | sys::BPF_DW;
const CALL: u32 = sys::BPF_JMP | sys::BPF_CALL;
const EXIT: u32 = sys::BPF_JMP | sys::BPF_EXIT;
const SET_32: u32 = sys::BPF_ALU | sys::BPF_MOV | sys::BPF_K;
const SET_64: u32 = sys::BPF_ALU64 | sys::BPF_MOV | sys::BPF_K;
const CLASS_MASK: u32 = 0x07;
const SIZE_MASK: u32 = 0x18;

/// The frozen map that holds the `const volatile` settings.
struct Settings<'a> {
    map: RawFd,
    bytes: &'a [u8],
}

/// The settings and the sizes of the maps must be final.
pub fn fit(open: &mut OpenPeekaSkel<'_>) -> Result<()> {
    let reads_directly =
        open.maps.rodata_data.as_ref().is_some_and(|config| config.direct_type != 0);
    // SAFETY: the object is open, and loading it skips the steps that this takes.
    check(unsafe { sys::bpf_object__prepare(open.open_object().as_libbpf_object().as_ptr()) })?;

    // SAFETY: the map belongs to the object.
    let map = unsafe { sys::bpf_map__fd(open.maps.rodata.as_libbpf_object().as_ptr()) };
    let bytes = open.maps.rodata.initial_value().expect("the object has a .rodata");
    let settings = Settings { map, bytes };
    for program in open.open_object().progs().filter(|program| program.autoload()) {
        let mut code = program.insns().to_vec();
        inline_settings(&mut code, &settings);
        if !reads_directly {
            remove_kernel_calls(&mut code);
        }
        let program = program.as_libbpf_object().as_ptr();
        // SAFETY: libbpf copies the instructions, and nothing still borrows the old ones.
        check(unsafe { sys::bpf_program__set_insns(program, code.as_mut_ptr(), code.len() as _) })?;
    }
    Ok(())
}

/// Whether a program may call a function of the kernel that takes an address and a type. That
/// needs the JIT compiler, whose switch a container cannot see.
pub fn can_call(function: u32, type_id: u32) -> bool {
    let mut call = instruction(CALL, 0, function as i32);
    call.set_src_reg(sys::BPF_PSEUDO_KFUNC_CALL as u8);
    let code = [
        instruction(SET_64, 1, 0),
        instruction(SET_64, 2, type_id as i32),
        call,
        instruction(SET_64, 0, 0),
        instruction(EXIT, 0, 0),
    ];
    // SAFETY: the licence and the instructions outlive the call, and the rest may be null.
    let program = unsafe {
        sys::bpf_prog_load(
            sys::BPF_PROG_TYPE_RAW_TRACEPOINT,
            std::ptr::null(),
            c"Dual MIT/GPL".as_ptr(),
            code.as_ptr(),
            code.len() as _,
            std::ptr::null_mut(),
        )
    };
    // SAFETY: the descriptor is new, and nothing else owns it.
    (program >= 0).then(|| unsafe { OwnedFd::from_raw_fd(program) }).is_some()
}

/// The verifier drops the code that a setting turns off, but not the reading of the setting. A hook
/// would make dozens of those, from memory that the traced program has pushed out of the cache.
fn inline_settings(code: &mut [bpf_insn], settings: &Settings<'_>) {
    let targets = jump_targets(code);
    for at in 2..code.len() {
        let [address, offset, load] = [code[at - 2], code[at - 1], code[at]];
        let reads_setting = u32::from(address.code) == LOAD_ADDRESS
            && u32::from(address.src_reg()) == sys::BPF_PSEUDO_MAP_VALUE
            && address.imm == settings.map
            && u32::from(load.code) & !SIZE_MASK == sys::BPF_LDX | sys::BPF_MEM
            && load.src_reg() == address.dst_reg()
            && !targets.contains(&at);
        if reads_setting && let Some(set) = settings.result_of(load, offset.imm) {
            code[at] = set;
            // Otherwise the address may be used again.
            if load.dst_reg() == address.dst_reg() {
                code[at - 2..at].fill(nothing());
            }
        }
    }
}

impl Settings<'_> {
    /// An instruction with the effect of a load from an offset, unless the value is too wide.
    fn result_of(&self, load: bpf_insn, offset: i32) -> Option<bpf_insn> {
        let bytes = self.bytes.get(usize::try_from(offset + i32::from(load.off)).ok()?..)?;
        let (code, value) = match u32::from(load.code) & SIZE_MASK {
            sys::BPF_B => (SET_64, (*bytes.first()?).into()),
            sys::BPF_H => (SET_64, u16::from_ne_bytes(*bytes.first_chunk()?).into()),
            sys::BPF_W => (SET_32, i32::from_ne_bytes(*bytes.first_chunk()?)),
            _ => (SET_64, i64::from_ne_bytes(*bytes.first_chunk()?).try_into().ok()?),
        };
        Some(instruction(code, load.dst_reg(), value))
    }
}

fn jump_targets(code: &[bpf_insn]) -> HashSet<usize> {
    let jumps = code.iter().enumerate().filter(|(_, instruction)| {
        let code = u32::from(instruction.code);
        matches!(code & CLASS_MASK, sys::BPF_JMP | sys::BPF_JMP32) && code != CALL && code != EXIT
    });
    jumps.map(|(at, jump)| (at + 1).wrapping_add_signed(jump.off.into())).collect()
}

/// A kernel that cannot make these calls refuses a program that has one, even in dead code.
fn remove_kernel_calls(code: &mut [bpf_insn]) {
    for call in code {
        if u32::from(call.code) == CALL && u32::from(call.src_reg()) == sys::BPF_PSEUDO_KFUNC_CALL {
            *call = nothing();
        }
    }
}

/// The verifier removes it.
fn nothing() -> bpf_insn {
    instruction(sys::BPF_JMP | sys::BPF_JA, 0, 0)
}

fn instruction(code: u32, register: u8, value: i32) -> bpf_insn {
    let mut instruction = bpf_insn { code: code as u8, imm: value, ..bpf_insn::default() };
    instruction.set_dst_reg(register);
    instruction
}

fn check(result: i32) -> Result<()> {
    if result < 0 { Err(Error::from_raw_os_error(-result)) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAP: RawFd = 7;

    /// Puts an address in r1, and loads from four bytes past it.
    fn read(map: RawFd, offset: i32, size: u32, register: u8) -> [bpf_insn; 3] {
        let mut address = instruction(LOAD_ADDRESS, 1, map);
        address.set_src_reg(sys::BPF_PSEUDO_MAP_VALUE as u8);
        let mut load =
            bpf_insn { off: 4, ..instruction(sys::BPF_LDX | sys::BPF_MEM | size, register, 0) };
        load.set_src_reg(1);
        [address, instruction(0, 0, offset - 4), load]
    }

    fn fields(code: &[bpf_insn]) -> Vec<(u8, u8, u8, i16, i32)> {
        code.iter().map(|it| (it.code, it.dst_reg(), it.src_reg(), it.off, it.imm)).collect()
    }

    #[track_caller]
    fn assert_becomes(code: &[bpf_insn], expected: &[bpf_insn]) {
        let bytes = [0, u64::MAX, 0xff00_0201].map(u64::to_le_bytes);
        let mut code = code.to_vec();
        inline_settings(&mut code, &Settings { map: MAP, bytes: bytes.as_flattened() });
        assert_eq!(fields(&code), fields(expected));
    }

    #[test]
    fn a_setting_of_any_size_becomes_a_constant_without_gaining_a_sign() {
        for (offset, size, code, value) in [
            (19, sys::BPF_B, SET_64, 0xff),
            (18, sys::BPF_H, SET_64, 0xff00),
            (16, sys::BPF_W, SET_32, 0xff00_0201_u32 as i32),
            (8, sys::BPF_DW, SET_64, -1),
        ] {
            let expected = [nothing(), nothing(), instruction(code, 1, value)];
            assert_becomes(&read(MAP, offset, size, 1), &expected);
        }
    }

    #[test]
    fn an_address_stays_while_its_register_does() {
        let code = read(MAP, 16, sys::BPF_B, 2);
        assert_becomes(&code, &[code[0], code[1], instruction(SET_64, 2, 1)]);
    }

    #[test]
    fn other_maps_wide_values_and_loads_that_two_paths_share_are_left() {
        let jump = bpf_insn { off: 2, ..nothing() };
        for code in [
            &read(MAP + 1, 16, sys::BPF_B, 1)[..],
            &read(MAP, 16, sys::BPF_DW, 1),
            &[&[jump][..], &read(MAP, 16, sys::BPF_B, 1)].concat(),
        ] {
            assert_becomes(code, code);
        }
    }
}
