//! `rssvc SCENARIO SECONDS` is a tokio server with 2 workers, built with plain `--release`.
//!
//! - healthy: /slow awaits a timer.
//! - blocking: /slow sleeps 80 ms on a worker, in `resolve_sync`.
//! - stdmutex: the thread "ledger-flusher" sleeps 40 ms in `flush_to_disk` while it holds `LEDGER`.
//!   /api waits in `balance`.
//! - parkinglot: the thread "inv-refresher" does the same in `reload_from_db` with `INVENTORY`.
//!   /api waits in `lookup`.
//! - asyncmutex: `refresh_token` awaits 40 ms while it holds `TOKEN`. The tasks of /api wait for
//!   it, but no thread does.

use std::hint::black_box;
use std::time::Duration;
use std::{env, process, thread};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

static LEDGER: std::sync::Mutex<u64> = std::sync::Mutex::new(0);
static INVENTORY: parking_lot::Mutex<u64> = parking_lot::Mutex::new(0);
static TOKEN: tokio::sync::Mutex<u64> = tokio::sync::Mutex::const_new(0);

// In the next three functions, `black_box` keeps each one's frame and keeps them from being merged.

#[inline(never)]
fn resolve_sync() {
    thread::sleep(Duration::from_millis(80));
    black_box(1);
}

#[inline(never)]
fn flush_to_disk() {
    thread::sleep(Duration::from_millis(40));
    black_box(2);
}

#[inline(never)]
fn reload_from_db() {
    thread::sleep(Duration::from_millis(40));
    black_box(3);
}

#[inline(never)]
fn balance() {
    *LEDGER.lock().unwrap() += 1;
}

#[inline(never)]
fn lookup() {
    *INVENTORY.lock() += 1;
}

async fn refresh_token() {
    let _held = TOKEN.lock().await;
    tokio::time::sleep(Duration::from_millis(40)).await;
}

/// Starts a thread that repeats `step`, with a pause of 5 ms after it.
fn repeat(thread_name: &str, step: fn()) {
    let body = move || loop {
        step();
        thread::sleep(Duration::from_millis(5));
    };
    thread::Builder::new().name(thread_name.into()).spawn(body).unwrap();
}

async fn serve(mut connection: TcpStream, slow_route_blocks: bool) {
    let mut request = [0; 512];
    while matches!(connection.read(&mut request).await, Ok(1..)) {
        if !request.starts_with(b"GET /slow") {
            balance();
            lookup();
            *TOKEN.lock().await += 1;
        } else if slow_route_blocks {
            resolve_sync();
        } else {
            tokio::time::sleep(Duration::from_millis(80)).await;
        }
        let _ = connection.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok").await;
    }
}

fn exit_with_usage() -> ! {
    eprintln!("usage: rssvc healthy|blocking|stdmutex|parkinglot|asyncmutex SECONDS");
    process::exit(2);
}

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [scenario, seconds] = arguments.as_slice() else { exit_with_usage() };
    let Ok(seconds) = seconds.parse::<f64>() else { exit_with_usage() };
    let port = env::var("PORT").unwrap_or("22050".into());
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();

    match scenario.as_str() {
        "healthy" | "blocking" => {}
        "stdmutex" => repeat("ledger-flusher", || {
            let _held = LEDGER.lock();
            flush_to_disk();
        }),
        "parkinglot" => repeat("inv-refresher", || {
            let _held = INVENTORY.lock();
            reload_from_db();
        }),
        "asyncmutex" => {
            runtime.spawn(async {
                loop {
                    refresh_token().await;
                    tokio::time::sleep(Duration::from_millis(5)).await;
                }
            });
        }
        _ => exit_with_usage(),
    }

    let slow_route_blocks = scenario == "blocking";
    let listener = runtime.block_on(TcpListener::bind(format!("127.0.0.1:{port}"))).unwrap();
    runtime.spawn(async move {
        while let Ok((connection, _)) = listener.accept().await {
            tokio::spawn(serve(connection, slow_route_blocks));
        }
    });

    let load_seconds = (seconds + 1.0).to_string();
    let mut load = process::Command::new(env::var("LOADGEN").unwrap())
        .args([&port, &load_seconds, "/api:8:20", "/slow:2:40"])
        .spawn()
        .unwrap();
    thread::sleep(Duration::from_secs(1));
    println!("ready {}", process::id());
    load.wait().unwrap();
    process::exit(0);
}
