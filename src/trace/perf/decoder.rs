//! Turns the kernel's records in a perf.data into raw events.

use linux_perf_data::linux_perf_event_reader::RecordType;
use rustc_hash::FxHashMap;

use super::attr::{Attr, Clock};
use super::chains::{Chains, Held};
use super::metadata::Metadata;
use super::order::Order;
use super::records::Record;
use crate::model::{Cpu, Pid, State, Tid, Timestamp};
use crate::trace::import::{Attachment, Gaps, Importer, Raw, RawKind, Task, cpu_id, thread_id};
use crate::trace::sampling::Survey;

/// Marks the samples that a `--filter` dropped on purpose.
const MISC_LOST_SAMPLES_BPF: u16 = 1 << 15;

#[derive(Default)]
pub struct Decoder {
    pub importer: Importer,
    pub order: Order,
    /// It is there if the report wants stacks.
    pub chains: Option<Chains>,
    pub survey: Survey,
    gaps: Gaps,
    /// perf's own ids differ from those in the tracepoints, which are always the host's.
    pub in_namespace: bool,
    host_pids: FxHashMap<i32, Pid>,
    /// perf's total, which it writes as it exits.
    pub lost_samples: u64,
    pub unreadable: u64,
    /// How often the kernel has paused the sampling, to keep to its limit.
    pub throttlings: u64,
}

impl Decoder {
    pub fn add(&mut self, record: Record, metadata: &Metadata) {
        let read = match record.kind {
            RecordType::SAMPLE => self.sample(&record, metadata),
            _ => self.side_band(record, metadata),
        };
        self.unreadable += u64::from(read.is_none());
        if self.chains.as_ref().is_some_and(Chains::is_full) && self.order.ready().is_empty() {
            self.order.release_older_half();
        }
    }

    pub fn end_file(&mut self) {
        self.gaps.close(self.order.latest).for_each(|loss| self.order.push(loss));
        self.order.end_file();
    }

    fn sample(&mut self, record: &Record, metadata: &Metadata) -> Option<()> {
        let attr = metadata.attr_of(record.body, true)?;
        if let Some(clock) = attr.clock {
            return self.cpu_sample(record, attr, clock, metadata);
        }
        let Some(format) = &attr.format else { return Some(()) };
        let sample = attr.sample(record.body)?;
        let (time, cpu) = (Timestamp(sample.time?), cpu_id(sample.cpu?)?);
        let (mut current, subject, kind) = format.decode(sample.raw, &mut self.importer)?;
        current.pid = sample.pid_and_tid.and_then(|ids| self.host_pid(ids, current.tid, kind));
        let mut raw = Raw { current, ..Raw::about(subject, time, cpu, kind) };
        let begins_wait = matches!(kind, RawKind::Switch(state) if !state.is_final());
        if metadata.header.contents.wait_samples && begins_wait && current.tid.is_thread() {
            let chain = Held::of_sample(&sample, record.misc, true, !metadata.is_foreign);
            raw.attachment = self.hold(chain);
        }
        self.push_event(raw);
        Some(())
    }

    fn cpu_sample(
        &mut self,
        record: &Record,
        attr: &Attr,
        clock: Clock,
        metadata: &Metadata,
    ) -> Option<()> {
        let sample = attr.sample(record.body)?;
        let (pid, tid) = sample.pid_and_tid?;
        let current = task(pid, tid)?;
        let time = Timestamp(sample.time?);
        let cpu = sample.cpu.map_or(Some(Cpu::default()), cpu_id)?;
        let period = sample.period.unwrap_or(clock.period);
        if current.tid.is_thread() && self.survey.add(clock.unit, period, current.tid, cpu, time) {
            let chain = Held::of_sample(&sample, record.misc, false, !metadata.is_foreign);
            let raw = Raw::of(current, time, cpu, RawKind::Sample { period });
            let attachment = self.hold(chain);
            self.push_event(Raw { attachment, ..raw });
        }
        Some(())
    }

    fn push_event(&mut self, raw: Raw) {
        if let Some(loss) = self.gaps.pass(raw.cpu, raw.time) {
            self.order.push(loss);
        }
        self.order.push(raw);
    }

    fn hold(&mut self, held: Option<Held>) -> Option<Attachment> {
        self.chains.as_mut()?.hold(held?)
    }

    /// perf has -1 for a task that has exited, and 0 for one outside its namespace. Old kernels
    /// give 0 for both, but a task that has exited may only wake another, be preempted, or end.
    fn host_pid(&mut self, (pid, tid): (i32, i32), host_tid: Tid, kind: RawKind) -> Option<Pid> {
        let is_alive = matches!(kind, RawKind::Switch(State::Sleeping | State::Idle));
        self.in_namespace |= tid != host_tid.0 && (tid > 0 || (tid == 0 && is_alive));
        if pid <= 0 || !self.in_namespace {
            return (pid > 0).then_some(Pid(pid));
        }
        if pid == tid {
            self.host_pids.insert(thread_id(pid)?.0, Pid(host_tid.0));
        }
        self.host_pids.get(&pid).copied()
    }

    fn side_band(&mut self, record: Record, metadata: &Metadata) -> Option<()> {
        let mut body = record.body;
        let trailer = || metadata.attr_of(record.body, false)?.trailer(record.body);
        let time = || Timestamp(trailer().and_then(|trailer| trailer.time).unwrap_or_default());
        let may_have_stacks =
            !metadata.is_complete || metadata.has_samples || metadata.header.contents.wait_samples;
        if self.chains.is_some()
            && may_have_stacks
            && let attachment @ Some(_) = self.hold(Held::of_side_band(&record))
        {
            let change = Raw::about(Task::default(), time(), Cpu::default(), RawKind::CodeChange);
            self.order.push(Raw { attachment, ..change });
        }
        match record.kind {
            RecordType::LOST => {
                let (_id, events) = (body.u64()?, body.u64()?);
                let cpu = trailer().and_then(|trailer| cpu_id(trailer.cpu?));
                self.gaps.lose(cpu.unwrap_or_default(), events);
            }
            RecordType::LOST_SAMPLES if record.misc & MISC_LOST_SAMPLES_BPF == 0 => {
                self.lost_samples = self.lost_samples.saturating_add(body.u64()?);
            }
            RecordType::THROTTLE if metadata.has_samples => self.throttlings += 1,
            RecordType::COMM => {
                let mut task = task(body.i32()?, body.i32()?)?;
                task.name = self.importer.name(body.string());
                self.order.push(Raw::about(task, time(), Cpu::default(), RawKind::Identity(None)));
            }
            RecordType::FORK => {
                let (pid, parent) = (body.i32()?, body.i32()?);
                let (tid, parents_tid) = (body.i32()?, body.i32()?);
                let kind = RawKind::Identity(Some(Pid(parent)));
                let fork =
                    Raw::about(task(pid, tid)?, Timestamp(body.u64()?), Cpu::default(), kind);
                self.order.push(Raw { current: task(parent, parents_tid)?, ..fork });
            }
            _ => {}
        }
        Some(())
    }
}

fn task(pid: i32, tid: i32) -> Option<Task> {
    Some(Task { pid: (pid > 0).then_some(Pid(pid)), ..Task::unnamed(thread_id(tid)?) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exiting_task_without_ids_is_no_sign_of_a_namespace() {
        let suggests_namespace = |state| {
            let mut decoder = Decoder::default();
            assert_eq!(decoder.host_pid((0, 0), Tid(7), RawKind::Switch(state)), None);
            decoder.in_namespace
        };
        let states = [State::Dead, State::Preempted, State::Sleeping];
        assert_eq!(states.map(suggests_namespace), [false, false, true]);
    }
}
