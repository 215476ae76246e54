//! A secret's value is never stored.

use crate::formats::machine_with;
use crate::programs::with_program;
use crate::support::endpoint::{Endpoint, echo};
use crate::support::studies::append_to_study;

const KEY: &str = "sk-live-4f9a8b7c6d5e4f3a2b1c";

#[test]
fn a_secret_in_a_study_is_refused_with_the_way_to_pass_it() {
    let endpoint = Endpoint::start(echo);
    let machine = with_program(&endpoint.url, 2, "print(ask())");
    append_to_study(&machine, &format!("environment = {{ SEARCH_API_KEY = '{KEY}' }}"));
    let refused = machine.run("run study.toml --out out").exits(2).says("SEARCH_API_KEY").says("`secrets`");
    assert!(!refused.stderr.contains(KEY) && !machine.path("out").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn a_named_secret_reaches_the_program_and_nothing_stores_it() {
    let endpoint = Endpoint::start(echo);
    let code = "key = os.environ['SEARCH_API_KEY']\nassert key.endswith('2b1c')\nprint(key, file=sys.stderr)\n\
                task['messages'][0]['content'] += key\nprint(key)\nprint(ask())";
    let mut machine = with_program(&endpoint.url, 2, code);
    append_to_study(&machine, "secrets = ['SEARCH_API_KEY']");
    machine.run("run study.toml --out out").exits(2).says("SEARCH_API_KEY");
    machine.set_variable("SEARCH_API_KEY", KEY);
    machine.ok("run study.toml --out out");
    machine.ok("publish out --to site");
    assert!(machine.rows("site").iter().all(|row| row["passed"] == true));
    let exported = machine.ok("export site --transcripts").stdout;
    assert!(exported.contains("[secret]") && !exported.contains(KEY));
    for (name, bytes) in machine.files("site").into_iter().chain(machine.files("state")) {
        assert!(!String::from_utf8_lossy(&bytes).contains(KEY), "{name}");
    }
}

#[test]
fn an_old_bundle_with_a_secret_verifies_and_is_not_published() {
    let machine = machine_with("v1");
    machine.ok("verify secret");
    machine.run("publish secret --to site").exits(1).says("SEARCH_API_KEY");
    assert!(!machine.path("site").exists());
    machine.ok("report secret");
    assert!(!machine.read("secret/report.html").contains("sk-not-a-real-key"));
}
