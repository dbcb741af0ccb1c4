//! What one scrape of `serve` takes.

use std::io::{self, Write};
use std::net::TcpStream;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::Options;
use crate::ring::Ring;
use crate::spread::Spread;
use crate::tracer::SERVE;

pub fn run(options: &Options) {
    println!("\nMilliseconds a scrape, when every thread has run: median (quartiles)");
    for threads in [100, 12_000].into_iter().filter(|_| SERVE.is_usable(options)) {
        let mut ring = Ring::start(threads);
        let tracing = SERVE.start(ring.pid());
        let log = tracing.process().stderr();
        let address = log.split_once("http://").unwrap().1.split('/').next().unwrap();
        let times = (0..options.rounds).map(|_| {
            ring.pass(2 * threads);
            // Sooner, it would get the last page again.
            sleep(Duration::from_millis(260));
            let start = Instant::now();
            let mut stream = TcpStream::connect(address).unwrap();
            stream.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
            assert!(io::copy(&mut stream, &mut io::sink()).unwrap() > 0);
            start.elapsed().as_secs_f64() * 1e3
        });
        println!("    {:22}{:24}", format!("{threads} threads"), times.collect::<Spread>());
    }
}
