//! What works on this machine, found by trying it on peeka's own process.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use procfs::KernelVersion;
use serde::Serialize;

use super::bpf::kernel::{BTF_PATH, Kernel};
use super::host::cgroups;
use super::host::privilege::{self, Capability};
use super::perf::counters;
use super::{LiveFeed, Options, host};
use crate::model::{Batch, Contents, EventKind, Feed, Layer, Nanos, PerfEvent, Pid, Request};
use crate::model::{Target, TotalsRequest, Uncounted, WakeContext};

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    /// What was found; or what is wrong, and how to mend it.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// Peeka works without it.
    Limited,
    Failed,
    /// Something that it depends on has failed.
    Untried,
}

impl Check {
    fn new(name: &'static str, found: Result<impl Into<String>>, otherwise: Status) -> Self {
        match found {
            Ok(detail) => Self { name, status: Status::Ok, detail: detail.into() },
            Err(error) => Self { name, status: otherwise, detail: format!("{error:#}") },
        }
    }

    fn after(name: &'static str, failed: &str) -> Self {
        Self { name, status: Status::Untried, detail: format!("needs {failed}") }
    }
}

type Trial = fn(&Batch) -> Result<&'static str>;

const STACK_TRIALS: [(&str, Trial); 2] =
    [("wait stacks", wait_stacks), ("kernel frames", kernel_frames)];

pub fn examine(options: &Options) -> Vec<Check> {
    use Status::{Failed, Limited};
    let kernel = Kernel::probe();
    let quotas = kernel.as_ref().ok().map(quotas);
    let mut checks = vec![
        Check::new("kernel", release(), Limited),
        Check::new("BTF", kernel.map(|_| BTF_PATH), Failed),
        Check::new("privileges", privilege::check().map(held), Failed),
        Check::new("lockdown", privilege::check_lockdown(), Failed),
    ];
    match checks.iter().find(|check| check.status == Failed) {
        Some(failed) => checks.push(Check::after("tracing", failed.name)),
        None => checks.extend(trials(options)),
    }
    checks.extend([
        Check::new("other users' stacks", other_users(), Limited),
        Check::new("PID namespace", pid_namespace(), Limited),
        Check::new("cgroups", cgroups::versions(), Limited),
        quotas.map_or(Check::after("CPU quotas", "BTF"), |q| Check::new("CPU quotas", q, Limited)),
        Check::new("hardware counters", hardware_counters(), Limited),
    ]);
    checks
}

fn trials(options: &Options) -> Vec<Check> {
    let batch = match trace_self(Contents { wakings: true, ..Contents::default() }, options) {
        Ok(batch) => batch,
        Err(error) => return vec![Check::new("tracing", Err::<&str, _>(error), Status::Failed)],
    };
    let mut checks = vec![
        Check::new("tracing", switches(&batch), Status::Failed),
        Check::new("wakers", wakers(&batch), Status::Limited),
    ];
    let cpu_sample_interval = Some(Nanos::millis(10));
    let samples = Contents { wait_samples: true, cpu_sample_interval, ..Contents::default() };
    match trace_self(samples, options) {
        Ok(batch) => checks
            .extend(STACK_TRIALS.map(|(name, of)| Check::new(name, of(&batch), Status::Limited))),
        Err(error) => {
            checks.push(Check::new("wait stacks", Err::<&str, _>(error), Status::Limited))
        }
    }
    checks
}

/// Captures a few sleeps of this thread.
fn trace_self(events: Contents, options: &Options) -> Result<Batch> {
    let own = Pid::own();
    let request = Request {
        target: Target { pids: vec![own], ..Target::default() },
        totals: Some(TotalsRequest::with(None)),
        events,
        ..Request::default()
    };
    let (mut feed, mut batch) = (LiveFeed::start(&request, options)?, Batch::default());
    (0..10).for_each(|_| std::thread::sleep(Duration::from_millis(2)));
    feed.finish(&mut batch)?;
    Ok(batch)
}

fn release() -> Result<String> {
    let system = nix::sys::utsname::uname()?;
    let found = format!("Linux {} on {}", system.release().display(), system.machine().display());
    // Only a warning: vendors bring newer BPF to older kernels, and the trials tell.
    let is_recent = KernelVersion::current()? >= KernelVersion::new(5, 10, 0);
    ensure!(is_recent, "{found} is older than any that peeka is tested on; use 5.10 or later");
    Ok(found)
}

fn held((): ()) -> &'static str {
    if Capability::SysAdmin.is_held() { "CAP_SYS_ADMIN" } else { "CAP_BPF and CAP_PERFMON" }
}

fn switches(batch: &Batch) -> Result<&'static str> {
    let is_seen = batch.threads.iter().any(|thread| thread.totals.switches() > 0);
    ensure!(is_seen, "the programs load, but see no switch; please report this kernel");
    Ok("the programs load, and see context switches")
}

fn wakers(batch: &Batch) -> Result<&'static str> {
    let is_told = batch.events.iter().any(
        |event| matches!(&event.kind, EventKind::Wake(wake) if wake.context != WakeContext::Unknown),
    );
    ensure!(
        is_told,
        "interrupts cannot be told from the tasks that they interrupt; use a kernel with \
         CONFIG_FAIR_GROUP_SCHED"
    );
    Ok("interrupts are told from tasks")
}

fn finished_waits_have(batch: &Batch, layer: Layer) -> bool {
    let stacks = batch.events.iter().filter_map(|event| match &event.kind {
        EventKind::WaitSample(sample) if !sample.open => sample.stack.as_ref(),
        _ => None,
    });
    stacks.flat_map(|stack| &stack.frames).any(|frame| frame.layer == layer)
}

fn wait_stacks(batch: &Batch) -> Result<&'static str> {
    ensure!(
        finished_waits_have(batch, Layer::Native),
        "only waits that are open at the end have stacks; use a kernel with the sched_exit_tp \
         tracepoint or CONFIG_KPROBES"
    );
    Ok("sleeps are sampled and unwound")
}

fn kernel_frames(batch: &Batch) -> Result<&'static str> {
    ensure!(
        finished_waits_have(batch, Layer::Kernel),
        "stacks end at the system call; set kernel.kptr_restrict below 2, and add CAP_SYSLOG"
    );
    Ok("named from /proc/kallsyms")
}

fn other_users() -> Result<&'static str> {
    ensure!(Capability::SysPtrace.is_held(), "they cannot be unwound; add CAP_SYS_PTRACE");
    Ok("CAP_SYS_PTRACE")
}

fn pid_namespace() -> Result<&'static str> {
    host::check_proc()?;
    ensure!(
        host::in_root_pid_namespace(),
        "only this container's tasks are seen; give it the host's namespace (--pid=host)"
    );
    Ok("the host's: all tasks are seen")
}

fn quotas(kernel: &Kernel) -> Result<&'static str> {
    ensure!(kernel.has_quotas(), "this kernel has none; they need CONFIG_CFS_BANDWIDTH");
    Ok("throttling is told from waiting for a CPU")
}

fn hardware_counters() -> Result<&'static str> {
    let cycles = PerfEvent::named("cycles").ok().context("no event is named cycles")?;
    let cause = match counters::probe(cycles)? {
        Ok(()) => return Ok("`stat` and `top --event` can use them"),
        Err(Uncounted::NotPermitted) => "this user may not count; run it with sudo",
        Err(_) => "none, so `stat` has only software events; in a VM, enable its virtual PMU",
    };
    anyhow::bail!(cause)
}
