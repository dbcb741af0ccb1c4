//! A healthy pool whose two threads idle on a `Condvar`. The numbers that follow it in memory make
//! it look like a pthread mutex that thread 2 owns.

use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

#[repr(C)]
struct Pool {
    ready: Condvar,
    flags: u32,
    min_workers: u32,
    max_workers: u32,
    panics: u32,
    jobs: Mutex<u32>,
}

fn main() {
    let pool = Arc::new(Pool {
        ready: Condvar::new(),
        flags: 0,
        min_workers: 2,
        max_workers: 8,
        panics: 0,
        jobs: Mutex::new(0),
    });
    for index in 0..2 {
        let pool = pool.clone();
        let take_jobs = move || loop {
            let mut jobs = pool.jobs.lock().unwrap();
            while *jobs == 0 {
                jobs = pool.ready.wait(jobs).unwrap();
            }
            *jobs -= 1;
        };
        thread::Builder::new().name(format!("idle-{index}")).spawn(take_jobs).unwrap();
    }
    for _ in 0..6 {
        thread::sleep(Duration::from_millis(250));
        *pool.jobs.lock().unwrap() += 1;
        pool.ready.notify_one();
    }
}
