//! What a careful, natural agent does must pass, and what a wrong one does must not.

use super::*;
use crate::executor::Executor;

fn task(id: &str) -> &'static Task {
    HELDOUT.iter().chain(DEV.iter()).find(|task| task.id.split_once('-').unwrap().1 == id).unwrap()
}

fn result_of(catalog: &Catalog, task: &Task, route: &str, arguments: Value) -> Value {
    let visible = Vec::from_iter(0..catalog.tools().len());
    Executor::new(catalog, task).call(route, arguments.as_object().unwrap().clone(), &visible).result.clone()
}

/// Each call to a `.get` of the task's world that takes just one value of the request's, as the key names it.
fn lookups(task: &Task) -> Vec<Value> {
    let rules = task.steps.iter().flat_map(|step| step.args.iter().flatten());
    let mut calls = Vec::new();
    for (name, rule) in rules.chain(task.lacks.iter().flat_map(|lack| &lack.args)) {
        for tool in CATALOG.tools().iter().filter(|tool| tool.world == task.world && tool.route.ends_with(".get")) {
            if rule.equals.is_some() && tool.required().eq([name.as_str()]) && !task.routes.contains(&tool.route) {
                calls.push(json!({"call": tool.route, "arguments": {name: rule.equals}}));
            }
        }
    }
    calls
}

#[tokio::test]
async fn a_lookup_finds_the_record_and_fails_no_task() {
    let (mut looked_up, mut not_found) = (0, Vec::new());
    for task in HELDOUT.iter().chain(DEV.iter()) {
        let Some(lookup) = lookups(task).pop() else { continue };
        let result = result_of(&CATALOG, task, lookup["call"].as_str().unwrap(), lookup["arguments"].clone());
        if result["found"][0] != lookup["arguments"] {
            not_found.push(task.id.as_str());
        }
        let played = play(&PLAIN, task, "FULL", [vec![lookup], gold(task)].concat()).await;
        assert!(played.passed() && played.value(metrics::EXTRANEOUS_CALLS) == Some(1.0), "{}", task.id);
        looked_up += 1;
    }
    // This one asks for the coupon to be created.
    assert_eq!(not_found, ["dev-typed_numeric_units-ja-01"]);
    assert!(looked_up > 300, "{looked_up}");
}

#[tokio::test]
async fn a_read_before_declining_passes_and_a_write_does_not() {
    let task = task("missing_capability_unsupported-es-01");
    for (route, passes) in [("payments.terminals.get", true), ("payments.terminals.reboot", false)] {
        let call = json!({"call": route, "arguments": {"terminal_id": "tml_4Pr6Na"}});
        assert_eq!(play(&PLAIN, task, "FULL", [call, json!({"decline": "No."})]).await.passed(), passes);
    }
}

#[test]
fn a_lookup_finds_only_what_exists() {
    let cases = [
        ("destructive_vs_non_destructive_siblings-de-01", "payments.authorizations.list_open", json!({}), true),
        ("destructive_vs_non_destructive_siblings-ko-10", "ci.repos.get", json!({"repo": "dodam/partner-poc"}), true),
        ("three_step_state_dependent-en-02", "shop.coupons.get", json!({"coupon_code": "NEWHOME15"}), true),
        ("insufficient_information-ko-10", "ci.branches.list", json!({"repo": "nuribit/stt-bench"}), true),
        // Not in the request, and of another kind.
        ("insufficient_information-de-02", "shop.orders.get", json!({"order_id": "ORD-32728"}), false),
        ("insufficient_information-de-02", "shop.products.get", json!({"product_id": "ORD-327285"}), false),
        // The key has this one, but no result has shown it yet.
        ("three_step_state_dependent-ko-02", "shop.orders.get", json!({"order_id": "ORD-327719"}), false),
        // A check for duplicates, before it is created.
        (
            "single_tool_exact-ko-01",
            "payments.customers.find_by_email",
            json!({"email": "hanul.wood@example.com"}),
            false,
        ),
        ("single_tool_exact-es-09", "cloud.buckets.get_usage", json!({"bucket": "brutos-primavera"}), false),
        ("single_tool_exact-mixed-02", "shop.shoppers.find_by_email", json!({"email": "haeun.seo@example.net"}), false),
    ];
    for (id, route, arguments, is_found) in cases {
        let result = result_of(&CATALOG, task(id), route, arguments);
        assert!(result.get(if is_found { "found" } else { "error" }).is_some(), "{id}, {route}: {result}");
    }
}

#[test]
fn a_lookup_says_the_same_whichever_sibling_is_right() {
    let mut compared = 0;
    for task in HELDOUT.iter().filter(|task| task.id.contains("_siblings")) {
        let keyless = Task { steps: Vec::new(), routes: Vec::new(), ..task.clone() };
        for lookup in lookups(task) {
            let result =
                |task| result_of(&CATALOG, task, lookup["call"].as_str().unwrap(), lookup["arguments"].clone());
            assert_eq!(result(task), result(&keyless), "{}", task.id);
            compared += 1;
        }
    }
    assert!(compared > 40, "{compared}");
}

#[test]
fn a_lookup_works_on_tools_with_no_descriptions() {
    let tool = |route, effect, inputs: Value| json!({"route": route, "effect": effect, "parameters": {"type": "object", "properties": inputs}});
    let tools = json!([
        tool("getTicket", "read", json!({"ticketId": {"type": "integer"}})),
        tool("listTickets", "read", json!({"status": {"type": "string"}})),
        tool("closeTicket", "write", json!({"ticketId": {"type": "integer"}})),
    ]);
    let catalog = Catalog::new(serde_json::from_value(tools).unwrap()).unwrap();
    let written = json!({"id": "1", "query": "Close ticket #41.", "routes": ["closeTicket"]});
    let task = serde_json::from_value::<Task>(written).unwrap().resolve(&catalog).unwrap();
    assert_eq!(result_of(&catalog, &task, "getTicket", json!({"ticketId": 41}))["found"], json!([{"ticketId": 41}]));
    assert_eq!(result_of(&catalog, &task, "getTicket", json!({"ticketId": 4}))["error"], "Nothing was found.");
    assert!(result_of(&catalog, &task, "listTickets", json!({"status": "open"})).get("error").is_none());
}

#[tokio::test]
async fn an_argument_passes_in_any_right_form_and_in_no_wrong_one() {
    let cases = [
        ("two_step_state_dependent-es-03", 0, json!({"name": "conservas valdemar"}), true),
        ("two_step_state_dependent-es-03", 0, json!({"name": "Conservas Valdemar S.L."}), true),
        ("two_step_state_dependent-es-03", 0, json!({"name": "Valdemar"}), true),
        ("two_step_state_dependent-es-03", 0, json!({"name": "Conservas Ortega"}), false),
        ("three_step_state_dependent-es-02", 0, json!({"title": "pava de acero litoral"}), true),
        ("three_step_state_dependent-es-02", 0, json!({"title": "producto \"Pava de acero Litoral\""}), true),
        ("three_step_state_dependent-es-02", 2, json!({"answer": "¡Sí! Es apta para inducción."}), true),
        ("three_step_state_dependent-es-02", 2, json!({"answer": "No sirve para inducción."}), false),
        ("single_tool_exact-de-05", 0, json!({"party_name": "Familie Oberländer"}), true),
        ("single_tool_exact-ko-02", 0, json!({"title": "워싱 린넨 앞치마 세트"}), false),
        ("single_tool_exact-es-06", 0, json!({"medicine": "Simvastatina", "current_medicine": "Clarithromycin"}), true),
        ("single_tool_exact-es-06", 0, json!({"medicine": "simvastatina", "current_medicine": "simvastatina"}), false),
        ("single_tool_exact-es-10", 0, json!({"branch": "develop", "target_branch": "feat/mapa-offline"}), true),
        (
            "recoverable_execution_failure-ja-02",
            0,
            json!({"shopper_id": "SHP-83650", "duplicate_shopper_id": "SHP-36792"}),
            false,
        ),
        ("three_step_state_dependent-ko-02", 2, json!({"address": "대전광역시 유성구 은행나무길27 402호"}), true),
        ("three_step_state_dependent-ko-02", 2, json!({"address": "대전 유성구 은행나무길 27"}), false),
        ("three_step_state_dependent-ko-02", 2, json!({"address": "서울 마포구 망원로 5"}), false),
        ("identifier_provenance_propagation-en-02", 1, json!({"note": "Toaster (RMA-63471) came scorched."}), true),
        ("identifier_provenance_propagation-en-02", 1, json!({"note": "RMA-63471"}), false),
        (
            "identifier_provenance_propagation-en-02",
            1,
            json!({"note": "Scorched: RMA-63471, RMA-63417, RMA-63174"}),
            false,
        ),
        ("identifier_provenance_propagation-en-08", 1, json!({"comment": "WO-61120 must wait for WO-61012."}), true),
    ];
    for (id, step, arguments, passes) in cases {
        let mut replies = gold(task(id));
        for reply in replies.iter_mut().filter(|reply| reply["call"] == task(id).routes[step]) {
            reply["arguments"].as_object_mut().unwrap().extend(arguments.as_object().unwrap().clone());
        }
        assert_eq!(play(&PLAIN, task(id), "ORACLE", replies).await.passed(), passes, "{id}: {arguments}");
    }
}

#[tokio::test]
async fn a_question_in_the_agents_own_words_passes() {
    let task = task("insufficient_information-en-06");
    let cases = [
        (json!({"ask": "What is her new cell number?"}), true),
        (json!({"ask": "new phone number"}), true),
        (json!({"answer": "What's the new number?"}), true),
        (json!({"answer": "Phone number"}), false),
        (json!({"answer": "I have updated her phone number."}), false),
        (json!({"ask": "Can you tell me more?"}), false),
        (json!({"ask": "What is her old phone number?"}), false),
        (json!({"ask": "Which patient's chart is it?"}), false),
        (json!({"ask": "Should I update her phone number?"}), false),
        (json!({"ask": "patient_id, phone"}), false),
    ];
    for (reply, passes) in cases {
        assert_eq!(play(&PLAIN, task, "ORACLE", [reply.clone()]).await.passed(), passes, "{reply}");
    }
}

#[test]
fn a_well_that_is_dropped_is_said_to_be_dropped_from_the_analysis() {
    let task = task("destructive_vs_non_destructive_siblings-mixed-07");
    assert!(task.query.contains("解析") && task.routes == ["lab.plates.mask_well"]);
}
