//! Recording the running kernel, and who woke whom.

use super::*;

#[test]
fn perfs_four_commands_work_word_for_word() {
    let _live = live();
    let directory = scratch();
    let peeka_first = format!("PATH={}:$PATH", peeka_path().parent().unwrap().display());
    let shell = |line: &str| {
        let script = format!("{peeka_first}; {line}");
        Process::spawn(Command::new("sh").args(["-c", &script]).current_dir(&directory))
    };
    let mut recorder = shell("peeka sched record -s -o sched.dat -- sleep 5");
    recorder.wait_until("its file", |_| directory.path().join("sched.dat").exists());
    let truth = planted("noisy", 0.5).wait().truth();
    recorder.wait().success();

    let latency = shell("peeka sched latency -i sched.dat -s max").wait().text();
    let rows = latency.lines().skip(2).take_while(|line| !line.starts_with('-'));
    let rows: Vec<Vec<_>> = rows.map(|row| row.rsplit('|').map(str::trim).collect()).collect();
    let maxima: Vec<f64> = rows.iter().filter_map(|row| row[4].parse().ok()).collect();
    assert!(maxima.len() > 4 && maxima.iter().rev().is_sorted(), "{latency}");
    let label = format!("pl-periodic:{}", truth.thread("pl-periodic").tid);
    let victim = rows.iter().find(|row| row[8] == label).expect(&latency);
    let (start, end) = (victim[3], victim[2]);

    let timehist = format!("peeka sched timehist -i sched.dat --pid {}", truth.pid);
    let longest = shell(&format!("{timehist} | sort -k 4 -nr | head")).wait().text();
    let waits = longest.lines().map(|row| row.split_whitespace().nth(3).unwrap().parse().unwrap());
    let waits: Vec<f64> = waits.collect();
    assert!(waits.len() == 10 && waits.iter().rev().is_sorted(), "{longest}");
    assert!(waits[0] >= victim[4].parse().unwrap(), "{longest}");
    assert!(longest.lines().all(|row| row.contains(&format!("{}]", truth.pid))), "{longest}");

    let script =
        shell(&format!("peeka sched script -i sched.dat --time {start},{end}")).wait().text();
    let own: Vec<_> = script.lines().filter(|line| line.contains("comm=pl-periodic ")).collect();
    let (first, last) = (own[0], own[own.len() - 1]);
    assert!(first.contains(start), "{script}");
    assert!(last.contains(end) && last.contains("next_comm=pl-periodic"), "{script}");
}

#[test]
fn a_live_report_equals_that_from_the_recording_of_its_events() {
    let _live = live();
    for ready in ["wakeup", "waking"] {
        // The window cuts the first two at both ends, and holds the whole life of the last.
        let running = [planted("noisy", 10.0), planted("throttle", 10.0)];
        let mut convoy = planted_held("convoy", 0.4);
        let pids = format!("{},{},{}", running[0].pid(), running[1].pid(), convoy.pid());
        let (file, lat) = (Sample::unwritten(), format!("sched lat --per-thread --ready {ready}"));
        let tracer =
            peeka(&lat).args(["--json", "--pid", &pids, "--record"]).arg(&file.path).start();
        convoy.release();
        convoy.wait().success();
        let mut live = tracer.stop().json();

        let recorded = file.read_by(&lat).json();
        assert!(tasks(&live).len() > 10, "{live}");
        tasks(&live).iter().zip(tasks(&recorded)).for_each(|(a, b)| assert_eq!(a, b));
        live["capture"]["source"] = "recording".into();
        assert_eq!(live, recorded);
    }
}

#[test]
fn the_header_tells_the_machine_and_the_date() {
    let _live = live();
    let file = Sample::unwritten();
    peeka("sched record -d 10ms -o").arg(&file.path).pid(std::process::id()).run().success();
    let header = &file.read_by("sched script --header").json_lines()[0];
    let system = nix::sys::utsname::uname().unwrap();
    assert_eq!(header["host"].as_str(), system.nodename().to_str());
    assert_eq!(header["kernel"].as_str(), system.release().to_str());
    assert_eq!(header["clock"], "monotonic");
    assert_eq!(header["holds"], json!(["switches", "wakings", "wakeups", "migrations"]));
    let date = ["start_ns", "wall_clock_offset_ns"].map(|key| header[key].as_i64().unwrap());
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as i64;
    assert_between("nanoseconds ago", now - date[0] - date[1], 0, 60e9);
}

/// The wakeups of a process while `work` runs: as timehist shows them live, and from a recording.
fn wakeups_during<T>(pid: u32, work: impl FnOnce() -> T) -> (T, [Vec<Value>; 2]) {
    let file = Sample::unwritten();
    let recorder = peeka("sched record -o").arg(&file.path).pid(pid).start();
    let tracer = peeka("sched timehist --wakeups --json").pid(pid).start();
    let result = work();
    let live = tracer.stop().json_lines();
    recorder.stop().success();
    let recorded = file.read_by("sched timehist --wakeups").json_lines();
    (result, [live, recorded].map(|lines| of_type("wakeup", lines)))
}

#[test]
fn a_timer_wakes_a_sleeper_and_not_the_spinner_beside_it() {
    let _live = live();
    let mut workload = planted_held("noisy", 0.4);
    let (truth, sources) = wakeups_during(workload.pid(), || {
        workload.release();
        workload.wait().truth()
    });
    for wakeups in sources {
        let tid = truth.thread("pl-periodic").tid;
        let own = wakeups.iter().filter(|row| row["tid"] == tid);
        let (by_timer, by_task): (Vec<_>, Vec<_>) = own.partition(|row| row["waker"].is_null());
        assert!(by_timer.len() > 20, "{wakeups:?}");
        assert!(by_timer.iter().all(|row| row["context"].as_str().unwrap().ends_with("irq")));
        // Tasks wake it only while it starts and moves to its CPU, and while all exit together.
        let time = |row: &Value| row["time_ns"].as_u64();
        let looping = time(by_timer[0])..time(by_timer[by_timer.len() - 1]);
        assert!(!by_task.iter().any(|row| looping.contains(&time(row))), "{by_task:?}");
    }
}

#[test]
fn in_a_ping_pong_the_peer_is_the_waker() {
    let _live = live();
    let mut bursts = pattern("bursts");
    let (counted, sources) = wakeups_during(bursts.pid(), || play(&mut bursts));
    let [ping, pong] = ["pt-ping", "pt-pong"].map(|name| counted.tids_named(name)[0]);
    for wakeups in sources {
        let woken = |row: &&Value| row["tid"] == ping || row["tid"] == pong;
        // Each is also started once, and one wakes from two pauses.
        let all = wakeups.iter().filter(woken).count() - 4;
        let by_peer = |(tid, peer)| {
            wakeups.iter().filter(|row| row["tid"] == tid && row["waker"]["tid"] == peer).count()
        };
        let by_peer = by_peer((ping, pong)) + by_peer((pong, ping));
        assert!(all > 1_000 && by_peer * 1_000 >= all * 999, "{by_peer} of {all}");
    }
}

#[test]
fn a_delay_belongs_to_the_cpu_that_the_thread_then_ran_on() {
    let _live = live();
    let [old, new, ..] = allowed_cpus()[..] else {
        panic!("it needs two CPUs");
    };
    let mut sleeper = Process::spawn(&mut Command::new("cat"));
    let pid = sleeper.pid();
    let mut wake_on = |cpu| {
        Snapshot::at_rest(pid);
        pin(pid, cpu);
        sleeper.send("\n");
        Snapshot::at_rest(pid);
    };
    wake_on(old);
    let file = Sample::unwritten();
    let recorder = peeka("sched record -o").arg(&file.path).pid(pid).start();
    (0..10).for_each(|round| wake_on([new, old][round % 2]));
    wake_on(new);
    recorder.stop().success();

    let rows = file.read_by("sched timehist --migrations --ready waking").json_lines();
    let moves = of_type("migration", rows.clone());
    assert_eq!(
        json!([moves.len(), moves[0]["from_cpu"], moves[0]["to_cpu"]]),
        json!([11, old, new])
    );
    let slices = of_type("slice", rows);
    assert_eq!(slices[0]["cpu"], new);
    for cpu in [old, new] {
        let here = slices.iter().filter(|slice| slice["cpu"] == cpu);
        let delays: Vec<_> = here.filter_map(|slice| slice["delay_ns"].as_u64()).collect();
        let report = file.read_by("sched lat --ready waking -C").arg(cpu.to_string()).json();
        assert!(!delays.is_empty());
        assert_eq!(task(&report, pid)["delay"]["total_ns"], delays.iter().sum::<u64>());
    }
}

#[test]
fn only_the_commands_stacks_are_saved_unless_all_are_asked_for() {
    let _live = live();
    require_tool("unshare");
    // The PID namespace holds only peeka, its command, and a `sleep` that stands by.
    let script = r#"sleep 5 & exec "$@""#;
    let namespace = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script, "sh"];
    for (words, has_bystander) in [("sched record -g -o", false), ("sched record -g -a -o", true)] {
        let file = Sample::unwritten();
        let recorder = peeka(words).arg(&file.path).arg("--").arg(build("nap.c")).arg("100");
        recorder.under(namespace).run().success();

        assert_mentions(&file.read_by("offcpu --format folded").text(), &["take_nap"]);
        let bystander = file.read_by("offcpu --format folded --comm sleep").text();
        assert_eq!(bystander.contains("nanosleep"), has_bystander, "{words}: {bystander}");
    }
}

#[test]
fn a_command_needs_no_dashes_where_perf_needs_none() {
    assert_mentions(&peeka("why true").run().error(2), &["unexpected argument"]);
    assert_mentions(&peeka("sched record -p 1 2 -d 1").run().error(2), &["2 is no command"]);
    let _live = live();
    let file = Sample::unwritten();
    let record = peeka("sched record -o").arg(&file.path);
    assert_eq!(record.args(["echo", "-g", "--", "-d"]).text(), "-g -- -d\n");
    assert_eq!(file.lat()["capture"]["source"], "recording");
    assert_eq!(peeka("stat -e cs -o /dev/null echo -n hello").text(), "hello");
}
