//! What the integration tests and the benchmarks share.
//!
//! ```ignore
//! let _live = live();
//! let workload = planted("convoy", 10.0);
//! let report = peeka("sched lat -d 1").pid(workload.pid()).json();
//! let truth = workload.stop().truth();
//! ```

mod build;
mod cgroup;
mod counters;
mod cpus;
mod disturbance;
mod jdks;
mod libcs;
mod needs;
mod nodes;
mod peeka;
mod postgres;
mod process;
mod pythons;
mod small_disk;
mod tolerance;
mod truth;
mod workload;

pub use build::{build, build_with, scratch, workload_source};
pub use cgroup::Cgroup;
pub use counters::{Snapshot, task, task_named, tasks, tids, unknown_slices};
pub use cpus::{allowed_cpus, pin};
pub use disturbance::undisturbed;
pub use jdks::{Jdk, java_classes};
pub use libcs::Libc;
pub use needs::{guest, in_guest, left_out, live, require_tool};
pub use nodes::Node;
pub use peeka::{Peeka, peeka, peeka_path};
pub use postgres::{Postgres, free_port};
pub use process::{Outcome, Process, run};
pub use pythons::{Python, py_spy};
pub use small_disk::SmallDisk;
pub use tolerance::{assert_between, assert_close, assert_mentions, assert_within};
pub use truth::{ThreadTruth, Truth};
pub use workload::{
    pass_token, pattern, planted, planted_held, play, ring, start_held, start_workload,
};
