//! The few messages of Perfetto's perfetto_trace.proto that scheduler tracks need.
//!
//! The schema is proto2, where an absent field is not a zero, so every number is `required` here.

use prost::{Message, Oneof};

#[derive(Message)]
pub struct Trace {
    #[prost(message, repeated, tag = 1)]
    pub packet: Vec<TracePacket>,
}

#[derive(Message)]
pub struct TracePacket {
    #[prost(message, optional, tag = 1)]
    pub ftrace_events: Option<FtraceEventBundle>,
    #[prost(message, optional, tag = 2)]
    pub process_tree: Option<ProcessTree>,
    #[prost(uint64, optional, tag = 8)]
    pub timestamp: Option<u64>,
    #[prost(uint32, required, default = "1", tag = 10)]
    pub trusted_packet_sequence_id: u32,
}

#[derive(Message)]
pub struct FtraceEventBundle {
    #[prost(uint32, required, tag = 1)]
    pub cpu: u32,
    #[prost(message, repeated, tag = 2)]
    pub event: Vec<FtraceEvent>,
    #[prost(bool, optional, tag = 3)]
    pub lost_events: Option<bool>,
}

#[derive(Message)]
pub struct FtraceEvent {
    #[prost(uint64, required, tag = 1)]
    pub timestamp: u64,
    #[prost(uint32, required, tag = 2)]
    pub pid: u32,
    #[prost(uint32, optional, tag = 5)]
    pub common_flags: Option<u32>,
    #[prost(oneof = "Tracepoint", tags = "4, 20, 235, 491")]
    pub event: Option<Tracepoint>,
}

#[derive(Oneof)]
pub enum Tracepoint {
    #[prost(message, tag = 4)]
    SchedSwitch(SchedSwitch),
    #[prost(message, tag = 20)]
    SchedWaking(SchedWaking),
    #[prost(message, tag = 235)]
    TaskNewtask(TaskNewtask),
    #[prost(message, tag = 491)]
    SchedMigrateTask(SchedMigrateTask),
}

#[derive(Message)]
pub struct SchedSwitch {
    #[prost(string, required, tag = 1)]
    pub prev_comm: String,
    #[prost(int32, required, tag = 2)]
    pub prev_pid: i32,
    #[prost(int32, required, tag = 3)]
    pub prev_prio: i32,
    #[prost(int64, required, tag = 4)]
    pub prev_state: i64,
    #[prost(string, required, tag = 5)]
    pub next_comm: String,
    #[prost(int32, required, tag = 6)]
    pub next_pid: i32,
    #[prost(int32, required, tag = 7)]
    pub next_prio: i32,
}

#[derive(Message)]
pub struct SchedWaking {
    #[prost(string, required, tag = 1)]
    pub comm: String,
    #[prost(int32, required, tag = 2)]
    pub pid: i32,
    #[prost(int32, required, tag = 3)]
    pub prio: i32,
    #[prost(int32, required, tag = 5)]
    pub target_cpu: i32,
}

#[derive(Message)]
pub struct TaskNewtask {
    #[prost(int32, required, tag = 1)]
    pub pid: i32,
    #[prost(string, required, tag = 2)]
    pub comm: String,
    #[prost(uint64, required, tag = 3)]
    pub clone_flags: u64,
}

#[derive(Message)]
pub struct SchedMigrateTask {
    #[prost(string, required, tag = 1)]
    pub comm: String,
    #[prost(int32, required, tag = 2)]
    pub pid: i32,
    #[prost(int32, required, tag = 3)]
    pub prio: i32,
    #[prost(int32, required, tag = 4)]
    pub orig_cpu: i32,
    #[prost(int32, required, tag = 5)]
    pub dest_cpu: i32,
}

#[derive(Message)]
pub struct ProcessTree {
    #[prost(message, optional, tag = 1)]
    pub processes: Option<Process>,
    #[prost(message, optional, tag = 2)]
    pub threads: Option<Thread>,
}

#[derive(Message)]
pub struct Process {
    #[prost(int32, required, tag = 1)]
    pub pid: i32,
    #[prost(int32, optional, tag = 2)]
    pub ppid: Option<i32>,
    #[prost(string, required, tag = 3)]
    pub cmdline: String,
}

#[derive(Message)]
pub struct Thread {
    #[prost(int32, required, tag = 1)]
    pub tid: i32,
    #[prost(string, required, tag = 2)]
    pub name: String,
    #[prost(int32, required, tag = 3)]
    pub tgid: i32,
}
