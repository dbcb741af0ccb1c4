//! The few messages of Perfetto's perfetto_trace.proto that peeka writes or reads.
//!
//! The schema is proto2, where an absent field is not a zero, so a number that is written is
//! `required` here. A name from the kernel is `bytes`, as it need not be UTF-8. Perfetto reads a
//! repeated number only if it is packed just as the schema says.

use prost::{Message, Oneof};

/// Stands for every task that has no id in a capture. The kernel's own ids stop just below it.
pub const UNKNOWN_TID: i32 = 1 << 22;
/// In the flags of a new task: it is in the process of its parent.
pub const CLONE_THREAD: u64 = 0x10000;

// The values of `TracePacket::sequence_flags`.
pub const BEGINS_INTERNING: u32 = 1;
pub const USES_INTERNED_DATA: u32 = 2;

// The values of `TrackEvent::kind`.
pub const SLICE_BEGIN: i32 = 1;
pub const SLICE_END: i32 = 2;

/// As `TrackDescriptor::child_ordering`: by `sibling_order_rank`.
pub const ORDER_BY_RANK: i32 = 3;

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
    #[prost(message, optional, tag = 11)]
    pub track_event: Option<TrackEvent>,
    #[prost(message, optional, tag = 12)]
    pub interned_data: Option<InternedData>,
    #[prost(uint32, optional, tag = 13)]
    pub sequence_flags: Option<u32>,
    #[prost(message, optional, tag = 60)]
    pub track_descriptor: Option<TrackDescriptor>,
    #[prost(message, optional, tag = 66)]
    pub perf_sample: Option<PerfSample>,
}

/// A `TracePacket`, with the fields that are read. The decoder passes over all others.
#[derive(Message)]
pub struct SchedulerPacket {
    #[prost(message, optional, tag = 1)]
    pub ftrace_events: Option<FtraceEventBundle>,
    #[prost(message, optional, tag = 2)]
    pub process_tree: Option<ProcessTree>,
    #[prost(uint64, tag = 8)]
    pub timestamp: u64,
    #[prost(uint32, tag = 10)]
    pub sequence_id: u32,
    #[prost(message, optional, tag = 35)]
    pub trace_stats: Option<TraceStats>,
    #[prost(uint32, tag = 42)]
    pub previous_packet_dropped: u32,
    #[prost(bytes, optional, tag = 50)]
    pub zlib_packets: Option<Vec<u8>>,
    #[prost(uint32, tag = 98)]
    pub machine_id: u32,
    #[prost(bytes, optional, tag = 133)]
    pub zstd_packets: Option<Vec<u8>>,
}

#[derive(Message)]
pub struct TraceStats {
    #[prost(message, repeated, tag = 1)]
    pub buffer_stats: Vec<BufferStats>,
}

#[derive(Message)]
pub struct BufferStats {
    #[prost(uint64, tag = 3)]
    pub chunks_overwritten: u64,
}

#[derive(Message)]
pub struct FtraceEventBundle {
    #[prost(uint32, required, tag = 1)]
    pub cpu: u32,
    #[prost(message, repeated, tag = 2)]
    pub event: Vec<FtraceEvent>,
    #[prost(bool, optional, tag = 3)]
    pub lost_events: Option<bool>,
    #[prost(message, optional, tag = 4)]
    pub compact_sched: Option<CompactSched>,
}

#[derive(Message)]
pub struct CompactSched {
    #[prost(uint64, repeated, tag = 1)]
    pub switch_timestamp: Vec<u64>,
    #[prost(int64, repeated, tag = 2)]
    pub switch_prev_state: Vec<i64>,
    #[prost(int32, repeated, tag = 3)]
    pub switch_next_pid: Vec<i32>,
    #[prost(int32, repeated, tag = 4)]
    pub switch_next_prio: Vec<i32>,
    #[prost(bytes, repeated, tag = 5)]
    pub intern_table: Vec<Vec<u8>>,
    #[prost(uint32, repeated, tag = 6)]
    pub switch_next_comm_index: Vec<u32>,
    #[prost(uint64, repeated, tag = 7)]
    pub waking_timestamp: Vec<u64>,
    #[prost(int32, repeated, tag = 8)]
    pub waking_pid: Vec<i32>,
    #[prost(int32, repeated, tag = 9)]
    pub waking_target_cpu: Vec<i32>,
    #[prost(int32, repeated, tag = 10)]
    pub waking_prio: Vec<i32>,
    #[prost(uint32, repeated, tag = 11)]
    pub waking_comm_index: Vec<u32>,
    #[prost(uint32, repeated, tag = 12)]
    pub waking_common_flags: Vec<u32>,
}

#[derive(Message)]
pub struct FtraceEvent {
    #[prost(uint64, required, tag = 1)]
    pub timestamp: u64,
    #[prost(uint32, required, tag = 2)]
    pub pid: u32,
    #[prost(uint32, optional, tag = 5)]
    pub common_flags: Option<u32>,
    #[prost(oneof = "Tracepoint", tags = "4, 17, 20, 114, 235, 239, 491")]
    pub event: Option<Tracepoint>,
}

#[derive(Oneof)]
pub enum Tracepoint {
    #[prost(message, tag = 4)]
    SchedSwitch(SchedSwitch),
    #[prost(message, tag = 17)]
    SchedWakeup(SchedWake),
    #[prost(message, tag = 20)]
    SchedWaking(SchedWake),
    #[prost(message, tag = 114)]
    SchedWakeupNew(SchedWake),
    #[prost(message, tag = 235)]
    TaskNewtask(TaskNewtask),
    #[prost(message, tag = 239)]
    SchedProcessFork(SchedProcessFork),
    #[prost(message, tag = 491)]
    SchedMigrateTask(SchedMigrateTask),
}

#[derive(Message)]
pub struct SchedSwitch {
    #[prost(bytes, required, tag = 1)]
    pub prev_comm: Vec<u8>,
    #[prost(int32, required, tag = 2)]
    pub prev_pid: i32,
    #[prost(int32, required, tag = 3)]
    pub prev_prio: i32,
    #[prost(int64, required, tag = 4)]
    pub prev_state: i64,
    #[prost(bytes, required, tag = 5)]
    pub next_comm: Vec<u8>,
    #[prost(int32, required, tag = 6)]
    pub next_pid: i32,
    #[prost(int32, required, tag = 7)]
    pub next_prio: i32,
}

/// The three kinds of wake event have the same fields.
#[derive(Clone, Message)]
pub struct SchedWake {
    #[prost(bytes, required, tag = 1)]
    pub comm: Vec<u8>,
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
    #[prost(bytes, required, tag = 2)]
    pub comm: Vec<u8>,
    #[prost(uint64, required, tag = 3)]
    pub clone_flags: u64,
}

#[derive(Message)]
pub struct SchedMigrateTask {
    #[prost(bytes, required, tag = 1)]
    pub comm: Vec<u8>,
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
pub struct SchedProcessFork {
    #[prost(int32, required, tag = 4)]
    pub child_pid: i32,
}

#[derive(Message)]
pub struct ProcessTree {
    #[prost(message, repeated, tag = 1)]
    pub processes: Vec<Process>,
    #[prost(message, repeated, tag = 2)]
    pub threads: Vec<Thread>,
}

#[derive(Message)]
pub struct Process {
    #[prost(int32, required, tag = 1)]
    pub pid: i32,
    #[prost(int32, optional, tag = 2)]
    pub ppid: Option<i32>,
    #[prost(bytes, required, tag = 3)]
    pub cmdline: Vec<u8>,
}

#[derive(Message)]
pub struct Thread {
    #[prost(int32, required, tag = 1)]
    pub tid: i32,
    #[prost(bytes, required, tag = 2)]
    pub name: Vec<u8>,
    #[prost(int32, required, tag = 3)]
    pub tgid: i32,
}

#[derive(Message)]
pub struct PerfSample {
    #[prost(uint32, required, tag = 1)]
    pub cpu: u32,
    #[prost(uint32, required, tag = 2)]
    pub pid: u32,
    #[prost(uint32, required, tag = 3)]
    pub tid: u32,
    #[prost(uint64, optional, tag = 4)]
    pub callstack_iid: Option<u64>,
}

/// What later packets refer to by an id, or `iid`. Those count from 1.
#[derive(Message)]
pub struct InternedData {
    #[prost(message, repeated, tag = 2)]
    pub event_names: Vec<InternedString>,
    #[prost(message, repeated, tag = 5)]
    pub function_names: Vec<InternedString>,
    #[prost(message, repeated, tag = 6)]
    pub frames: Vec<Frame>,
    #[prost(message, repeated, tag = 7)]
    pub callstacks: Vec<Callstack>,
    #[prost(message, repeated, tag = 17)]
    pub mapping_paths: Vec<InternedString>,
    #[prost(message, repeated, tag = 19)]
    pub mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = 29)]
    pub annotation_strings: Vec<InternedString>,
}

#[derive(Message)]
pub struct InternedString {
    #[prost(uint64, required, tag = 1)]
    pub iid: u64,
    #[prost(string, required, tag = 2)]
    pub text: String,
}

#[derive(Message)]
pub struct Mapping {
    #[prost(uint64, required, tag = 1)]
    pub iid: u64,
    #[prost(uint64, repeated, packed = "false", tag = 7)]
    pub path_string_ids: Vec<u64>,
}

#[derive(Message)]
pub struct Frame {
    #[prost(uint64, required, tag = 1)]
    pub iid: u64,
    #[prost(uint64, required, tag = 2)]
    pub function_name_id: u64,
    #[prost(uint64, required, tag = 3)]
    pub mapping_id: u64,
}

#[derive(Message)]
pub struct Callstack {
    #[prost(uint64, required, tag = 1)]
    pub iid: u64,
    /// The leaf comes last.
    #[prost(uint64, repeated, packed = "false", tag = 2)]
    pub frame_ids: Vec<u64>,
}

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint64, required, tag = 1)]
    pub uuid: u64,
    #[prost(string, optional, tag = 2)]
    pub name: Option<String>,
    #[prost(message, optional, tag = 4)]
    pub thread: Option<ThreadDescriptor>,
    #[prost(uint64, optional, tag = 5)]
    pub parent_uuid: Option<u64>,
    #[prost(int32, optional, tag = 11)]
    pub child_ordering: Option<i32>,
    #[prost(int32, optional, tag = 12)]
    pub sibling_order_rank: Option<i32>,
}

#[derive(Message)]
pub struct ThreadDescriptor {
    #[prost(int32, required, tag = 1)]
    pub pid: i32,
    #[prost(int32, required, tag = 2)]
    pub tid: i32,
}

#[derive(Message)]
pub struct TrackEvent {
    #[prost(message, repeated, tag = 4)]
    pub annotations: Vec<Annotation>,
    #[prost(int32, required, tag = 9)]
    pub kind: i32,
    #[prost(uint64, optional, tag = 10)]
    pub name_iid: Option<u64>,
    #[prost(uint64, required, tag = 11)]
    pub track_uuid: u64,
    #[prost(string, repeated, tag = 22)]
    pub categories: Vec<String>,
    #[prost(string, optional, tag = 23)]
    pub name: Option<String>,
}

/// A `DebugAnnotation`, which has one of its values.
#[derive(Message)]
pub struct Annotation {
    #[prost(uint64, optional, tag = 3)]
    pub number: Option<u64>,
    #[prost(string, optional, tag = 6)]
    pub text: Option<String>,
    #[prost(string, required, tag = 10)]
    pub name: String,
    #[prost(uint64, optional, tag = 17)]
    pub text_iid: Option<u64>,
}
