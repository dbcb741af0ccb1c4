//! What peeka costs, beside its peers in the same run. docs/performance.md explains the method.
//!
//! To add a measurement, write a module with a `run` function and list it in `PARTS`.

#[expect(dead_code, unused_imports, reason = "the benchmarks use only a part")]
#[path = "../../tests/it/support/mod.rs"]
mod support;

mod analysis;
mod footprint;
mod goroutines;
mod java;
mod machine;
mod pgbench;
mod ring;
mod sampling;
mod scrape;
mod slowdown;
mod spread;
mod switch;
mod tracer;
mod usage;

use clap::Parser;
use clap::builder::PossibleValuesParser;

type Part = fn(&Options);

const PARTS: &[(&str, Part)] = &[
    ("switch", switch::run),
    ("startup", footprint::startup),
    ("memory", footprint::memory),
    ("growth", footprint::growth),
    ("cpu", footprint::cpu),
    ("slowdown", slowdown::run),
    ("pgbench", pgbench::run),
    ("go-server", goroutines::server),
    ("go-crowd", goroutines::crowd),
    ("scrape", scrape::run),
    ("sampling", sampling::run),
    ("java", java::run),
    ("analysis", analysis::run),
    ("long", analysis::long),
    ("flight", analysis::flight),
];

#[derive(Parser)]
pub struct Options {
    /// The parts to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(PARTS.iter().map(|part| part.0)))]
    parts: Vec<String>,
    /// Measure only the rows whose name has one of these words, as in `lat,runqlat`
    #[arg(long, value_delimiter = ',')]
    rows: Vec<String>,
    /// How many times to repeat each measurement
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u16).range(1..))]
    pub rounds: u16,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    pub fn wants(&self, row: &str) -> bool {
        self.rows.is_empty() || row.split(' ').any(|word| self.rows.iter().any(|w| w == word))
    }
}

fn main() {
    let options = Options::parse();
    let _live = support::live();
    println!("{} on {}", support::peeka_path().display(), machine::describe());
    for (name, run) in PARTS {
        if options.parts.is_empty() || options.parts.iter().any(|part| part == name) {
            run(&options);
        }
    }
}
