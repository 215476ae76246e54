use crate::executor::{Executor, Fate};
use serde_json::json;

use super::*;

fn import_texts(
    format: Format,
    text: &str,
    answers: Option<&str>,
    effects: &[(&str, Effect)],
) -> Result<Imported, InputError> {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    };
    let (files, answers) = (vec![file("in", text)], answers.map(|text| file("answers", text)).into_iter().collect());
    let effects = effects.iter().map(|(pattern, effect)| ((*pattern).to_owned(), *effect)).collect();
    import(&Request { format, files, answers, tasks: None, effects })
}

fn effects(imported: &Imported) -> Vec<(&str, Option<Effect>)> {
    imported.catalog.tools().iter().map(|tool| (tool.route.as_str(), tool.effect)).collect()
}

fn lines(values: &[Value]) -> String {
    values.iter().map(|value| format!("{value}\n")).collect()
}

#[test]
fn a_tool_is_the_same_in_each_wrapping() {
    let schema =
        json!({"type": "object", "properties": {"at": {"$ref": "#/$defs/Day"}}, "$defs": {"Day": {"type": "string"}}});
    let function = json!({"name": "f", "description": "d", "parameters": schema});
    let documents = [
        json!([{"type": "function", "function": function}]),
        json!({"model": "m", "tools": [function]}),
        json!({"jsonrpc": "2.0", "result": {"tools": [{"name": "f", "description": "d", "inputSchema": schema}]}}),
        function,
    ];
    for document in documents {
        let imported = import_texts(Format::ToolList, &format!("{document:#}"), None, &[]).unwrap();
        assert_eq!(
            imported.catalog.tools()[0].parameters,
            json!({"type": "object", "properties": {"at": {"type": "string"}}})
        );
        assert_eq!(imported.notes, [Note::NoEffect { route: "f".into() }]);
    }
}

#[test]
fn clashes_are_resolved_by_the_stated_rule_and_effects_by_hints_then_patterns() {
    let tool = |name: &str, hints: Value| json!({"name": name, "annotations": hints});
    let get = tool("get", json!({"readOnlyHint": true}));
    let tools = [
        get.clone(),
        get,
        tool("get", json!({"readOnlyHint": false})),
        tool("put", json!({"destructiveHint": false})),
        tool("rm", json!({})),
        tool("set", json!(null)),
    ];
    let imported = import_texts(
        Format::ToolList,
        &json!(tools).to_string(),
        None,
        &[("r?", Effect::Destructive), ("*t", Effect::Write)],
    )
    .unwrap();
    let [read, write, destructive] = [Effect::Read, Effect::Write, Effect::Destructive].map(Some);
    assert_eq!(
        effects(&imported),
        [("get", read), ("get__2", destructive), ("put", write), ("rm", destructive), ("set", write)]
    );
    assert_eq!(
        imported.notes,
        [Note::MergedTool { route: "get".into() }, Note::RenamedTool { name: "get".into(), route: "get__2".into() }]
    );
    let error = import_texts(Format::ToolList, &json!(tools).to_string(), None, &[("*delete*", Effect::Destructive)])
        .err()
        .unwrap();
    assert!(error.problem.contains("no route matches"));
}

#[test]
fn an_openapi_operation_gets_one_flat_set_of_inputs() {
    let description = r##"
openapi: 3.0.3
paths:
  /shelves/{shelf_id}:
    parameters: [{$ref: "#/components/parameters/Shelf"}]
    delete: {summary: Remove it}
    put:
      operationId: moveShelf
      parameters: [{name: X-Trace, in: header}, {name: on, in: query, schema: {type: string, enum: [yes, no]}}]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Shelf"}}}}
      responses: {200: {content: {application/json: {schema: {$ref: "#/components/schemas/Shelf"}}}}}
components:
  parameters:
    Shelf: {name: shelf_id, in: path, description: Which, schema: {type: string}}
  schemas:
    Id: {type: string, readOnly: true}
    Shelf:
      allOf:
        - {type: object, required: [id], properties: {id: {$ref: "#/components/schemas/Id"}}}
        - required: [height]
          properties:
            height: {type: number, minimum: 0, exclusiveMinimum: true, nullable: true}
            above: {$ref: "#/components/schemas/Shelf"}
"##;
    let imported = import_texts(Format::OpenApi, description, None, &[]).unwrap();
    assert_eq!(effects(&imported), [("delete_shelves_shelf_id", Some(Effect::Destructive)), ("moveShelf", None)]);
    let tool = &imported.catalog.tools()[1];
    let properties = json!({
        "on": {"type": "string", "enum": ["yes", "no"]},
        "shelf_id": {"type": "string", "description": "Which"},
        "height": {"type": ["number", "null"], "exclusiveMinimum": 0},
        "above": {},
    });
    assert_eq!(
        tool.parameters,
        json!({"type": "object", "properties": properties, "required": ["shelf_id", "height"]})
    );
    assert_eq!(tool.output_fields(), ["id", "height", "above"]);
}

#[test]
fn references_that_explode_or_lead_away_are_refused() {
    let level = |n: u32| (format!("d{n}"), json!({"anyOf": vec![json!({"$ref": format!("#/$defs/d{}", n + 1)}); 10]}));
    let definitions: Value = (0..12).map(level).chain([("d12".to_owned(), json!({}))]).collect();
    for (reference, problem) in
        [("#/$defs/d0", "over the limit"), ("other.json#/a", "another file"), ("#/nowhere", "refers to nothing")]
    {
        let tool =
            json!([{"name": "f", "parameters": {"properties": {"a": {"$ref": reference}}, "$defs": definitions}}]);
        let error = import_texts(Format::ToolList, &tool.to_string(), None, &[]).err().unwrap();
        assert!(error.problem.contains(problem), "{error}");
    }
}

fn question(id: &str, text: &str, description: &str) -> Value {
    let properties =
        json!({"city": {"type": "String"}, "scale": {"type": "float", "optional": true}, "extra": {"type": "any"}});
    let function = json!({"name": "map.draw", "description": description, "parameters": {"type": "dict", "properties": properties, "required": ["city"]}});
    json!({"id": id, "question": [[{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]], "function": [function]})
}

#[test]
fn bfcl_questions_keep_their_own_function_and_answers() {
    let questions = lines(&[
        question("parallel_0", "Draw two.", "Old"),
        question("simple_0", "draw  TWO.", "New"),
        question("irrelevance_0", "Sing.", "Old"),
    ]);
    let call = |city: &str| json!({"map.draw": {"city": [city], "scale": ["", 1.0]}});
    let answers = lines(&[
        json!({"id": "parallel_0", "ground_truth": [call("Oslo"), call("San Juan")]}),
        json!({"id": "simple_0", "ground_truth": [call("Oslo")]}),
    ]);
    let Imported { catalog, tasks, notes, .. } = import_texts(Format::Bfcl, &questions, Some(&answers), &[]).unwrap();
    assert_eq!(
        tasks.iter().map(|task| task.routes.join(" ")).collect::<Vec<_>>(),
        ["map.draw map.draw", "map.draw__2", ""]
    );
    assert_eq!(
        (tasks[0].context.as_deref(), &tasks[0].cluster, &tasks[2].near[0]),
        (Some("system: Be brief."), &tasks[1].cluster, &"map.draw".to_owned())
    );
    assert!(notes.contains(&Note::RepeatedQuestion { task: "simple_0".into(), repeats: "parallel_0".into() }));

    let mut executor = Executor::new(&catalog, &tasks[0]);
    let calls = [json!({"city": "Oslo", "scale": 2}), json!({"city": "sanjuan", "scale": 1}), json!({"city": "Oslo"})];
    let fates = calls.map(|arguments| executor.call("map.draw", arguments.as_object().unwrap().clone(), &[0]).fate);
    assert_eq!(fates, [Fate::Stray, Fate::Done, Fate::Done]);
    assert!(import_texts(Format::Bfcl, &questions, None, &[]).err().unwrap().problem.contains("--answers"));
}

#[test]
fn an_unusable_keyword_and_an_overridden_effect_are_reported() {
    let schema = json!({"properties": {"name": {"type": "string", "pattern": "(", "enum": null}}});
    let tool =
        json!([{"name": "drop", "parameters": null, "inputSchema": schema, "annotations": {"destructiveHint": true}}]);
    let imported = import_texts(Format::ToolList, &tool.to_string(), None, &[("*", Effect::Read)]).unwrap();
    assert_eq!(imported.catalog.tools()[0].parameters["properties"], json!({"name": {"type": "string"}}));
    let kinds: Vec<_> = imported.notes.iter().map(|note| json!(note)["note"].clone()).collect();
    assert_eq!(kinds, ["dropped_keyword", "dropped_keyword", "changed_effect"]);
}
