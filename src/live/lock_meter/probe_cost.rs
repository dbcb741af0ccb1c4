//! Measures what one hit of a probe costs on this machine.
//!
//! The kernel emulates a few kinds of instruction under a probe, which takes about a microsecond.
//! It single-steps the others, which takes ten times as long if a hypervisor steps in.

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};

use super::probes::{ProbeCosts, Probes};
use super::sites::Site;
use crate::model::{Nanos, Pid};

const CALLS: usize = 101;
/// In a real program a probe also counts, and finds the caches cold.
const MARGIN: f64 = 1.3;

// SAFETY: The function only sets the register of its result, and returns.
#[unsafe(naked)]
extern "C" fn begins_with_stepped_instruction() -> u32 {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!("mov eax, 1", "ret");
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!("mov w0, #1", "ret");
}

// SAFETY: The function leaves the stack as it was, sets the register of its result, and returns.
#[unsafe(naked)]
extern "C" fn begins_with_emulated_instruction() -> u32 {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!("push rbx", "pop rbx", "mov eax, 2", "ret");
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!("b 2f", "2:", "mov w0, #2", "ret");
}

/// Probes two functions of peeka's own, and times calls to them.
pub fn measure() -> Result<ProbeCosts> {
    let (sender, receiver) = mpsc::channel();
    // Nothing has to wait for the probes' removal, which is slow.
    let measuring = thread::spawn(move || -> Result<()> {
        let mut storage = MaybeUninit::uninit();
        let mut probes = Probes::load(Pid::own(), &mut storage, ProbeCosts::default())?;
        let stepped = cost_of(begins_with_stepped_instruction, &mut probes)?;
        let emulated = cost_of(begins_with_emulated_instruction, &mut probes)?;
        _ = sender.send(ProbeCosts { stepped, emulated });
        Ok(())
    });
    receiver.recv().map_err(|_| {
        let outcome = measuring.join().expect("the measuring thread does not panic");
        outcome.expect_err("it sends its result unless it fails")
    })
}

fn cost_of(function: extern "C" fn() -> u32, probes: &mut Probes) -> Result<Nanos> {
    let site = Site::own(function as usize as u64).context("peeka cannot read its own binary")?;
    probes.attach(&site)?;
    let time_one_call = |_| {
        let start = Instant::now();
        black_box(function());
        Nanos::from(start.elapsed())
    };
    let mut times: Vec<Nanos> = (0..CALLS).map(time_one_call).collect();
    times.sort();
    Ok(times[CALLS / 2].scaled(MARGIN))
}
