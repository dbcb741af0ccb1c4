//! The registers and stack memory of a thread at one instant.

/// Registers are numbered as in DWARF.
#[cfg(target_arch = "x86_64")]
mod arch {
    pub const COUNT: usize = 17;
    pub const FP: usize = 6;
    pub const SP: usize = 7;
    pub const RETURN: usize = 16;
    /// Where each is in the kernel's `pt_regs`.
    pub const SAVED_AT: [usize; COUNT] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];
    pub const PC_SAVED_AT: usize = 16;
    /// perf's number for each, and for the program counter.
    pub const IN_PERF: [usize; COUNT] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8];
    pub const PC_IN_PERF: usize = 8;
    pub const CODE_BITS: u64 = u64::MAX;
}

#[cfg(target_arch = "aarch64")]
mod arch {
    pub const COUNT: usize = 32;
    pub const FP: usize = 29;
    pub const SP: usize = 31;
    pub const RETURN: usize = 30;
    pub const SAVED_AT: [usize; COUNT] = [
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24,
        25, 26, 27, 28, 29, 30, 31,
    ];
    pub const PC_SAVED_AT: usize = 32;
    pub const IN_PERF: [usize; COUNT] = SAVED_AT;
    pub const PC_IN_PERF: usize = PC_SAVED_AT;
    /// The rest of a return address may hold its authentication code.
    pub const CODE_BITS: u64 = (1 << 48) - 1;
}

pub(super) use arch::{FP, RETURN, SP};

#[derive(Clone, Copy, Default)]
pub struct Registers {
    pub pc: u64,
    pub(super) values: [u64; arch::COUNT],
}

impl Registers {
    /// From the words of the kernel's `pt_regs`.
    pub fn from_saved(saved: &[u64]) -> Self {
        Self { pc: saved[arch::PC_SAVED_AT], values: arch::SAVED_AT.map(|index| saved[index]) }
    }

    /// From a sample of perf, which has a word for each bit of the mask. The others are 0.
    pub fn from_perf(mask: u64, words: &[u8]) -> Self {
        let mut by_number = [0; u64::BITS as usize];
        let numbers = (0..by_number.len()).filter(|number| mask >> number & 1 == 1);
        for (number, word) in numbers.zip(words.as_chunks().0) {
            by_number[number] = u64::from_le_bytes(*word);
        }
        let values = arch::IN_PERF.map(|number| by_number[number]);
        Self { pc: by_number[arch::PC_IN_PERF], values }
    }

    pub fn sp(&self) -> u64 {
        self.values[SP]
    }

    pub fn fp(&self) -> u64 {
        self.values[FP]
    }

    /// The register that has this number in DWARF.
    pub fn numbered(&self, number: usize) -> Option<u64> {
        self.values.get(number).copied()
    }

    pub(super) fn set_pc(&mut self, address: u64) {
        self.pc = address & arch::CODE_BITS;
    }

    /// The caller's registers, as far as these three tell them.
    pub fn returning_to(mut self, address: u64, sp: u64, fp: u64) -> Self {
        self.set_pc(address);
        self.values[RETURN] = self.pc;
        self.values[SP] = sp;
        self.values[FP] = fp;
        self
    }
}

/// A process's memory, or a copy of some of it.
pub trait Memory {
    fn word(&self, address: u64) -> Option<u64>;

    /// `None` unless all of `bytes` is filled. The address may have any alignment.
    fn read(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let mut filled = 0;
        while filled < bytes.len() {
            let next = address.checked_add(filled as u64)?;
            let skipped = (next % 8) as usize;
            let word = self.word(next - skipped as u64)?.to_ne_bytes();
            let count = (word.len() - skipped).min(bytes.len() - filled);
            bytes[filled..filled + count].copy_from_slice(&word[skipped..skipped + count]);
            filled += count;
        }
        Some(())
    }

    fn u8(&self, address: u64) -> Option<u8> {
        let mut bytes = [0; 1];
        self.read(address, &mut bytes)?;
        Some(u8::from_ne_bytes(bytes))
    }

    fn u16(&self, address: u64) -> Option<u16> {
        let mut bytes = [0; 2];
        self.read(address, &mut bytes)?;
        Some(u16::from_ne_bytes(bytes))
    }

    fn u32(&self, address: u64) -> Option<u32> {
        let mut bytes = [0; 4];
        self.read(address, &mut bytes)?;
        Some(u32::from_ne_bytes(bytes))
    }

    /// The caller must bound the length.
    fn bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.read(address, &mut bytes)?;
        Some(bytes)
    }
}

pub struct Snapshot<'a> {
    pub registers: Registers,
    /// The stack, and whatever else was copied at that instant.
    pub memory: &'a dyn Memory,
    /// All of the process's memory as it is now, which is usually some milliseconds later.
    pub live_memory: &'a dyn Memory,
    /// The stack pointer with which the process began.
    pub first_sp: u64,
    /// The thread has not yet returned from the `clone` that made it.
    pub newborn: bool,
    pub thread_pointer: u64,
    /// The thread's state in its language runtime, if the kernel has found it.
    pub runtime_thread: Option<u64>,
}
