//! As held.c, with the standard library's `mutex` or `rwlock`. With `abandoned`, the main thread
//! ends the process during the first hold.

use std::sync::{Mutex, RwLock, mpsc};
use std::thread::{self, Builder};
use std::time::{Duration, Instant};

static MUTEX: Mutex<()> = Mutex::new(());
static RWLOCK: RwLock<()> = RwLock::new(());

#[inline(never)]
fn hold_too_long() {
    thread::sleep(Duration::from_millis(100));
    std::hint::black_box(());
}

#[inline(never)]
fn take(is_mutex: bool) -> Duration {
    let start = Instant::now();
    if is_mutex {
        drop(MUTEX.lock())
    } else {
        drop(RWLOCK.read())
    }
    start.elapsed()
}

fn main() {
    let is_mutex = std::env::args().any(|kind| kind == "mutex" || kind == "abandoned");
    let is_abandoned = std::env::args().any(|kind| kind == "abandoned");
    eprintln!("ready");
    std::io::stdin().lines().next();

    let ((held, is_held), (taken, was_taken)) = (mpsc::channel(), mpsc::channel());
    let hold = move || {
        for _ in 0..10 {
            let guards = (MUTEX.lock(), RWLOCK.write());
            held.send(()).unwrap();
            hold_too_long();
            while is_abandoned {
                thread::park()
            }
            drop(guards);
            was_taken.recv().unwrap()
        }
    };
    let wait = move || {
        let waits = is_held.iter().map(|()| take(is_mutex)).inspect(|_| taken.send(()).unwrap());
        println!("{}", waits.sum::<Duration>().as_nanos());
    };
    Builder::new().name("holder".into()).spawn(hold).unwrap();
    let waiter = Builder::new().name("waiter".into()).spawn(wait).unwrap();
    if is_abandoned {
        thread::sleep(Duration::from_millis(500))
    } else {
        waiter.join().unwrap()
    }
}
