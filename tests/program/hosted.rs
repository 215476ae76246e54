//! Default studies on stand-ins for hosted services.

use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use crate::support::endpoint::{Endpoint, completion, with_field};
use crate::support::hosted::{Service, StandIn};
use crate::support::machine::Machine;
use crate::support::studies::{append_to_study, copy_cases, echo_tasks, ordinary_study};

/// Each with a model's id, and whether that is sent a temperature. An id of no known service leaves all to the probe.
const SERVICES: [(Service, &str, bool); 12] = [
    (Service::OpenAi, "gpt-5.6", false),
    (Service::OpenAiChat, "gpt-5", false),
    (Service::Anthropic, "claude-opus-5", false),
    (Service::AnthropicChat, "claude-opus-4-5", true),
    (Service::Gemini, "gemini-3-pro", true),
    (Service::Mistral, "mistral-large-latest", true),
    (Service::DeepSeek, "deepseek-v4-pro", false),
    (Service::OpenAi, "ours", false),
    (Service::AnthropicChat, "ours", true),
    (Service::Gemini, "ours", true),
    (Service::Mistral, "ours", true),
    (Service::DeepSeek, "ours", true),
];
const TOOL_USE: &str =
    "suite = \"heldout\"\nconditions = [\"FULL\", \"C4+FULL\"]\ncatalog_sizes = [\"all\"]\ntasks.source = \"tickets\"";

/// The file ends within `[model.runtime]`.
fn study(keys: &str, id: &str, url: &str) -> Machine {
    let machine = Machine::new();
    copy_cases(&machine);
    machine.write("tasks.jsonl", echo_tasks(40));
    machine.write(
        "study.toml",
        format!(
            "name = \"hosted\"\n{keys}\n[model]\nid = \"{id}\"\n[model.runtime]\nkind = \"openai\"\nurl = \"{url}\"\n"
        ),
    );
    machine
}

fn plain(id: &str, url: &str) -> Machine {
    study("tasks.source = \"tasks.jsonl\"", id, url)
}

fn finished_rows(machine: &Machine) -> Vec<Value> {
    machine.ok("run study.toml --out out");
    let rows = machine.rows("out");
    assert!(rows.iter().all(|row| row["outcome"] == "completed"), "{rows:?}");
    rows
}

#[test]
fn plain_tasks_run_and_the_receipt_claims_only_what_was_sent() {
    for (service, id, takes_temperature) in SERVICES {
        let stand_in = StandIn::start(service);
        let machine = plain(id, &stand_in.url);
        assert!(
            finished_rows(&machine).iter().all(|row| row["passed"] == true && row["input_tokens_total"] == 10_000),
            "{service:?} {id}"
        );
        let receipt: Value = serde_json::from_str(&machine.read("out/receipt.json")).unwrap();
        let answered = stand_in.answered.lock().unwrap();
        let sent = &answered.last().unwrap().2;
        assert_eq!(
            receipt["model_and_runtime"][0]["temperature"],
            json!(takes_temperature.then_some(0.0)),
            "{service:?} {id}"
        );
        assert_eq!(sent["temperature"], json!(takes_temperature.then_some(0.0)));
        let has_seed = sent["seed"].is_u64() || sent["random_seed"].is_u64();
        assert_eq!(receipt["limitations"].to_string().contains("no seed"), !has_seed, "{service:?} {id}");
        assert!(answered.len() <= 40 + 3 && (has_seed || service != Service::Mistral));
        machine.ok("verify out");
    }
}

#[test]
fn tool_use_runs_with_schemas_and_with_native_calls_whose_reasoning_comes_back() {
    for (service, id, _) in SERVICES {
        let stand_in = StandIn::start(service);
        let rows = finished_rows(&study(TOOL_USE, id, &stand_in.url));
        assert_eq!(rows[0]["unparsable_rate"], 0.0, "{service:?} {id}");
        let rows = finished_rows(&study(&format!("{TOOL_USE}\nprotocol.calling = \"native\""), id, &stand_in.url));
        assert_eq!((&rows[0]["tool_calls"], &rows[0]["passed"]), (&json!(2), &json!(true)), "{service:?} {id}");
    }
}

#[test]
fn the_built_in_suites_schemas_are_taken_by_strict_modes() {
    // The stand-in gives every short prompt the same count, which looks like a server that cuts them.
    let filters = ", families = [\"synthesis\", \"planning\"], tiers = [\"frontier\"]";
    for (service, id) in [(Service::OpenAi, "gpt-5.6"), (Service::Anthropic, "claude-opus-5")] {
        let stand_in = StandIn::start(service);
        for keys in [
            "suite = \"tsp\"\nconditions = [\"C0\", \"C4\"]",
            "suite = \"heldout\"\nconditions = [\"FULL\"]\ncatalog_sizes = [100]",
        ] {
            let machine = study(
                &format!("{keys}\ntasks = {{ source = \"builtin:dev\", limit = 5{filters} }}"),
                id,
                &stand_in.url,
            );
            if keys.contains("heldout") {
                machine.edit("study.toml", filters, "");
            }
            finished_rows(&machine);
        }
    }
}

#[test]
fn a_run_that_is_out_of_credit_burns_no_row_and_ends_once_topped_up() {
    for (service, id, _) in &SERVICES[..7] {
        let stand_in = StandIn::start(*service);
        let machine = plain(id, &stand_in.url);
        stand_in.credit.store(12, Ordering::Relaxed);
        machine.run("run study.toml --out out").exits(1).says("balance");
        assert!(machine.rows("out").iter().all(|row| row["outcome"] != "error"));
        stand_in.credit.store(i64::MAX, Ordering::Relaxed);
        assert_eq!(finished_rows(&machine).len(), 40);
    }
}

#[test]
fn a_limit_on_tools_is_found_before_any_row() {
    for (service, id) in [(Service::OpenAi, "gpt-5.6"), (Service::Mistral, "ours")] {
        let stand_in = StandIn::start(service);
        let machine = study(
            "suite = \"heldout\"\nconditions = [\"FULL\"]\ntasks = { source = \"builtin:dev\", limit = 2 }\nprotocol.calling = \"native\"",
            id,
            &stand_in.url,
        );
        assert_eq!(machine.ok("plan study.toml").stderr.contains("OpenAI takes 128"), id != "ours");
        machine.run("run study.toml --out out").exits(2).says("with 502 tools");
        assert!(!machine.path("out").exists());
    }
}

#[test]
fn an_id_and_a_key_are_enough_and_the_cache_is_priced() {
    for (service, id, maker) in
        [(Service::OpenAi, "gpt-5.6", "OPENAI"), (Service::Anthropic, "claude-opus-5", "ANTHROPIC")]
    {
        let (stand_in, mut machine) = (StandIn::start(service), Machine::new());
        machine.write("tasks.jsonl", echo_tasks(1));
        machine.write("study.toml", format!("name = \"n\"\ntasks.source = \"tasks.jsonl\"\nmodel.id = \"{id}\"\n"));
        machine.set_variable(&format!("{maker}_BASE_URL"), &stand_in.url);
        machine.set_variable(&format!("{maker}_API_KEY"), "");
        machine.run("run study.toml --out out").exits(2).says(&format!("{maker}_API_KEY is not set"));

        machine.set_variable(&format!("{maker}_API_KEY"), "the-key");
        machine.set_variable("TEAM", "a-team-that-stays-unnamed");
        append_to_study(
            &machine,
            "[model.runtime]\nprice_per_million_tokens = { input = 100, output = 0 }\nheaders.X-Team = \"TEAM\"\nbody.service_tier = \"flex\"",
        );
        assert!(
            (finished_rows(&machine)[0]["estimated_cost_usd"].as_f64().unwrap() - (0.2 + 0.06 + 0.25)).abs() < 1e-9
        );
        let (_, headers, body) = stand_in.answered.lock().unwrap().pop().unwrap();
        assert!(
            headers["authorization"] == "Bearer the-key"
                && headers["x-team"] == "a-team-that-stays-unnamed"
                && body["service_tier"] == "flex"
        );
        assert!(
            machine.read("out/receipt.json").contains("flex") && !machine.read("out/receipt.json").contains("unnamed")
        );

        // The service's key is not sent to another URL unasked.
        append_to_study(&machine, &format!("url = \"{}\"", stand_in.url));
        machine.ok("run study.toml --out other");
        assert!(!stand_in.answered.lock().unwrap().pop().unwrap().1.contains_key("authorization"));
    }
}

#[test]
fn a_filter_or_a_refusal_is_a_result_that_is_paid_for_once() {
    let endpoint = Endpoint::start(|call| match call.task() {
        0 => (200, json!({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]})),
        1 => (400, json!({"error": {"code": "content_filter", "message": "The prompt was filtered."}})),
        _ => with_field(
            completion(""),
            &["choices"],
            json!([{"message": {"content": null, "refusal": "I would rather not."}, "finish_reason": "stop"}]),
        ),
    });
    let machine = ordinary_study(&endpoint.url, 3, "");
    assert!(finished_rows(&machine).iter().all(|row| row["passed"] == false && row["refusal_rate"] == 1.0));
    assert_eq!(endpoint.calls().len(), 3);
    for (row, words) in ["PROHIBITED_CONTENT", "was filtered", "rather not"].into_iter().enumerate() {
        machine.ok(&format!("show out {row}")).prints(words);
    }
}
