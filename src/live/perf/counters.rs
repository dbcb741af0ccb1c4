//! Counts perf events. It needs no BPF, and for one's own processes no privilege.

use std::fs::File;
use std::io::{self, Read};

use anyhow::{Context, Result, bail, ensure};
use nix::errno::Errno;
use perf_event_open_sys::bindings::{self, perf_event_attr};
use procfs::process::{Process, all_processes};

use super::pmu::{self, Scope};
use crate::live::host::targets;
use crate::model::{Count, Cpu, PerfEvent, Pid, Reading, Target, Thread, Tid, Uncounted};
use crate::symbols::raise_open_file_limit;

/// Where one counter counts.
#[derive(Clone, Debug)]
enum Site {
    /// Whatever this thread starts from now on, from its exec.
    Command,
    Thread(Thread, Follow),
    Cpu(Cpu),
}

/// What a thread's counter follows of the tasks that it creates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Follow {
    Nothing,
    Threads,
    Descendants,
}

/// What this kernel allows, as far as it has refused anything.
#[derive(Clone, Copy, Debug, Default)]
struct Limits {
    user_space_only: bool,
    /// Before Linux 5.13, following threads means following child processes too.
    follows_processes: bool,
}

/// One event's counters, each with the index of its site.
type Opened = Result<Vec<(usize, File)>, Uncounted>;

pub struct Counters {
    sites: Vec<Site>,
    events: Vec<(&'static PerfEvent, Opened)>,
    per_thread: bool,
    limits: Limits,
}

impl Counters {
    /// Opens the counters. Those of a command begin when this thread starts it.
    pub fn open(events: &[&'static PerfEvent], target: &Target, per_thread: bool) -> Result<Self> {
        let cpus = libbpf_rs::num_possible_cpus()?;
        targets::check(target, cpus)?;
        let sites = sites(target, per_thread, cpus);
        ensure!(!sites.is_empty(), "no thread matches the target; look them up with `ps -eL`");

        raise_open_file_limit()?;
        let mut limits = Limits::default();
        let events = (events.iter())
            .map(|&event| Ok((event, open_all(event, &sites, &mut limits)?)))
            .collect::<Result<Vec<_>>>()?;
        ensure!(
            !events.iter().all(|(_, opened)| matches!(opened, Err(Uncounted::NotPermitted))),
            "counting this needs root, CAP_PERFMON or a lower kernel.perf_event_paranoid; \
             run it with sudo"
        );
        Ok(Self { sites, events, per_thread, limits })
    }

    /// What they have counted since they were opened, in the order of the events.
    pub fn read(&self) -> Result<Vec<Count>> {
        let mut counts = Vec::new();
        for &(event, ref opened) in &self.events {
            let mut total = Reading::default();
            for (site, counter) in opened.iter().flatten() {
                let reading =
                    read(counter).with_context(|| format!("cannot read {}", event.name))?;
                total.merge(reading);
                if let (true, Site::Thread(thread, _)) = (self.per_thread, &self.sites[*site]) {
                    counts.push(Count {
                        event,
                        thread: Some(thread.clone()),
                        reading: Ok(reading),
                    });
                }
            }
            let reading = opened.as_ref().map(|_| total).map_err(|why| *why);
            counts.push(Count { event, thread: None, reading });
        }
        Ok(counts)
    }

    pub fn notices(&self) -> Vec<String> {
        let mut counted = self.events.iter().filter(|(_, opened)| opened.is_ok());
        let hybrid = "Hardware events are counted on only one of this machine's kinds of core. A \
                      scaled count assumes that the others did the same; `taskset` avoids that.";
        let follows_tasks = !matches!(self.sites[0], Site::Cpu(_));
        let misses_cores = counted.any(|(event, _)| pmu::misses_cores(event.kind as u32));
        let notices = [
            (follows_tasks && misses_cores, hybrid),
            (self.limits.user_space_only, "Only user space is counted: the kernel needs sudo."),
            (self.limits.follows_processes, "This kernel counts new child processes too."),
        ];
        notices.into_iter().filter(|notice| notice.0).map(|notice| notice.1.into()).collect()
    }
}

/// Whether this machine has the event, and lets this user count it.
pub fn probe(event: &PerfEvent) -> Result<Result<(), Uncounted>> {
    Ok(open_all(event, &[Site::Command], &mut Limits::default())?.map(drop))
}

fn sites(target: &Target, per_thread: bool, cpus: usize) -> Vec<Site> {
    if target.command {
        return vec![Site::Command];
    }
    if !target.lists_ids() && target.comm.is_none() && !per_thread {
        let cpus = (0..cpus as u16).map(Cpu).filter(|&cpu| target.has_cpu(cpu));
        return cpus.map(Site::Cpu).collect();
    }
    let listed = targets::processes(target);
    let processes = all_processes().into_iter().flatten().flatten();
    let mut sites = Vec::new();
    for process in processes {
        let pid = Pid(process.pid);
        let follow = match listed.contains(&pid) {
            true if target.children => Follow::Descendants,
            true => Follow::Threads,
            false if !target.lists_ids() => Follow::Threads,
            false if !target.tids.is_empty() => Follow::Nothing,
            false => continue,
        };
        let is_target = |thread: &Thread| {
            (follow != Follow::Nothing || target.tids.contains(&thread.tid))
                && target.has_comm(&thread.comm)
        };
        sites.extend(threads(&process).filter(is_target).map(|t| Site::Thread(t, follow)));
    }
    sites
}

fn threads(process: &Process) -> impl Iterator<Item = Thread> {
    process.tasks().into_iter().flatten().filter_map(|task| {
        let task = task.ok()?;
        let (tid, pid) = (Tid(task.tid), Some(Pid(task.pid)));
        Some(Thread { comm: task.stat().ok()?.comm, tid, pid, ..Thread::default() })
    })
}

fn open_all(event: &PerfEvent, sites: &[Site], limits: &mut Limits) -> Result<Opened> {
    let mut counters = Vec::new();
    for (index, site) in sites.iter().enumerate() {
        match open_within(event, site, limits) {
            Ok(counter) => counters.push((index, counter)),
            // The thread has exited, or the CPU is offline.
            Err(Errno::ESRCH | Errno::ENODEV) => {}
            Err(Errno::EACCES | Errno::EPERM) => return Ok(Err(Uncounted::NotPermitted)),
            Err(Errno::ENOENT | Errno::EINVAL | Errno::EOPNOTSUPP | Errno::ENXIO) => {
                return Ok(Err(Uncounted::NotSupported));
            }
            Err(Errno::EMFILE) => bail!("too many counters; name fewer events or threads"),
            Err(error) => bail!("the kernel cannot count {}: {}", event.name, error.desc()),
        }
    }
    Ok(if counters.is_empty() { Err(Uncounted::NotSupported) } else { Ok(counters) })
}

/// Opens a counter, giving up what the kernel refuses.
fn open_within(event: &PerfEvent, site: &Site, limits: &mut Limits) -> Result<File, Errno> {
    let mut tried = *limits;
    loop {
        match open(event, site, tried) {
            Ok(_) if tried.user_space_only && event.is_kernel_only() => return Err(Errno::EACCES),
            Ok(counter) => {
                *limits = tried;
                return Ok(counter);
            }
            Err(Errno::EACCES) if !tried.user_space_only => tried.user_space_only = true,
            Err(Errno::EINVAL) if !tried.follows_processes => tried.follows_processes = true,
            Err(error) => return Err(error),
        }
    }
}

fn open(event: &PerfEvent, site: &Site, limits: Limits) -> Result<File, Errno> {
    let mut attributes = perf_event_attr {
        type_: event.kind as u32,
        config: event.config,
        read_format: u64::from(
            bindings::PERF_FORMAT_TOTAL_TIME_ENABLED | bindings::PERF_FORMAT_TOTAL_TIME_RUNNING,
        ),
        ..Default::default()
    };
    attributes.set_exclude_kernel(limits.user_space_only.into());
    attributes.set_exclude_hv(limits.user_space_only.into());
    let scope = match *site {
        Site::Command => {
            attributes.set_disabled(1);
            attributes.set_enable_on_exec(1);
            attributes.set_inherit(1);
            Scope::ThisThread
        }
        Site::Thread(ref thread, follow) => {
            attributes.set_inherit((follow != Follow::Nothing).into());
            let threads_only = follow == Follow::Threads && !limits.follows_processes;
            attributes.set_inherit_thread(threads_only.into());
            Scope::Thread(thread.tid)
        }
        Site::Cpu(cpu) => Scope::Cpu(cpu),
    };
    pmu::open(attributes, scope).map(File::from)
}

fn read(mut counter: &File) -> io::Result<Reading> {
    let mut words = [[0; 8]; 3];
    counter.read_exact(words.as_flattened_mut())?;
    let [count, enabled, running] = words.map(u64::from_ne_bytes);
    Ok(Reading { count, enabled, running })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_the_kernel_cut_within_a_character_matches() {
        let name = c"cut-in-the-midé";
        nix::sys::prctl::set_name(name).unwrap();
        let (pids, comm) =
            (vec![Pid(std::process::id() as i32)], name.to_str().ok().map(Into::into));
        assert_eq!(sites(&Target { pids, comm, ..Target::default() }, false, 1).len(), 1);
    }
}
