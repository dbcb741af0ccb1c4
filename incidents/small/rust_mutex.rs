//! `rust_mutex VERSION`: the thread "holder" sleeps 100 ms under a `Mutex`, in `slow_refresh`, and
//! two victims wait for it. VERSION lies where a pthread mutex has its owner's thread id.

use std::hint::black_box;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, thread};

struct Pool {
    version: u32,
    size: u32,
    errors: u32,
}

#[inline(never)]
fn slow_refresh(pool: &mut Pool) {
    thread::sleep(Duration::from_millis(100));
    black_box(pool);
}

fn main() {
    let version = env::args().nth(1).expect("usage: rust_mutex VERSION").parse().unwrap();
    let pool = Arc::new(Mutex::new(Pool { version, size: 8, errors: 0 }));

    let holders_pool = pool.clone();
    let refresh = move || {
        for _ in 0..14 {
            slow_refresh(&mut holders_pool.lock().unwrap());
            thread::sleep(Duration::from_millis(5));
        }
    };
    let holder = thread::Builder::new().name("holder".into()).spawn(refresh).unwrap();

    for index in 0..2 {
        let pool = pool.clone();
        let read = move || loop {
            let held = pool.lock().unwrap();
            black_box((held.version, held.size, held.errors));
            drop(held);
            thread::sleep(Duration::from_millis(2));
        };
        thread::Builder::new().name(format!("victim-{index}")).spawn(read).unwrap();
    }
    holder.join().unwrap();
}
