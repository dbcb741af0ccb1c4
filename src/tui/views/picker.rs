//! The processes to choose from.

use procfs::process::all_processes;
use procfs::{Current, Uptime};
use ratatui::style::Style;

use super::load;
use crate::model::Pid;
use crate::tui::sheet::{Cell, Column, Form, Row, Sheet};

pub const MACHINE: &str = "the whole machine";
const PF_KTHREAD: u32 = 0x0020_0000;

const FORM: Form = Form {
    columns: &[
        Column::figure("Pid", 7),
        Column::figure("CPU%", 6),
        Column::figure("Threads", 8),
        Column::text("Name", 1),
        Column::text("Command", 3),
    ],
    sorts: &[1, 2, 0],
    details: 0,
};

pub struct Process {
    pub pid: Pid,
    pub name: String,
    pub command: String,
    pub threads: u64,
    /// Over its life, as `ps` has it.
    pub cpu_percent: f64,
}

/// Without kernel threads, zombies and peeka.
pub fn processes() -> Vec<Process> {
    let ticks_per_second = procfs::ticks_per_second() as f64;
    let now = Uptime::current().map_or(0.0, |time| time.uptime * ticks_per_second);
    let describe = |process: procfs::process::Process| {
        let stat = process.stat().ok().filter(|stat| stat.flags & PF_KTHREAD == 0)?;
        let is_zombie = stat.state == 'Z' && stat.num_threads == 1;
        let age = (now - stat.starttime as f64).max(1.0);
        (!is_zombie && Pid(stat.pid) != Pid::own()).then(|| Process {
            pid: Pid(stat.pid),
            name: stat.comm,
            command: process.cmdline().unwrap_or_default().join(" "),
            threads: stat.num_threads.unsigned_abs(),
            cpu_percent: 100.0 * (stat.utime + stat.stime) as f64 / age,
        })
    };
    all_processes().into_iter().flatten().flatten().filter_map(describe).collect()
}

/// Of a process or a thread.
pub fn name_of(id: i32) -> Option<String> {
    Some(procfs::process::Process::new(id).ok()?.stat().ok()?.comm)
}

pub fn sheet(processes: Vec<Process>) -> Sheet {
    let row = |id: String, cells| Row { id, cells, details: Box::new(Vec::new) };
    let first = |text| Cell::ranked(text, u64::MAX).styled(Style::new().bold());
    let machine = row(MACHINE.into(), ["", "", "", "all", MACHINE].map(first).into());
    let process = |Process { pid, name, command, threads, cpu_percent }| {
        let (id, threads) = (Cell::ranked(pid, pid.0 as u64), Cell::ranked(threads, threads));
        row(
            pid.to_string(),
            vec![id, load(cpu_percent), threads, Cell::text(name), Cell::text(command)],
        )
    };
    let rows = [machine].into_iter().chain(processes.into_iter().map(process)).collect();
    Sheet { title: "Processes".into(), form: &FORM, rows, absence: "" }
}

/// `None` for the whole machine.
pub fn pid_of(row: &Row) -> Option<Pid> {
    row.id.parse().ok().map(Pid)
}
