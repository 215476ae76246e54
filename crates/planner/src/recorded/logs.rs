//! Reads replies from JSON Lines, from lm-eval's samples, and from Inspect's logs in both formats.

use std::collections::{HashMap, HashSet};
use std::io::{Cursor, Read};
use std::path::Path;

use rtin_core::limits;
use rtin_eval::question::{SuppliedReply, letter};
use serde_json::{Value, json};

use crate::input::{InputError, decode, read_bytes};

/// One task's entry in a log, or one of its entries.
pub struct Entry {
    pub id: String,
    /// Its place among the task's entries.
    pub order: u64,
    pub replies: Vec<SuppliedReply>,
    /// The task as the log has it. Plain JSON Lines have none.
    pub task: Option<Value>,
    /// Texts of which one may be the task's input.
    pub texts: Vec<String>,
    /// Whether its reply is the likeliest option, and was not generated.
    pub is_ranked: bool,
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()),
        Value::Number(number) => Some(number.to_string().trim_end_matches(".0").to_owned()),
        _ => None,
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn plain(line: &Value) -> Result<Entry, String> {
    let id = scalar(line.get("id").unwrap_or(&line["task_id"])).ok_or("it has no `id`")?;
    let text = match line.get("reply").ok_or("it has no `reply`")? {
        Value::String(text) => text.clone(),
        // A conversation's last message is its reply.
        Value::Array(messages) => messages.last().and_then(|last| last["content"].as_str()).unwrap_or("").to_owned(),
        Value::Null => return Err("its `reply` is null; for a model that said nothing, write \"\"".into()),
        other => other.to_string(),
    };
    let is_cut_off = ["finish", "finish_reason"].iter().any(|key| line[key] == "length");
    let replies = vec![SuppliedReply { text, is_cut_off }];
    Ok(Entry {
        id,
        order: line["sample"].as_u64().unwrap_or(0),
        replies,
        task: None,
        texts: Vec::new(),
        is_ranked: false,
    })
}

fn of_lm_eval(line: &Value) -> Result<Entry, String> {
    let requests: Vec<&Value> = line["arguments"]
        .as_object()
        .into_iter()
        .flat_map(|all| all.values())
        .chain(items(&line["arguments"]))
        .collect();
    let argument =
        |request: &Value, position: usize| request.get(format!("arg_{position}")).unwrap_or(&request[position]).clone();
    let prompt = requests.first().and_then(|first| scalar(&argument(first, 0))).unwrap_or_default();
    let mut task = json!({"id": line["doc_id"], "input": prompt, "target": line["target"]});
    // IFEval and HumanEval keep what they are scored by in the record, and not in the target.
    let doc = &line["doc"];
    for (kind, fields) in [("instructions", ["instruction_id_list", "kwargs"]), ("code", ["entry_point", "test"])] {
        if fields.iter().chain(&["prompt"]).all(|field| !doc[field].is_null()) {
            task = json!({"id": line["doc_id"], "input": doc["prompt"], "match": kind, fields[0]: doc[fields[0]], fields[1]: doc[fields[1]]});
        }
    }
    let responses = &line["resps"];
    let is_ranked = responses[0][0].is_array();
    let mut replies: Vec<_> = items(&responses[0]).filter_map(Value::as_str).map(str::to_owned).collect();
    if is_ranked {
        let likelihoods: Option<Vec<f64>> =
            items(responses).map(|response| scalar(&response[0][0])?.parse().ok()).collect();
        let likelihoods = likelihoods
            .filter(|all| all.len() > 1)
            .ok_or("it holds neither a reply nor a likelihood for each option")?;
        let highest = likelihoods.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        replies.extend(
            likelihoods.iter().position(|found| *found == highest).map(|position| letter(position).to_string()),
        );
        task["choices"] = requests.iter().map(|request| scalar(&argument(request, 1))).collect();
        if let Some(position) = scalar(&line["target"]).and_then(|target| target.parse().ok()) {
            task["target"] = letter(position).to_string().into();
        }
    }
    let mut texts: Vec<_> = line["doc"]
        .as_object()
        .into_iter()
        .flat_map(|doc| doc.values())
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect();
    texts.push(prompt);
    let replies = replies.into_iter().map(|text| SuppliedReply { text, is_cut_off: false }).collect();
    Ok(Entry { id: scalar(&line["doc_id"]).unwrap_or_default(), order: 0, replies, task: Some(task), texts, is_ranked })
}

fn of_inspect(sample: &Value) -> Result<Entry, String> {
    let id = scalar(&sample["id"]).ok_or("a sample has no `id`")?;
    let choice = &sample["output"]["choices"][0];
    if !sample["error"].is_null() && choice.is_null() {
        return Err(format!("sample {id} ended in an error, and has no reply; retry it in Inspect"));
    }
    let text_of = |content: &Value| {
        let parts = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
        let texts = parts.iter().filter_map(|part| part.as_str().or(part["text"].as_str()));
        let resolved =
            |text| sample["attachments"][str::trim_start_matches(text, "attachment://")].as_str().unwrap_or(text);
        texts.map(resolved).collect::<Vec<_>>().join("\n")
    };
    let input = text_of(items(&sample["input"]).last().map_or(&sample["input"], |message| &message["content"]));
    let text = sample["output"]["completion"]
        .as_str()
        .map_or_else(|| text_of(&choice["message"]["content"]), |text| text_of(&text.into()));
    let is_cut_off = choice["stop_reason"] == "max_tokens" || choice["stop_reason"] == "model_length";
    Ok(Entry {
        task: Some(json!({"id": id, "input": input, "target": sample["target"], "choices": sample["choices"]})),
        id,
        order: sample["epoch"].as_u64().unwrap_or(0),
        replies: vec![SuppliedReply { text, is_cut_off }],
        texts: vec![input],
        is_ranked: false,
    })
}

fn samples_in_archive(bytes: Vec<u8>) -> Result<Vec<Value>, Box<dyn std::error::Error>> {
    let (mut archive, mut samples, mut room) =
        (zip::ZipArchive::new(Cursor::new(bytes))?, Vec::new(), limits::TASK_FILE_BYTES as u64);
    for position in 0..archive.len() {
        let (file, mut content) = (archive.by_index(position)?, Vec::new());
        if file.name_raw().starts_with(b"samples/") && !file.is_dir() {
            room -= file.take(room).read_to_end(&mut content)? as u64;
            samples.push(serde_json::from_str(&without_nan(str::from_utf8(&content)?))?);
        }
    }
    Ok(samples)
}

/// Python writes NaN, which JSON lacks.
fn without_nan(json: &str) -> String {
    json.replace("\": NaN", "\": null").replace("\":NaN", "\":null")
}

pub fn read(path: &Path) -> Result<Vec<Entry>, InputError> {
    let (bytes, refuse) =
        (read_bytes(path, limits::TASK_FILE_BYTES)?, |line, problem: String| InputError::new(path, line, problem));
    let from_samples = |samples: &[Value]| {
        samples.iter().map(|sample| of_inspect(sample).map_err(|problem| refuse(None, problem))).collect()
    };
    if bytes.starts_with(b"PK") {
        return from_samples(
            &samples_in_archive(bytes)
                .map_err(|error| refuse(None, format!("cannot be read as an Inspect log: {error}")))?,
        );
    }
    let text = without_nan(&decode(path, &bytes)?);
    let whole: Value = serde_json::from_str(&text).unwrap_or_default();
    if whole["eval"].is_object() {
        return from_samples(
            whole["samples"].as_array().ok_or_else(|| refuse(None, "this Inspect log has no samples".into()))?,
        );
    }
    let mut lines: Vec<(Option<usize>, Value)> = items(&whole).map(|item| (None, item.clone())).collect();
    for (line, source) in (1..).zip(text.lines()).filter(|(_, source)| !whole.is_array() && !source.trim().is_empty()) {
        let value = serde_json::from_str(source.trim_start_matches('\u{feff}'));
        lines.push((
            Some(line),
            value.map_err(|_| refuse(Some(line), "it is not a JSON object with `id` and `reply`".into()))?,
        ));
    }
    if let Some((line, other)) = lines.iter().find(|(_, other)| other["model"] != lines[0].1["model"]) {
        return Err(refuse(
            *line,
            format!("it has replies of two models, {} and {}; give each a file", lines[0].1["model"], other["model"]),
        ));
    }
    // lm-eval writes each task once for each of its filters.
    let (mut entries, mut seen) = (Vec::new(), HashSet::new());
    for (line, value) in lines {
        let is_lm_eval = value.get("resps").is_some();
        let entry =
            if is_lm_eval { of_lm_eval(&value) } else { plain(&value) }.map_err(|problem| refuse(line, problem))?;
        if !is_lm_eval || seen.insert((entry.id.clone(), entry.texts.clone())) {
            entries.push(entry);
        }
    }
    Ok(entries)
}

/// The log's tasks as JSON Lines. `None` for a file that is no log.
pub fn tasks_in(path: &Path) -> Result<Option<String>, InputError> {
    let (mut lines, mut seen, mut uses) = (String::new(), HashSet::new(), HashMap::<String, u32>::new());
    for Entry { id, task, texts, .. } in read(path)? {
        let Some(mut task) = task else { return Ok(None) };
        if seen.insert((id.clone(), texts)) {
            // Each of lm-eval's subtasks counts from 0, and their files may have been joined.
            let count = uses.entry(id.clone()).or_default();
            *count += 1;
            if *count > 1 {
                task["id"] = format!("{id}-{count}").into();
            }
            lines += &format!("{task}\n");
        }
    }
    Ok(Some(lines))
}
