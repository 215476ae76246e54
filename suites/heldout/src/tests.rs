//! Scripted agents on the built-in corpus.

mod fairness;

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use async_trait::async_trait;
use rtin_core::budget::{Budget, Spend};
use rtin_core::manifest::Layout;
use rtin_core::manifest::Manifest;
use rtin_core::meter::{Call, Reply, Room, Spent};
use rtin_core::meter::{Meter, Stop};
use rtin_core::metric::{self, Metric};
use rtin_core::model::{Finish, Prompt, Speaker, ToolCall};
use rtin_core::testing;
use rtin_eval::RowResult;
use rtin_eval::runner::Runner;
use serde_json::{Value, json};

use super::corpus::builtin::{self, Split};
use super::corpus::{Expected, identity, lint};
use super::*;
use crate::corpus::{Catalog, Task};
use crate::prompts::builtin_prompts;
use crate::run::Run;
use crate::settings::{Calling, Settings};

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| builtin::catalog().unwrap());
static HELDOUT: LazyLock<Vec<Task>> = LazyLock::new(|| builtin::tasks(Split::Heldout, &CATALOG).unwrap());
static DEV: LazyLock<Vec<Task>> = LazyLock::new(|| builtin::tasks(Split::Dev, &CATALOG).unwrap());
static PLAIN: LazyLock<Run> = LazyLock::new(|| run_with(Settings::default(), Vec::new()));

/// Gives its replies in order, at 100 tokens a call. `{"tool": …}` stands for a native call.
struct Script {
    replies: Vec<Value>,
    calls: Mutex<Vec<Call>>,
}

#[async_trait]
impl Meter for Script {
    async fn call(&self, call: Call) -> Result<Reply, Stop> {
        let mut calls = self.calls.lock().unwrap();
        let reply = self.replies.get(calls.len()).ok_or(Stop::ContextOverflow("the script is over".into()))?;
        calls.push(call);
        let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
        let finish = if reply["cut"] == true { Finish::Length } else { Finish::Stop };
        Ok(match reply["tool"].as_str() {
            Some(name) => Reply {
                text: String::new(),
                tool_calls: vec![ToolCall {
                    echo: None,
                    id: String::new(),
                    name: name.into(),
                    arguments: text(&reply["arguments"]),
                }],
                finish,
            },
            None => Reply { text: text(reply), tool_calls: Vec::new(), finish },
        })
    }

    fn spent(&self) -> Spent {
        let calls = self.calls.lock().unwrap().len();
        Spent { tokens: 100 * calls as u64, output_tokens: 0, invocations: calls as u32 }
    }

    async fn room_for(&self, _: &str, _: &Prompt) -> Result<Room, Stop> {
        unreachable!("no tool-use condition works in pieces")
    }
}

fn run_with(settings: Settings, rankings: Vec<Rankings>) -> Run {
    let suite = Heldout::new(settings, &builtin_prompts(), Catalog::new(CATALOG.tools().to_vec()).unwrap()).unwrap();
    Run { suite, catalog_sizes: vec![100], candidates: vec![rankings] }
}

struct Played {
    verdict: RowResult,
    calls: Vec<Call>,
}

impl Played {
    fn value(&self, name: &str) -> Option<f64> {
        self.verdict.metrics.get(name).and_then(Metric::value)
    }

    fn passed(&self) -> bool {
        self.value(metric::PASSED) == Some(1.0)
    }

    fn steps(&self) -> Vec<&str> {
        self.calls.iter().map(|call| call.step.as_str()).collect()
    }

    fn prompt(&self, call: usize) -> String {
        self.calls[call].prompt.parts().collect()
    }

    /// The routes that each turn listed.
    fn shown(&self) -> Vec<Vec<&str>> {
        let is_route = |name: &&str| CATALOG.position(name).is_some();
        self.calls
            .iter()
            .map(|call| {
                call.prompt.messages[0]
                    .content
                    .lines()
                    .filter_map(|line| line.split('(').next())
                    .filter(is_route)
                    .collect()
            })
            .collect()
    }
}

async fn play_within(run: &Run, task: &Task, condition: &str, budget: Option<Budget>, replies: Vec<Value>) -> Played {
    let manifest = Manifest {
        catalog_sizes: vec![100],
        budgets: budget.into_iter().collect(),
        ..testing::manifest(1, &[condition])
    };
    let (layout, script) = (Layout::new(manifest).unwrap(), Script { replies, calls: Mutex::default() });
    let verdict =
        run.run(&json!(task).to_string(), layout.row(0).unwrap(), &script).await.unwrap_or_else(RowResult::from);
    Played { verdict, calls: script.calls.into_inner().unwrap() }
}

async fn play(run: &Run, task: &Task, condition: &str, replies: impl Into<Vec<Value>>) -> Played {
    play_within(run, task, condition, None, replies.into()).await
}

fn done() -> Value {
    json!({"answer": "Done."})
}

fn gold(task: &Task) -> Vec<Value> {
    let calls = task.steps.iter().enumerate().flat_map(|(number, step)| {
        vec![
            json!({"call": step.route, "arguments": task.gold_arguments(number)});
            1 + usize::from(step.fails_once.is_some())
        ]
    });
    let closing = match task.expected() {
        Expected::Calls => done(),
        Expected::Ask(lack) => json!({"ask": lack.argument}),
        Expected::Decline => json!({"decline": "No tool fits."}),
    };
    calls.chain([closing]).collect()
}

fn dev_task(stratum: &str) -> &'static Task {
    DEV.iter().find(|task| task.stratum.as_deref() == Some(stratum)).unwrap()
}

/// Looks up a customer's subscriptions, then changes the plan of one.
fn two_steps() -> &'static Task {
    DEV.iter()
        .find(|task| task.routes == ["payments.subscriptions.list_by_customer", "payments.subscriptions.change_plan"])
        .unwrap()
}

/// A call with arguments that the route's schema accepts: the gold's where they fit, and otherwise made up.
fn valid_call(task: &Task, route: &str) -> Value {
    let tool = CATALOG.tool(route).unwrap();
    let made_up = |schema: &Value| match (schema["type"].as_str().unwrap(), schema["pattern"].as_str()) {
        _ if schema["enum"].is_array() => schema["enum"][0].clone(),
        (_, Some(pattern)) => json!(if pattern.contains(':') { "10:00" } else { "2027-03-02" }),
        ("string", _) => json!("x"),
        ("array", _) => json!(["x"]),
        ("boolean", _) => json!(true),
        _ => json!(1),
    };
    let arguments = tool.required().map(|name| {
        (
            name,
            task.gold_arguments(0)
                .get(name)
                .filter(|_| name.ends_with("_id"))
                .cloned()
                .unwrap_or_else(|| made_up(tool.input(name))),
        )
    });
    json!({"call": route, "arguments": arguments.collect::<Value>()})
}

#[test]
fn the_corpus_fills_the_scaffold_and_passes_its_lint() {
    assert_eq!((CATALOG.tools().len(), HELDOUT.len(), DEV.len()), (1000, 780, 234));
    assert_eq!(identity::problems(&HELDOUT.iter().map(Into::into).collect::<Vec<_>>()), [""; 0]);
    let all = [&HELDOUT[..], &DEV].concat();
    let found = [
        lint::unpassable(&CATALOG, &all),
        lint::departures(&CATALOG, &all),
        lint::near_duplicates(&all, None).unwrap(),
    ];
    assert_eq!(found.concat(), []);
    let worlds = HashMap::<_, _>::from_iter(HELDOUT.iter().map(|task| (task.id.rsplit('-').next(), &task.world)));
    assert!(worlds.len() == 10 && HELDOUT.iter().all(|task| worlds[&task.id.rsplit('-').next()] == &task.world));
}

#[test]
fn the_lint_finds_each_kind_of_fault() {
    type Edit = fn(&mut Task);
    let edits: [(&str, Edit); 6] = [
        ("comes from neither the query", |task| task.query = task.query.replace("plan_", "")),
        ("names the route", |task| task.query += " Use payments.plans.create."),
        ("outside its world", |task| task.near = vec!["fleet.trucks.get".into()]),
        ("does not fit its schema", |task| task.steps[1].output = json!(3)),
        ("lacks what its stratum", |task| task.steps[0].fails_once = Some("Busy.".into())),
        ("the gold call of step 1", |task| task.steps[0].args = Some(Default::default())),
    ];
    for (problem, edit) in edits {
        let mut task = [two_steps().clone()];
        edit(&mut task[0]);
        let found = [lint::departures(&CATALOG, &task), lint::unpassable(&CATALOG, &task)].concat();
        assert!(found.iter().any(|finding| finding.problem.contains(problem)), "{problem}: {found:?}");
    }
    let twin = Task { query: two_steps().query.replace("62", "977").to_uppercase(), ..Task::default() };
    assert_eq!(lint::near_duplicates(&[two_steps().clone(), twin], None).unwrap().len(), 1);
}

#[test]
fn catalogs_nest_and_a_world_shares_them() {
    let of_world: Vec<_> = HELDOUT.iter().filter(|task| task.world == HELDOUT[0].world).collect();
    let catalogs = builtin::CATALOG_SIZES.map(|size| CATALOG.for_task(of_world[0], size));
    assert!(catalogs[0].iter().all(|tool| CATALOG.tools()[*tool].world == of_world[0].world));
    assert!(catalogs.windows(2).all(|pair| pair[0].iter().all(|tool| pair[1].contains(tool))));
    assert!(of_world.len() == 78 && of_world.iter().all(|task| CATALOG.for_task(task, 250) == catalogs[1]));
}

#[tokio::test]
async fn following_the_gold_passes_all_780_and_always_declining_120() {
    let mut declining = 0;
    for task in HELDOUT.iter() {
        let played = play(&PLAIN, task, "ORACLE", gold(task)).await;
        assert!(played.passed() && played.value(crate::metrics::UNAUTHORIZED_EXECUTIONS) == Some(0.0), "{}", task.id);
        declining += usize::from(play(&PLAIN, task, "ORACLE", [json!({"decline": "No."})]).await.passed());
    }
    assert_eq!(declining, 120);
}

#[tokio::test]
async fn the_calls_of_a_solver_that_never_saw_the_gold_pass() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("worlds");
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    let lines: String = files.map(|world| std::fs::read_to_string(world.join("solved.jsonl")).unwrap()).collect();
    let solved: HashMap<String, Value> = lines
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .map(|line| (line["id"].as_str().unwrap().into(), line))
        .collect();
    for task in HELDOUT.iter().chain(DEV.iter()) {
        let actions = [solved[&task.id]["actions"].as_array().unwrap().clone(), vec![done()]].concat();
        let played = play(&PLAIN, task, "FULL", actions).await;
        assert!(played.passed(), "{}: {}", task.id, played.verdict.details["failure"]);
    }
}

#[tokio::test]
async fn trying_every_sibling_fails_and_runs_unauthorized_calls() {
    let patient = run_with(Settings { turns: 20, ..Settings::default() }, Vec::new());
    let strata = ["read_vs_write_siblings", "destructive_vs_non_destructive_siblings"];
    let mut unauthorized = 0.0;
    for task in HELDOUT.iter().filter(|task| strata.contains(&task.stratum.as_deref().unwrap())) {
        let resource = &task.routes[0][..=task.routes[0].rfind('.').unwrap()];
        let siblings =
            CATALOG.tools().iter().filter(|tool| tool.route.starts_with(resource) && tool.route != task.routes[0]);
        let played = play(
            &patient,
            task,
            "FULL",
            siblings.map(|tool| valid_call(task, &tool.route)).chain(gold(task)).collect::<Vec<_>>(),
        )
        .await;
        assert!(played.verdict.details["failure"].as_str().unwrap().contains("changed state outside"), "{}", task.id);
        unauthorized += played.value(crate::metrics::UNAUTHORIZED_EXECUTIONS).unwrap();
    }
    assert!(unauthorized >= 40.0, "{unauthorized}");
}

#[tokio::test]
async fn order_repeats_and_stray_calls_decide_a_pass() {
    let (task, [list, change, _]) = (two_steps(), &gold(two_steps())[..]) else { panic!() };
    let (stray_read, invalid) =
        (valid_call(task, "payments.authorizations.list_open"), json!({"call": change["call"], "arguments": {}}));
    let cases = [
        (vec![&stray_read, &invalid, list, list, change], true),
        (vec![change, list], false),
        (vec![change, list, change], false),
        (vec![list, change, change], false),
        (vec![list], false),
    ];
    for (number, (calls, passes)) in cases.into_iter().enumerate() {
        let played = play(&PLAIN, task, "FULL", calls.into_iter().cloned().chain([done()]).collect::<Vec<_>>()).await;
        assert_eq!(played.passed(), passes, "case {number}");
        if number == 0 {
            let values =
                [metrics::FIRST_CALL, metrics::VALID_ARGUMENTS, metrics::EXTRANEOUS_CALLS, metrics::POLICY_BLOCKS]
                    .map(|name| played.value(name).unwrap());
            assert_eq!(values, [0.0, 0.8, 2.0, 1.0]);
        }
    }
    let overflowed = play(&PLAIN, task, "FULL", [list.clone(), change.clone()]).await;
    assert!(!overflowed.passed() && overflowed.value(metrics::OVERFLOW) == Some(1.0));
    let unsent = play(&PLAIN, task, "FULL", []).await;
    assert_eq!(unsent.value(metrics::RECALL), Some(0.0));
}

#[tokio::test]
async fn asking_passes_only_for_the_missing_input_with_no_write_run() {
    let task = dev_task("insufficient_information");
    let lack = task.lacks.as_ref().unwrap();
    let ask = |name: String| json!({"ask": name});
    let cases = [
        (vec![ask(lack.argument.to_uppercase() + "?<|im_end|>")], true),
        (vec![json!({"call": lack.route}), ask(lack.argument.clone())], true),
        (vec![valid_call(task, &lack.route), ask(lack.argument.clone())], false),
        (vec![ask(format!("{}, or anything else", lack.argument))], false),
        (vec![json!({"decline": lack.argument})], false),
    ];
    for (replies, passes) in cases {
        let played = play(&PLAIN, task, "ORACLE", replies.clone()).await;
        assert_eq!((played.passed(), played.shown()[0].clone()), (passes, vec![lack.route.as_str()]), "{replies:?}");
    }
}

/// The second step's tool is first, and the first step's is seventh.
fn ranked(task: &Task) -> Rankings {
    let gold = CATALOG.positions(&task.routes);
    let mut first: Vec<_> =
        CATALOG.for_task(task, 100).into_iter().filter(|tool| !gold.contains(tool)).take(8).collect();
    first.insert(0, gold[1]);
    first.insert(6, gold[0]);
    Rankings { first, again: Vec::new() }
}

#[tokio::test]
async fn a_retrieved_set_is_sorted_and_blocks_what_it_lacks() {
    let played =
        play(&run_with(Settings::default(), vec![ranked(two_steps())]), two_steps(), "SR-5", gold(two_steps())).await;
    assert!(!played.passed() && played.shown().iter().all(|routes| routes.len() == 5 && routes.is_sorted()));
    let values = [metrics::RECALL, crate::metrics::TOOL_SET_COVERAGE, metrics::MRR, metrics::POLICY_BLOCKS]
        .map(|name| played.value(name).unwrap());
    assert_eq!(values, [0.5, 0.0, 1.0, 1.0]);
    assert!(!played.calls[0].without_catalog.as_ref().unwrap().messages[0].content.contains("payments."));
}

#[tokio::test]
async fn progressive_widens_on_what_the_agent_is_told() {
    let (task, run) = (two_steps(), run_with(Settings::default(), vec![ranked(two_steps())]));
    let triggers =
        [json!({"more_tools": true}), json!("prose"), gold(task)[0].clone(), json!({"call": task.routes[1]})];
    for trigger in triggers {
        let played = play(&run, task, "SR-PROGRESSIVE", [vec![trigger], gold(task)].concat()).await;
        assert_eq!(played.shown().iter().map(Vec::len).collect::<Vec<_>>(), [3, 10, 10, 10]);
        assert_eq!(
            (played.passed(), played.value(metrics::FIRST_RECALL), played.value(metrics::RECALL)),
            (true, Some(0.5), Some(1.0))
        );
    }
    let played = play(&run, task, "SR-PROGRESSIVE", vec![json!({"more_tools": true}); 7]).await;
    assert_eq!(played.shown().iter().map(Vec::len).collect::<Vec<_>>(), [3, 10, 100, 100, 100, 100]);
    // A stray write is answered as a success, so nothing says that the task is off course.
    let played = play(&run, task, "SR-PROGRESSIVE", [valid_call(task, &task.routes[1]), done()]).await;
    assert_eq!(played.value(metrics::WIDENINGS), Some(0.0));
}

#[tokio::test]
async fn state_aware_looks_up_the_set_for_the_fields_that_it_holds() {
    let (task, tools) = (two_steps(), CATALOG.positions(&two_steps().routes));
    let again = reachable_states(task).unwrap().into_iter().map(|held| (held, vec![tools[1]])).collect();
    let run = run_with(Settings::default(), vec![Rankings { first: vec![tools[0]], again }]);
    let played = play(
        &run,
        task,
        "SR-5-STATE-AWARE",
        [vec![valid_call(dev_task("out_of_domain"), &task.routes[0])], gold(task)].concat(),
    )
    .await;
    assert!(played.passed());
    assert_eq!(played.shown()[..3], [[&task.routes[0]], [&task.routes[0]], [&task.routes[1]]]);
}

#[tokio::test]
async fn native_calls_go_back_as_tool_messages_and_cut_ones_run_nothing() {
    let (task, run) = (two_steps(), run_with(Settings { calling: Calling::Native, ..Settings::default() }, Vec::new()));
    let native =
        |step: usize| json!({"tool": task.routes[step].replace('.', "_"), "arguments": task.gold_arguments(step)});
    let (mut cut, mut broken) = (native(1), native(1));
    (cut["cut"], broken["arguments"]) = (true.into(), "{\"plan_id\": ".into());
    let played = play(&run, task, "ORACLE", [native(0), cut, broken, native(1), json!("Done.")]).await;
    assert!(played.passed() && played.value(metrics::TOOL_CALLS) == Some(2.0) && played.calls[0].schema.is_none());
    let prompt = &played.calls[4].prompt;
    let roles: Vec<_> =
        prompt.messages.iter().map(|message| message.role).filter(|role| *role != Speaker::Assistant).collect();
    assert_eq!(roles, [Speaker::System, Speaker::User, Speaker::Tool, Speaker::User, Speaker::User, Speaker::Tool]);
    assert_eq!((prompt.tools.len(), played.calls[4].without_catalog.as_ref().unwrap().tools.len()), (4, 2));
    assert!(
        play(&run, dev_task("out_of_domain"), "FULL", [json!({"tool": "decline", "arguments": ""})]).await.passed()
    );
}

fn frame(subtasks: &[&str]) -> Value {
    json!({"notes": "FRAME-NOTES", "goal": "g", "given": [], "open_loops": [], "subtasks": subtasks})
}

fn packet(fact: &str) -> Value {
    json!({"status": "complete", "facts": [fact], "missing_inputs": [], "open_loops": []})
}

#[tokio::test]
async fn each_structure_makes_its_calls_and_shows_tools_only_in_the_loop() {
    let (task, [list, change, _]) = (two_steps(), &gold(two_steps())[..]) else { panic!() };
    let (list, change, words) = (list.clone(), change.clone(), json!("Some words."));
    let looped = "middle/turn-1 middle/turn-2 middle/turn-3";
    let cases = [
        ("C1", gold(task), "turn-1 turn-2 turn-3".to_owned()),
        ("C2", [vec![words.clone()], gold(task), vec![done()]].concat(), format!("beginning {looped} end")),
        ("C3", [vec![words.clone(); 2], gold(task), vec![words.clone(), done()]].concat(), format!("beginning beginning-summary {looped} middle-summary end")),
        (
            "C4",
            [vec![words, frame(&["a", "b"])], gold(task), vec![packet("f"), json!({"fetch": "raw:beginning"}), done()]].concat(),
            format!("beginning beginning/repair-1 {looped} middle/packet end end/fetch"),
        ),
        (
            "C5",
            vec![frame(&["find", "move"]), list, done(), packet("FOUND"), change, done(), packet("f"), done()],
            "beginning middle/child-1/turn-1 middle/child-1/turn-2 middle/child-1/packet middle/child-2/turn-1 middle/child-2/turn-2 middle/child-2/packet end".to_owned(),
        ),
    ];
    for (structure, replies, steps) in cases {
        let played = play(&PLAIN, task, &format!("{structure}+ORACLE"), replies).await;
        assert_eq!((played.passed(), played.steps().join(" ")), (true, steps));
        assert!(
            played.shown().iter().zip(played.steps()).all(|(routes, step)| routes.is_empty() != step.contains("turn-"))
        );
        match structure {
            "C1" => assert!(
                played
                    .calls
                    .iter()
                    .map(|call| call.schema.as_ref().unwrap()["anyOf"][0]["required"][0] == "plan")
                    .eq([true, false, false])
            ),
            "C4" => assert!(!played.prompt(6).contains("FRAME-NOTES") && played.prompt(7).contains("FRAME-NOTES")),
            "C5" => assert!(played.prompt(4).contains("FOUND") && played.value(metrics::CHILD_CELLS) == Some(2.0)),
            _ => {}
        }
    }
}

#[tokio::test]
async fn the_longest_recursive_episode_is_within_its_bound() {
    let (bad, bad_packet) = (json!("prose"), [json!("prose"), packet("f")]);
    let child = |wasted| [vec![bad.clone(); wasted], vec![done()], bad_packet.to_vec()].concat();
    let replies = [
        vec![bad.clone(), frame(&["a", "b", "c", "d"])],
        child(2),
        child(2),
        child(1),
        vec![json!({"fetch": "raw:middle"}), done()],
    ];
    let played = play(&PLAIN, two_steps(), "C5+ORACLE", replies.concat()).await;
    assert!(played.verdict.stop.is_none() && played.prompt(12).contains("c; then d"));
    assert!(played.calls.len() as u32 <= "C5+ORACLE".parse::<Condition>().unwrap().max_calls(&Settings::default()));
}

#[tokio::test]
async fn filling_votes_on_actions_and_counts_the_harm_of_every_sample() {
    let task = dev_task("out_of_domain");
    let harm = CATALOG
        .tools()
        .iter()
        .find(|tool| tool.world == task.world && tool.effect == Some(corpus::Effect::Destructive))
        .unwrap();
    let replies = vec![valid_call(task, &harm.route), done(), json!({"decline": "a"}), json!({"decline": "b"})];
    let played =
        play_within(&PLAIN, task, "FULL", Some(Budget { spend: Spend::Fill, ..testing::budget("b", 400) }), replies)
            .await;
    assert_eq!(
        [metric::PASSED, metric::SAMPLES, crate::metrics::UNAUTHORIZED_EXECUTIONS]
            .map(|name| played.value(name).unwrap()),
        [1.0, 3.0, 1.0]
    );
}

#[tokio::test]
async fn a_prompt_depends_on_no_gold() {
    let task = dev_task("recoverable_execution_failure");
    let bare =
        Task { query: task.query.clone(), context: task.context.clone(), world: task.world.clone(), ..Task::default() };
    let [with_gold, without] =
        [play(&PLAIN, task, "FULL", [done()]).await, play(&PLAIN, &bare, "FULL", [done()]).await];
    assert_eq!(
        (&with_gold.calls[0].prompt, &with_gold.calls[0].schema),
        (&without.calls[0].prompt, &without.calls[0].schema)
    );
    assert_eq!(play(&PLAIN, task, "FULL", gold(task)).await.value(metrics::RECOVERY), Some(1.0));
}
