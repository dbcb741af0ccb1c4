//! Lists a function's instructions, with the variables and fields that each refers to.

use super::instruction::{Architecture, Effect, Flow, MAX_REGISTERS};

pub struct ListedInstruction {
    pub address: u64,
    pub length: u64,
    pub flow: Flow,
    /// The address of a global variable that it reads, writes or takes.
    pub global: Option<u64>,
    /// What it adds to a register other than the stack pointer, as for the address of a field.
    pub addend: Option<i64>,
}

/// The listing ends early at bytes that are no instruction.
pub fn list(architecture: &Architecture, code: &[u8], start: u64) -> Vec<ListedInstruction> {
    let mut listing = Vec::new();
    // On arm64 one instruction loads a variable's page, and a later one adds the rest.
    let mut pages = [None::<u64>; MAX_REGISTERS];
    let mut done = 0;
    while let Some(rest) = code.get(done as usize..)
        && let Some(instruction) = (architecture.decode)(rest, start.wrapping_add(done))
    {
        let mut listed = ListedInstruction {
            address: start.wrapping_add(done),
            length: instruction.length,
            flow: instruction.flow,
            global: instruction.global,
            addend: None,
        };
        for effect in instruction.effects {
            if let Effect::Add { from: base, amount: offset, .. }
            | Effect::Load { base, offset, .. }
            | Effect::Store { base, offset, .. } = effect
                && let Some(page) = pages[base]
            {
                listed.global = listed.global.or(Some(page.wrapping_add_signed(offset)));
            } else if let Effect::Add { from, amount, .. } = effect
                && from != architecture.stack_pointer
            {
                listed.addend = Some(amount);
            }
            match effect {
                Effect::Page { to, address } => pages[to] = Some(address),
                Effect::Set { to, .. }
                | Effect::Address { to, .. }
                | Effect::Add { to, .. }
                | Effect::AddRegister { to, .. }
                | Effect::Load { to, .. }
                | Effect::Overwrite(to) => pages[to] = None,
                Effect::Store { .. } => {}
            }
        }
        done += instruction.length;
        listing.push(listed);
    }
    listing
}

#[cfg(test)]
mod tests {
    use super::super::aarch64::AARCH64;
    use super::super::x86_64::X86_64;
    use super::*;

    fn references(architecture: &Architecture, code: &[u8]) -> Vec<(Option<u64>, Option<i64>)> {
        list(architecture, code, 0x1000).iter().map(|each| (each.global, each.addend)).collect()
    }

    #[test]
    fn globals_and_fields_are_found_on_both_architectures() {
        // mov 0x10(%rip), %rax; lea 24(%rax), %rcx; add $8, %rsp
        let x86 = b"\x48\x8b\x05\x10\0\0\0\x48\x8d\x48\x18\x48\x83\xc4\x08";
        assert_eq!(
            references(&X86_64, x86),
            [(Some(0x1017), None), (None, Some(24)), (None, None)]
        );
        // adrp x0, 0x2000; add x0, x0, #16; add x1, x0, #24
        let arm = [0xb000_0000_u32, 0x9100_4000, 0x9100_6001].map(u32::to_le_bytes).concat();
        assert_eq!(
            references(&AARCH64, &arm),
            [(None, None), (Some(0x2010), None), (None, Some(24))]
        );
    }
}
