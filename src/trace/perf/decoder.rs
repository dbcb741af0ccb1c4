//! Turns the kernel's records in a perf.data into raw events.

use linux_perf_data::linux_perf_event_reader::RecordType;
use rustc_hash::FxHashMap;

use super::bytes::Bytes;
use super::metadata::Metadata;
use super::order::Order;
use super::records::Record;
use crate::model::{Cpu, Pid, State, Tid, Timestamp};
use crate::trace::import::{Gaps, Importer, Raw, RawKind, Task, cpu_id, thread_id};

/// Marks the samples that a `--filter` dropped on purpose.
const MISC_LOST_SAMPLES_BPF: u16 = 1 << 15;

#[derive(Default)]
pub struct Decoder {
    pub importer: Importer,
    pub order: Order,
    gaps: Gaps,
    /// perf's own ids differ from those in the tracepoints, which are always the host's.
    pub in_namespace: bool,
    host_pids: FxHashMap<i32, Pid>,
    /// perf's total, which it writes as it exits.
    pub lost_samples: u64,
    pub unreadable: u64,
}

impl Decoder {
    pub fn add(&mut self, record: Record, metadata: &Metadata) {
        let read = match record.kind {
            RecordType::SAMPLE => self.sample(record.body, metadata),
            _ => self.side_band(record, metadata),
        };
        self.unreadable += u64::from(read.is_none());
    }

    pub fn end_file(&mut self) {
        self.gaps.close(self.order.latest).for_each(|loss| self.order.push(loss));
        self.order.end_file();
    }

    fn sample(&mut self, body: Bytes, metadata: &Metadata) -> Option<()> {
        let attr = metadata.attr_of(body, true)?;
        let Some(format) = &attr.format else { return Some(()) };
        let sample = attr.sample(body)?;
        let (time, cpu) = (Timestamp(sample.time?), cpu_id(sample.cpu?)?);
        let (mut current, subject, kind) = format.decode(sample.raw, &mut self.importer)?;
        current.pid = sample.pid_and_tid.and_then(|ids| self.host_pid(ids, current.tid, kind));
        if let Some(loss) = self.gaps.pass(cpu, time) {
            self.order.push(loss);
        }
        self.order.push(Raw { time, cpu, current, subject, kind });
        Some(())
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
        match record.kind {
            RecordType::LOST => {
                let (_id, events) = (body.u64()?, body.u64()?);
                let cpu = trailer().and_then(|trailer| cpu_id(trailer.cpu?));
                self.gaps.lose(cpu.unwrap_or_default(), events);
            }
            RecordType::LOST_SAMPLES if record.misc & MISC_LOST_SAMPLES_BPF == 0 => {
                self.lost_samples = self.lost_samples.saturating_add(body.u64()?);
            }
            RecordType::COMM => {
                let mut task = task(body.i32()?, body.i32()?)?;
                task.name = self.importer.name(body.string());
                let time = trailer().and_then(|trailer| trailer.time);
                self.identify(time.unwrap_or_default(), task, None);
            }
            RecordType::FORK => {
                let (pid, parent, tid, _) = (body.i32()?, body.i32()?, body.i32()?, body.i32()?);
                self.identify(body.u64()?, task(pid, tid)?, Some(Pid(parent)));
            }
            _ => {}
        }
        Some(())
    }

    fn identify(&mut self, time: u64, subject: Task, parent: Option<Pid>) {
        let (time, kind) = (Timestamp(time), RawKind::Identity(parent));
        self.order.push(Raw { time, cpu: Cpu(0), current: Task::default(), subject, kind });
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
