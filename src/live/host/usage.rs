//! What peeka itself takes of the machine.

use anyhow::Result;
use nix::time::{ClockId, clock_gettime};
use procfs::process::Process;

use crate::model::{Bytes, Nanos};

/// That of all its threads so far. Its hooks run in the traced threads, and are not included.
pub fn own_cpu_time() -> Nanos {
    let time = clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID).expect("Linux has this clock");
    std::time::Duration::from(time).into()
}

/// Its resident set.
pub fn own_memory() -> Result<Bytes> {
    Ok(Bytes(Process::myself()?.statm()?.resident * procfs::page_size()))
}
