//! Which tests are used, given how their runs turn out.

use std::collections::VecDeque;
use std::sync::Mutex;

use async_trait::async_trait;
use rtin_core::sandbox::{Ending, Job, Ran};

use super::*;

/// In each run, the tests of these letters pass. Runs after and before the commit take turns.
struct ScriptedSandbox(Mutex<VecDeque<&'static str>>);

#[async_trait]
impl Sandbox for ScriptedSandbox {
    async fn run(&self, _: Job) -> Result<Vec<Ran>, SandboxError> {
        let passing = self.0.lock().unwrap().pop_front().unwrap();
        let outcome = |test| (format!("tests.py::{test}"), json!((!passing.contains(test)).then_some("wrong")));
        let outcomes = Value::Object("abcd".chars().map(outcome).collect());
        Ok(vec![Ran { ending: Ending::Exit(0), stdout: format!("Outcomes: {outcomes}"), stderr: String::new() }])
    }
}

#[tokio::test]
async fn a_test_that_has_ever_varied_is_not_used() {
    let commits = [
        // c passes once before the fix, and d fails once after it.
        ["abcd", "ad", "abcd", "ad", "abc", "ad", "abcd", "acd"],
        ["abcd", "abd", "abcd", "abd", "abcd", "abd", "abcd", "abd"],
    ];
    let sandbox = ScriptedSandbox(Mutex::new(commits.concat().into()));
    let scorers = Scorers::new(&Default::default()).unwrap();
    let options = Options { command: None, seconds: 1, tokens: 0, shows_tests: false, split: "dev" };
    let (history, roles, tester) = (&History::default(), Roles::new(None), Tester::Python("unittest"));
    let mut miner =
        Miner { history, sandbox: &sandbox, scorers: &scorers, options, roles, tester, flaky: BTreeSet::new() };

    let Selection { fixed, kept } = miner.select_tests(&Change::default()).await.unwrap();
    assert_eq!(json!([fixed, kept]), json!([[["tests.py::b", "wrong"]], ["tests.py::a"]]));
    let second = miner.select_tests(&Change::default()).await;
    assert!(matches!(second, Err(MiningError::PassedOver(Reason::Flaky, _))));
}
