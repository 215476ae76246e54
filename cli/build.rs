//! Records the commit that the binary is built from, for receipts.

use std::process::Command;

const SOURCES: [&str; 8] =
    ["src", "../coordinator", "../crates", "../proto", "../suites", "../worker", "../Cargo.toml", "../Cargo.lock"];

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // An unpacked archive may lie inside someone else's repository.
    if git(&["rev-parse", "--show-prefix"]).as_deref() != Some("cli/") {
        return;
    }
    let head_log = git(&["rev-parse", "--git-path", "logs/HEAD"]).filter(|path| std::path::Path::new(path).exists());
    for path in SOURCES.into_iter().chain(head_log.as_deref()) {
        println!("cargo::rerun-if-changed={path}");
    }
    let changes = git(&[&["--no-optional-locks", "status", "--porcelain", "--"], &SOURCES[..]].concat());
    if let Some((commit, changes)) = git(&["rev-parse", "HEAD"]).zip(changes) {
        println!("cargo::rustc-env=RTIN_BUILD_COMMIT={commit}{}", if changes.is_empty() { "" } else { "-modified" });
    }
}
