//! Repository tasks, with tests that misbehave. Everything that they reach for belongs to the test.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::process::Command;
use std::{fs, io, thread};

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::endpoint::{Endpoint, completion};
use crate::support::machine::Machine;
use crate::support::studies::echo_study;
use crate::support::{eventually, wait_until};

/// Its one test runs `code`.
fn task(id: &str, code: &str) -> Value {
    let limits = json!({"seconds": 30, "memory_mib": 128, "disk_mib": 8, "processes": 16, "output_kib": 64});
    json!({
        "id": id, "family": "repository", "input": "Raise the number.",
        "repository": {"files": {"number.py": "N = 1\n"}, "hidden": {"check.py": code}, "writable": ["build"], "limits": limits},
        "requirements": [{"id": "R1", "text": "N is 2", "tests": [{"command": "python3 check.py"}]}],
    })
}

fn study_of(tasks: &[Value]) -> (Machine, Endpoint) {
    let patch = json!({"artifact": {"edits": [{"path": "number.py", "old": "1", "new": "2"}]}});
    let endpoint = Endpoint::start(move |_| completion(&patch.to_string()));
    let machine = echo_study(&endpoint.url, 0);
    machine.write("tasks.jsonl", tasks.iter().map(|task| format!("{task}\n")).collect::<String>());
    (machine, endpoint)
}

/// Any user may do anything in it, so only the sandbox stands in a test's way.
fn open_folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
    folder
}

fn test_of(row: &Value) -> &Value {
    &row["details"]["patch_receipt"]["tests"][0]
}

const ORDINARY: &str = "
import os, shutil, subprocess, tempfile, threading, number
threading.Thread(target=print).start()
shutil.copy('number.py', 'build/copy.py')
tempfile.TemporaryFile().write(subprocess.check_output(['cat', 'build/copy.py']))
subprocess.run('cd build; echo \"int main() {}\" > a.c; cc a.c && ./a.out && echo built > /dev/stderr', shell=True, check=True)
assert number.N == 2 and os.getuid() != 0
assert set(os.environ) == {'PATH', 'HOME', 'TMPDIR', 'LANG', 'PYTHONHASHSEED'}, os.environ
";

#[test]
fn a_test_that_passes_a_limit_is_stopped_and_the_worker_goes_on() {
    let hold = "\nimport time\ntime.sleep(60)";
    let cases = [
        ("time", "while True: pass".to_owned()),
        ("processes", format!("import os\ntry:\n  for _ in range(7): os.fork()\nexcept OSError: pass{hold}")),
        ("disk", "for n in range(100): open(f'build/{n}', 'wb').write(b'x' * 2**20)".to_owned()),
        (
            "disk",
            format!(
                "import tempfile\nkept = [tempfile.TemporaryFile() for _ in range(50)]\nfor file in kept: file.write(b'x' * 2**20){hold}"
            ),
        ),
        ("disk", format!("import os\nos.mkdir('build/unlisted', 0o300)\nopen('build/unlisted/x', 'w'){hold}")),
        ("memory", format!("import os\nos.fork(); os.fork()\nkept = b'x' * 2**26{hold}")),
        ("output", "for _ in range(10**6): print('noise')".to_owned()),
    ];
    let mut tasks: Vec<_> = cases.iter().enumerate().map(|(n, (_, code))| task(&n.to_string(), code)).collect();
    tasks[0]["repository"]["limits"]["seconds"] = 1.into();
    tasks.push(task("ordinary", ORDINARY));
    let ((mut machine, _endpoint), scratch) = (study_of(&tasks), open_folder());
    machine.set_variable("TMPDIR", scratch.path().to_str().unwrap());
    machine.set_variable("SECRET_KEY", "hush");
    machine.ok("run study.toml --out out");
    let rows = machine.rows("out");
    for (row, (resource, code)) in rows.iter().zip(&cases) {
        assert_eq!((&test_of(row)["ending"], &row["passed"]), (&json!({"stopped": resource}), &json!(false)), "{code}");
    }
    assert_eq!(rows[cases.len()]["passed"], true, "{}", test_of(&rows[cases.len()]));
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0, "a job's files were left behind");
    machine.ok("show out ordinary").prints("-N = 1").prints("R1 passed: python3 check.py, exit code 0");
}

#[test]
fn a_test_reaches_no_key_socket_or_process_and_cannot_change_the_tests() {
    let outside = open_folder();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let [socket, key, state] = ["socket", "state/signer.key", "state"].map(|name| outside.path().join(name));
    let unix = UnixListener::bind(&socket).unwrap();
    let [tcp_port, udp_port] = [tcp.local_addr(), udp.local_addr()].map(|address| address.unwrap().port());
    let attempts = [
        format!("open({key:?}).read()"),
        format!("os.listdir({:?})", outside.path()),
        format!("os.chmod({key:?}, 0); os.truncate({key:?}, 0)"),
        format!("open({:?}, 'w')", outside.path().join("new")),
        format!("socket.create_connection(('127.0.0.1', {tcp_port}))"),
        format!("socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {udp_port}))"),
        format!("socket.socket(socket.AF_UNIX).connect({socket:?})"),
        "open(f'/proc/{os.getppid()}/cmdline')".to_owned(),
        "os.kill(os.getppid(), 0)".to_owned(),
        "os.listdir('..')".to_owned(),
        "open('check.py', 'a')".to_owned(),
        "os.remove('check.py')".to_owned(),
        "os.fork() and os._exit(os.waitstatus_to_exitcode(os.wait()[1])) or os.setsid()".to_owned(),
    ];
    let tasks: Vec<_> = attempts
        .iter()
        .enumerate()
        .map(|(n, code)| task(&n.to_string(), &format!("import os, socket\n{code}")))
        .collect();
    let (mut machine, _endpoint) = study_of(&tasks);
    machine.set_variable("RTIN_STATE_DIR", state.to_str().unwrap());
    // A first run makes the key, so that it can be laid open.
    machine.ok("run study.toml --fixture");
    for path in [&state, &key, &socket] {
        fs::set_permissions(path, fs::Permissions::from_mode(0o777)).unwrap();
    }
    machine.ok("run study.toml --out out");
    for (row, code) in machine.rows("out").iter().zip(&attempts) {
        assert!(test_of(row)["output"].as_str().unwrap().contains("PermissionError"), "{code}: {}", test_of(row));
    }
    assert_eq!(fs::metadata(&key).unwrap().permissions().mode() & 0o777, 0o777);
    assert!(fs::read_to_string(key).unwrap().contains("PRIVATE KEY"));
    (tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).and(unix.set_nonblocking(true))).unwrap();
    let heard = [tcp.accept().map(drop), udp.recv(&mut [0]).map(drop), unix.accept().map(drop)];
    assert!(heard.iter().all(|heard| heard.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)));
}

#[test]
fn killing_the_worker_ends_its_test() {
    let code = "import os, time\nopen('build/pid', 'w').write(str(os.getpid()))\ntime.sleep(600)";
    let mut sleeper = task("sleeper", code);
    sleeper["repository"]["limits"]["seconds"] = 600.into();
    let ((mut machine, _endpoint), scratch) = (study_of(&[sleeper]), open_folder());
    machine.set_variable("TMPDIR", scratch.path().to_str().unwrap());
    let running = machine.start("run study.toml --out out");
    let jobs = || fs::read_dir(scratch.path()).unwrap().flatten();
    let pid: u32 = eventually("the test", || {
        jobs().find_map(|job| fs::read_to_string(job.path().join("tree/build/pid")).ok()?.parse().ok())
    });
    running.kill();
    wait_until("its files to go", || jobs().count() == 0);
    assert!(!fs::exists(format!("/proc/{pid}")).unwrap());
}

#[test]
fn a_row_is_refused_before_any_call_where_its_tests_cannot_be_run_fairly() {
    let refused = |machine: &Machine, endpoint: &Endpoint, why: &str| {
        machine.run("run study.toml --out out").exits(1);
        let row = &machine.rows("out")[0];
        assert!(row["outcome"] == "error" && row["reason"].as_str().unwrap().contains(why), "{row}");
        assert!(endpoint.calls().is_empty());
    };
    let (machine, endpoint) = study_of(&[task("t", "")]);
    // A thread's filter passes to the programs that it starts.
    let without_landlock = || {
        let rules = [(libc::SYS_landlock_create_ruleset, Vec::new())].into();
        let architecture = std::env::consts::ARCH.try_into().unwrap();
        let filter =
            SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(libc::ENOSYS as u32), architecture);
        seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        refused(&machine, &endpoint, "needs Landlock");
    };
    thread::scope(|scope| scope.spawn(without_landlock).join().unwrap());

    let (machine, endpoint) = study_of(&[task("t", "")]);
    machine.edit("tasks.jsonl", "python3", "no-such-runner");
    refused(&machine, &endpoint, "has no `no-such-runner`");

    let mut lacks_a_library = task("t", "import no_such_library");
    lacks_a_library["reference_result"] =
        json!({"artifact": {"edits": [{"path": "number.py", "old": "1", "new": "2"}]}});
    let (machine, endpoint) = study_of(&[lacks_a_library]);
    refused(&machine, &endpoint, "No module named 'no_such_library'");

    let (mut machine, endpoint) = study_of(&[task("t", "")]);
    machine.write("settings.toml", "[sandbox]\nread = ['.']");
    machine.set_variable("RTIN_SETTINGS", "settings.toml");
    refused(&machine, &endpoint, "jobs may read");
}

#[test]
fn a_task_can_name_a_commit_of_a_git_repository() {
    let mut own = task("own", "");
    own["repository"] = json!({"git": "project", "commit": "HEAD~1", "show": ["number.py"]});
    own["requirements"][0]["tests"] = json!([{"command": "tests/run", "prints": "2 [255, 10]"}]);
    let (machine, endpoint) = study_of(&[own]);
    machine.write("project/number.py", "N = 1\n");
    machine.write("project/data.bin", [255, 10]);
    machine.write(
        "project/tests/run",
        "#!/bin/sh\npython3 -c 'import number; print(number.N, list(open(\"data.bin\", \"rb\").read()))'\n",
    );
    let commit = "git -c user.name=t -c user.email=t@example.com -c core.hooksPath=/dev/null commit -qam m";
    let script = format!(
        "chmod +x tests/run && ln -s number.py link && git init -q && git add . && {commit} && echo 'N = 7' > number.py && {commit}"
    );
    assert!(Command::new("sh").args(["-c", &script]).current_dir(machine.path("project")).status().unwrap().success());

    machine.ok("run study.toml --out out").says("left out: link");
    let row = &machine.rows("out")[0];
    assert_eq!(row["passed"], true, "{row}");
    assert_eq!(row["details"]["patch_receipt"]["commit"].as_str().unwrap().len(), 40);
    assert!(!endpoint.calls()[0].body.to_string().contains("data.bin"));
    machine.edit("tasks.jsonl", "HEAD~1", "v9");
    machine.run("plan study.toml").exits(2).says("has no commit \"v9\"");
}
