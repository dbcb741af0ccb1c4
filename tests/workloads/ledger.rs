//! Threads that wait on a mutex, a channel and a timer, for half a second.

use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

#[inline(never)]
fn post(ledger: &Mutex<u32>, audit: &mpsc::Sender<u32>) {
    let mut balance = ledger.lock().unwrap();
    thread::sleep(Duration::from_millis(2));
    *balance += 1;
    audit.send(*balance).unwrap();
}

fn main() {
    let ledger = &Mutex::new(0);
    let (audit, entries) = mpsc::channel();
    thread::scope(|scope| {
        for audit in vec![audit; 3] {
            scope.spawn(move || (0..70).for_each(|_| post(ledger, &audit)));
        }
        assert_eq!(entries.iter().count(), 210);
    });
}
