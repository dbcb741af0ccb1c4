//! The standard library's `mutex` or `condvar`, followed by data that reads as glibc's owner, count
//! of users and kind. It ends within a second.

use std::sync::{Condvar, Mutex};
use std::thread::{self, Builder};
use std::time::Duration;

/// The kernel's first thread, eight users, and a plain mutex.
const LIKE_GLIBC: [u32; 3] = [2, 8, 0];

#[repr(C)]
struct Pool {
    has_job: Condvar,
    settings: (u32, [u32; 3]),
    jobs: Mutex<u32>,
}

static CONFIG: Mutex<[u32; 3]> = Mutex::new(LIKE_GLIBC);
static POOL: Pool =
    Pool { has_job: Condvar::new(), settings: (0, LIKE_GLIBC), jobs: Mutex::new(0) };

#[inline(never)]
fn take_long(milliseconds: u64) {
    thread::sleep(Duration::from_millis(milliseconds));
    std::hint::black_box(&POOL.settings);
}

fn read_config() {
    loop {
        std::hint::black_box(*CONFIG.lock().unwrap());
        thread::sleep(Duration::from_millis(2));
    }
}

fn take_jobs() {
    loop {
        *POOL.has_job.wait_while(POOL.jobs.lock().unwrap(), |jobs| *jobs == 0).unwrap() -= 1;
    }
}

fn refresh_config() {
    for _ in 0..8 {
        let config = CONFIG.lock().unwrap();
        take_long(40);
        drop(config);
        thread::sleep(Duration::from_millis(5));
    }
}

fn give_jobs() {
    for _ in 0..5 {
        take_long(70);
        *POOL.jobs.lock().unwrap() += 1;
        POOL.has_job.notify_one();
    }
}

fn main() {
    let is_mutex = std::env::args().any(|kind| kind == "mutex");
    for _ in 0..2 {
        let body = if is_mutex { read_config } else { take_jobs };
        Builder::new().name("waiter".into()).spawn(body).unwrap();
    }
    let body = if is_mutex { refresh_config } else { give_jobs };
    Builder::new().name("holder".into()).spawn(body).unwrap().join().unwrap();
}
