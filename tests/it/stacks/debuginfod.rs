//! The names of a stripped program come from MiniDebugInfo, a cache, or a server on loopback.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{io, thread};

use object::Object;
use tempfile::TempDir;

use super::{MS, Report};
use crate::support::*;

const NAMED: &str = "usleep < take_nap < main";
const NOBODY: u32 = 65534;

/// A directory that any user can enter, with a stripped `nap` and with its symbols in `whole`.
struct Stripped {
    directory: TempDir,
    build_id: String,
}

impl Stripped {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::set_permissions(&directory, Permissions::from_mode(0o755)).unwrap();
        let bytes = fs::read(build_with("nap.c", &["-Wl,--build-id"])).unwrap();
        let id = object::File::parse(&*bytes).unwrap().build_id().unwrap().unwrap();
        let build_id = id.iter().map(|byte| format!("{byte:02x}")).collect();
        let stripped = Self { directory, build_id };
        fs::write(stripped.path("whole"), &bytes).unwrap();
        stripped.run("objcopy --strip-all whole nap; chmod 755 nap");
        stripped
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn run(&self, script: &str) {
        run(Command::new("sh").args(["-ec", script]).current_dir(&self.directory)).success();
    }

    fn in_cache(&self, cache: &str) -> PathBuf {
        self.path(cache).join(&self.build_id).join("debuginfo")
    }

    /// The arguments of `env`. A program so run can know no cache, server or proxy but ours.
    fn clean_environment(&self) -> [String; 3] {
        let path = format!("PATH={}", std::env::var("PATH").unwrap());
        ["-i".into(), path, format!("HOME={}", self.path("home").display())]
    }

    fn offcpu(&self, flags: &str, environment: &[String]) -> Peeka {
        let offcpu = peeka(&format!("offcpu --json {flags} --")).arg(self.path("nap")).arg("50");
        offcpu.under(["env"]).under(self.clean_environment()).under(environment)
    }
}

#[track_caller]
fn assert_unnamed(report: &Report) {
    let stack = &report.rows("usleep")[0].stack;
    assert!(stack.iter().any(|name| name.starts_with("nap+0x")), "{stack:?}");
}

/// A server of one debug file on loopback. It keeps the path of each request.
struct Server {
    url: String,
    requests: std::sync::mpsc::Receiver<String>,
}

impl Server {
    /// It speaks debuginfod's protocol, and ends with the test's process.
    fn answering(build_id: &str, answer: impl Fn(&mut TcpStream) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let known = format!("/buildid/{build_id}/debuginfo");
        let (log, requests) = std::sync::mpsc::channel();
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let lines = BufReader::new(&client).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap();
                _ = log.send(path.to_owned());
                match path == known {
                    true => answer(&mut client),
                    false => _ = write!(client, "HTTP/1.1 404 Not Found\r\n\r\n"),
                }
            }
        });
        Self { url, requests }
    }

    fn with_file(build_id: &str, file: &Path) -> Self {
        let bytes = fs::read(file).unwrap();
        Self::answering(build_id, move |client| {
            write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", bytes.len()).unwrap();
            client.write_all(&bytes).unwrap();
        })
    }

    /// Since the last call.
    fn was_asked_for(&self, build_id: &str) -> bool {
        self.requests.try_iter().filter(|path| path.contains(build_id)).count() > 0
    }
}

#[test]
fn mini_debug_info_names_functions() {
    let _live = live();
    let nap = Stripped::new();
    nap.run(
        "objcopy --only-keep-debug whole debug
         objcopy --strip-all --keep-symbol=take_nap --keep-symbol=main debug mini
         xz mini; cp nap bare; objcopy --add-section .gnu_debugdata=mini.xz bare nap",
    );
    let report = Report::of(nap.offcpu("", &[]));
    report.assert_waits(NAMED, 50 * MS);
    assert_eq!(report.notice_of_stripped_files(), None);

    nap.run(
        "head -c 50M /dev/zero | xz -0 >huge; objcopy --add-section .gnu_debugdata=huge bare nap",
    );
    let report = Report::of(nap.offcpu("", &[]));
    assert_unnamed(&report);
    assert_mentions(&report.notices(), &[".gnu_debugdata is too large"]);
}

#[test]
fn only_the_flag_downloads_and_the_cache_serves_from_then_on() {
    let _live = live();
    let nap = Stripped::new();
    let empty = Server::answering("none", |_| {});
    let server = Server::with_file(&nap.build_id, &nap.path("whole"));
    let environment = [format!("DEBUGINFOD_URLS={} {}/", empty.url, server.url)];

    let report = Report::of(nap.offcpu("", &environment));
    assert_unnamed(&report);
    assert!(!empty.was_asked_for("") && !server.was_asked_for(""));
    let notice = report.notice_of_stripped_files().unwrap();
    assert_mentions(notice, &["stripped from nap:", "--debuginfod"]);

    let outcome = nap.offcpu("--debuginfod", &environment).run();
    assert_mentions(&outcome.stderr, &["downloading the names of nap"]);
    let report = Report::new(outcome.json());
    assert!(report.time_in(NAMED) > 0);
    assert!(report.stacks.iter().all(|row| row.comm == "nap"), "{}", report.listing(|_| true));
    assert_eq!(report.notices(), "[]");
    assert!(empty.was_asked_for(&nap.build_id) && server.was_asked_for(&nap.build_id));
    assert!(nap.in_cache("home/.cache/debuginfod_client").is_file());

    for flags in ["", "--debuginfod"] {
        Report::of(nap.offcpu(flags, &environment)).assert_waits(NAMED, 50 * MS);
        assert!(!server.was_asked_for(&nap.build_id));
    }
}

/// That server listens on every interface, so it gets a network that has only loopback.
#[test]
fn the_server_and_the_client_of_elfutils_agree_with_peeka() {
    let _live = live();
    require_tool("debuginfod");
    let nap = Stripped::new();
    nap.run("mkdir served; objcopy --only-keep-debug whole served/nap.debug");
    let with_server = r#"ip link set lo up
        timeout 60 debuginfod --port 8002 --database :memory: --scan-file-dir served >&2 &
        trap 'kill $!' EXIT
        export DEBUGINFOD_URLS=http://127.0.0.1:8002
        until curl --silent --fail --output /dev/null "$DEBUGINFOD_URLS/buildid/$0/debuginfo"; do
            kill -0 $!; sleep 0.05
        done
        "$@""#;
    let script = format!("cd {}; {with_server}", nap.directory.path().display());
    let beside_server = ["unshare", "--net", "sh", "-ec", &script, &nap.build_id];
    let report = Report::of(nap.offcpu("--debuginfod", &[]).under(beside_server));
    report.assert_waits(NAMED, 50 * MS);

    fs::remove_dir_all(nap.path("home/.cache/debuginfod_client")).unwrap();
    let mut client = Command::new("env");
    client.args(nap.clean_environment()).args(beside_server);
    run(client.args(["debuginfod-find", "debuginfo", &nap.build_id])).success();
    Report::of(nap.offcpu("", &[])).assert_waits(NAMED, 50 * MS);
}

#[test]
fn under_sudo_the_cache_is_the_users() {
    let _live = live();
    let nap = Stripped::new();
    let server = Server::with_file(&nap.build_id, &nap.path("whole"));
    let home = nap.path("user");
    fs::create_dir(&home).unwrap();
    chown(&home, Some(NOBODY), Some(NOBODY)).unwrap();
    let user = format!("user:x:{NOBODY}:{NOBODY}::{}:/bin/sh\n", home.display());
    fs::write(nap.path("passwd"), user).unwrap();
    let with_user = r#"mount --bind "$0" /etc/passwd; exec "$@""#;
    let sudo = [format!("SUDO_UID={NOBODY}"), format!("SUDO_GID={NOBODY}")];
    let offcpu = |flags: &str| {
        let in_namespace = nap.offcpu(flags, &sudo).under(["unshare", "--mount", "sh", "-ec"]);
        Report::of(in_namespace.under([with_user]).under([nap.path("passwd")]))
    };

    offcpu(&format!("--debuginfod={}", server.url)).assert_waits(NAMED, 50 * MS);
    let cached = nap.in_cache("user/.cache/debuginfod_client");
    for path in cached.ancestors().take(4) {
        assert_eq!(fs::metadata(path).unwrap().uid(), NOBODY, "{path:?}");
    }
    assert!(!nap.path("home").exists());
    offcpu("").assert_waits(NAMED, 50 * MS);
}

#[test]
fn a_slow_server_and_a_wrong_file_cost_only_the_names() {
    let _live = live();
    let nap = Stripped::new();
    let slow = Server::answering(&nap.build_id, |client| {
        write!(client, "HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\nsome").unwrap();
        client.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        _ = io::copy(client, &mut io::sink());
    });
    let other = build_with("nap.c", &["-DNAP=other_nap"]);
    let wrong = Server::with_file(&nap.build_id, &other);

    for (server, limit, cause) in [
        (slow, "0.5", "--debuginfod-timeout are used up"),
        (wrong, "20", "something other than the debug file"),
    ] {
        let flags = format!("--debuginfod={} --debuginfod-timeout {limit}", server.url);
        let report = Report::of(nap.offcpu(&flags, &[]));
        assert_unnamed(&report);
        assert_mentions(&report.notices(), &[cause]);
        let cache = nap.path("home/.cache/debuginfod_client");
        assert_eq!(fs::read_dir(cache).unwrap().count(), 0);
    }

    // Nor is the file of another build believed in the cache.
    let cached = nap.in_cache("home/.cache/debuginfod_client");
    fs::create_dir(cached.parent().unwrap()).unwrap();
    fs::copy(other, cached).unwrap();
    assert_unnamed(&Report::of(nap.offcpu("", &[])));
}

#[test]
fn the_notice_names_the_package_of_a_distributions_program() {
    let _live = live();
    let hide = r#"[ ! -d /usr/lib/debug ] || mount -t tmpfs none /usr/lib/debug; exec "$@""#;
    let offcpu =
        peeka("offcpu -- dash -c").arg("/bin/sleep 0.05; true").env("HOME", "/nonexistent");
    let report = Report::of(offcpu.under(["unshare", "--mount", "sh", "-ec", hide, "sh"]));
    let notice = report.notice_of_stripped_files().unwrap();
    assert_mentions(notice, &["install", "dash-dbgsym", "--debuginfod"]);
    assert!(!notice.contains("libc"), "{notice}");
}

#[test]
fn a_missing_or_odd_server_is_refused() {
    let nap = Stripped::new();
    let error = nap.offcpu("--debuginfod", &["DEBUGINFOD_URLS=".into()]).run().error(2);
    assert_mentions(&error, &["--debuginfod=URL"]);
    let error = nap.offcpu("--debuginfod=/srv/symbols", &[]).run().error(2);
    assert_mentions(&error, &["https://"]);
}
