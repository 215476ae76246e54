//! `eval`: writes a study from its flags, and runs it.

use std::path::{Path, PathBuf};

use rtin_analysis::Bundle;
use rtin_planner::source::{Described, is_address};
use rtin_planner::{Draft, Purpose, TomlFile};
use rtin_suite::command::bad_input;
use rtin_suite::console::{print, print_json, warn_of};
use toml::{Table, Value};

use super::{resume, run};
use crate::args::Eval;
use crate::{remote, suites};

const STUDY: &str = "study.toml";
const HEADING: &str =
    "# Written by `rtinctl eval`. To ask another question, copy this file, edit it, and use `rtinctl run`.\n";
const JUDGE: &str = "judge";
const SMALLEST_EFFECT: f64 = 0.02;

/// The keys that have a value.
fn table<const N: usize>(entries: [(&str, Option<Value>); N]) -> Table {
    entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

/// The study lies in another folder than the one that its paths were typed in.
fn absolute(path: &Path) -> anyhow::Result<String> {
    Ok(fs_err::canonicalize(path).map_err(bad_input)?.to_string_lossy().into_owned())
}

/// A flag that is given once for all models, or once for each.
fn of_model(values: &[String], position: usize) -> Option<&str> {
    values.get(position).or(values.first()).map(String::as_str).filter(|value| !value.is_empty())
}

fn model_table(args: &Eval, id: &str, position: usize) -> anyhow::Result<Table> {
    let url = of_model(&args.urls, position);
    let folder = Some(Path::new(id)).filter(|path| url.is_none() && path.is_dir()).map(absolute).transpose()?;
    let runtime = table([
        ("kind", url.map(|_| "openai".into())),
        ("url", url.map(Into::into)),
        ("api_key_env", of_model(&args.key_variables, position).map(Into::into)),
        ("path", folder.map(Into::into)),
    ]);
    Ok(table([("id", Some(id.into())), ("runtime", (!runtime.is_empty()).then(|| runtime.into()))]))
}

/// The source as a study writes it, and a short name for it.
fn source_of(typed: &str) -> anyhow::Result<(String, String)> {
    let (name, path) = (typed.trim_start_matches("benchmark:"), Path::new(typed));
    if !is_address(typed) && (Described::in_library(name).is_some() || !(path.is_file() || typed.contains(['.', '/'])))
    {
        return Ok((format!("benchmark:{name}"), name.to_lowercase()));
    }
    let last = typed.strip_prefix("hf://datasets/").map_or(typed.rsplit('/').next(), |rest| rest.split('/').nth(1));
    let short = last.and_then(|last| last.split(['.', '@', '?', '#']).find(|part| !part.is_empty())).unwrap_or("tasks");
    Ok((if is_address(typed) { typed.to_owned() } else { absolute(path)? }, short.to_owned()))
}

fn study(args: &Eval, source: &str, name: &str) -> anyhow::Result<Table> {
    let (mut models, mut conditions, mut hypotheses) = (Table::new(), Table::new(), Vec::<Value>::new());
    for (position, id) in args.models.iter().enumerate() {
        let (mut model, mut label) = (model_table(args, id, position)?, id.clone());
        if let Some(twin) = args.models[..position].iter().position(|earlier| earlier == id) {
            if of_model(&args.urls, twin) == of_model(&args.urls, position) {
                return Err(bad_input(format!(
                    "--model {id} is given twice; two models with one id need a --url each"
                )));
            }
            // A worker tells models apart by id and revision.
            model.insert("revision".into(), format!("server-{}", position + 1).into());
            label = format!("{id} ({})", position + 1);
        }
        model.extend(table([("max_output_tokens", args.max_output_tokens.map(Into::into))]));
        models.insert(label.clone(), model.into());
        conditions.insert(label.clone(), table([("model", Some(label.as_str().into()))]).into());
        if position > 0 {
            hypotheses.push(table([("condition", Some(label.into())), ("margin", args.margin.map(Into::into))]).into());
        }
    }
    if let Some(id) = &args.judge {
        models.insert(JUDGE.into(), model_table(args, id, 0)?.into());
    }
    let tasks = table([
        ("source", Some(source.into())),
        ("file", args.file.as_deref().map(absolute).transpose()?.map(Into::into)),
        ("limit", args.limit.map(Into::into)),
    ]);
    let is_comparison = !hypotheses.is_empty();
    Ok(table([
        ("name", Some(name.into())),
        ("tasks", Some(tasks.into())),
        ("models", Some(models.into())),
        ("conditions", Some(conditions.into())),
        ("scorer", args.judge.is_some().then(|| toml::toml! { kind = "judge" model = JUDGE }.into())),
        ("hypothesis", is_comparison.then(|| hypotheses.into())),
        ("stopping", (is_comparison && !args.full).then(|| toml::toml! { smallest_effect = SMALLEST_EFFECT }.into())),
    ]))
}

fn check_flags(args: &Eval) -> anyhow::Result<()> {
    for (flag, count) in [("--url", args.urls.len()), ("--key-env", args.key_variables.len())] {
        if count > 1 && count != args.models.len() {
            return Err(bad_input(format!("give {flag} once for all models, or once for each")));
        }
    }
    let rules = [
        (args.file.is_some() && args.sources.len() > 1, "--file goes with one benchmark"),
        (args.margin.is_some() && args.models.len() == 1, "--margin needs a second --model to compare"),
        (args.gate.is_on && args.models.len() == 1, "--gate needs a second --model to compare"),
    ];
    rules.into_iter().find(|(is_broken, _)| *is_broken).map_or(Ok(()), |(_, rule)| Err(bad_input(rule)))
}

/// Every source is planned before any runs, so that a mistake in the last costs nothing.
fn plan_all(args: &Eval) -> anyhow::Result<Vec<(PathBuf, Draft)>> {
    let mut planned = Vec::new();
    for typed in &args.sources {
        let (source, name) = source_of(typed)?;
        let folder = match &args.out {
            Some(out) if args.sources.len() == 1 => out.clone(),
            out => out.as_deref().unwrap_or(Path::new("runs")).join(&name),
        };
        if planned.iter().any(|(other, _)| *other == folder) {
            return Err(bad_input(format!("two sources are named {name}; run them one at a time")));
        }
        let path = folder.join(STUDY);
        if std::fs::read(&path).is_ok_and(|text| !text.starts_with(HEADING.as_bytes())) {
            return Err(bad_input(format!("{} is a study of your own; choose another --out", path.display())));
        }
        let file = TomlFile::parse(&path, format!("{HEADING}{}", study(args, &source, &name)?))?;
        // The file is not written yet, so its lines would be no help.
        let draft = Draft::of(file, Purpose::Run, suites::planners(), None);
        let draft = draft.map_err(|error| match error.file == path {
            true if error.problem.contains("scorer.model") => {
                bad_input(format!("{name} needs a judge; pass --judge ID"))
            }
            true => bad_input(error.problem),
            false => error.into(),
        })?;
        warn_of(&draft.warnings);
        if let Some(stored) = resume::stored_run(&Bundle::at(&folder, suites::analysers()))? {
            resume::require_same_study(
                &Bundle::at(&folder, suites::analysers()),
                &stored.run,
                draft.layout().manifest(),
            )?;
        }
        planned.push((folder, draft));
    }
    Ok(planned)
}

pub async fn eval(args: Eval) -> anyhow::Result<()> {
    check_flags(&args)?;
    let (mut reports, mut outcome) = (Vec::new(), Ok(()));
    for (folder, draft) in plan_all(&args)? {
        fs_err::create_dir_all(&folder)
            .and_then(|()| fs_err::write(folder.join(STUDY), &draft.file.text))
            .map_err(bad_input)?;
        let (report, finished) = run::run_study(draft, Purpose::Run, &folder, 1, None).await?;
        let printed = if args.json.wanted { Ok(()) } else { print(&report) };
        // A reader that has gone counts as success, and a gate must still be asked.
        if !args.gate.is_on {
            printed?;
        }
        run::say_where(&folder);
        outcome = outcome.and(remote::require_success(&finished).and_then(|()| args.gate.check(&report)));
        reports.push(report);
    }
    let printed = match &reports[..] {
        [only] if args.json.wanted => print_json(only),
        all if args.json.wanted => print_json(&all),
        _ => Ok(()),
    };
    outcome.and(printed.map_err(Into::into))
}
