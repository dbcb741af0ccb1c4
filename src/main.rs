//! An eBPF scheduler-latency and off-CPU analyzer. docs/architecture.md is the map.

mod account;
mod analysis;
mod cli;
mod demo;
mod diff;
mod known_frames;
mod live;
mod model;
mod perfetto_schema;
mod render;
mod runtimes;
mod symbols;
mod trace;
mod tui;
mod watch;
mod why;

fn main() -> std::process::ExitCode {
    cli::main()
}
