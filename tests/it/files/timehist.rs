//! The filters of `sched timehist`.

use super::story::{perf_script, story};
use super::*;

#[test]
fn a_filter_shows_the_wakeups_and_migrations_of_its_slices_and_no_others() {
    let file = Sample::of(perf_script(&story(300)));
    let number = |row: &Value, key: &str| row[key].as_u64().unwrap_or(0);
    let all = file.read_by("sched timehist -w -M").json_lines();
    let is_slice = |row: &&Value| row["type"] == "slice";

    for (flag, key, least) in [("--min-wait", "wait_ns", 1_000), ("--min-delay", "delay_ns", 80)] {
        let filtered = file.read_by(&format!("sched timehist -w -M {flag} {least}us")).json_lines();
        let mut expected = Vec::new();
        for slice in all.iter().filter(is_slice).filter(|row| number(row, key) >= least * 1_000) {
            let wait_end = number(slice, "time_ns") - number(slice, "run_ns");
            let wait_start = slice["wait_ns"].as_u64().map_or(0, |wait| wait_end - wait);
            let belongs = |row: &&Value| {
                row["tid"] == slice["tid"]
                    && (wait_start..=wait_end).contains(&number(row, "time_ns"))
            };
            expected.extend(all.iter().filter(|row| !is_slice(row)).filter(belongs));
            expected.push(slice);
        }
        let wakeups = of_type("wakeup", filtered.clone()).len();
        assert!(wakeups > 10 && wakeups < of_type("wakeup", all.clone()).len(), "{flag}");
        let (_capture, rows) = filtered.split_last().unwrap();
        assert_eq!(Vec::from_iter(rows), expected, "{flag}");
    }
}
