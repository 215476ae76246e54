//! `corpus scaffold`, `validate`, `show` and `freeze`. Each prints JSON Lines.

use anyhow::bail;
use rtin_core::Digest;
use rtin_core::manifest::Manifest;
use rtin_core::text::counted;
use rtin_planner::heldout::{ToolCorpus, read_identities};
use rtin_suites::heldout::corpus::builtin::{self, Split};
use rtin_suites::heldout::corpus::identity::{self, Identity};
use rtin_suites::heldout::corpus::{Catalog, Task, lint};
use serde_json::{Value, json};

use super::retrieval::{heldout_of, study_or_corpus};
use crate::args::{Freeze, Show, Validate};
use crate::console::{print_json_lines, say, warn_of};
use crate::embedder;

const PROBLEMS_SHOWN: usize = 50;

pub fn scaffold() -> anyhow::Result<()> {
    Ok(print_json_lines(identity::scaffold())?)
}

fn routes(catalog: &Catalog, positions: &[usize]) -> Value {
    positions.iter().map(|position| catalog.tools()[*position].route.as_str()).collect()
}

pub fn show(args: Show) -> anyhow::Result<()> {
    let ToolCorpus { catalog, tasks, .. } = ToolCorpus::read(&args.source)?;
    if args.tools {
        return Ok(print_json_lines(catalog.tools())?);
    }
    let line = |task: &Task| {
        let mut line = json!(task);
        args.catalog_size
            .into_iter()
            .for_each(|size| line["catalog"] = routes(&catalog, &catalog.for_task(task, size)));
        line
    };
    Ok(print_json_lines(tasks.iter().map(line))?)
}

fn identities(tasks: &[Task]) -> Vec<Identity> {
    tasks.iter().map(Identity::from).collect()
}

async fn lint_problems(corpus: &ToolCorpus, wording_only: bool) -> anyhow::Result<Vec<String>> {
    let ToolCorpus { catalog, tasks, split, .. } = corpus;
    let mut found = lint::unpassable(catalog, tasks);
    // The two built-in splits must not repeat each other either.
    let mut all = tasks.clone();
    if let Some(split) = split {
        all.extend(builtin::tasks(if *split == Split::Dev { Split::Heldout } else { Split::Dev }, catalog)?);
        found.extend(lint::departures(catalog, &all));
    }
    let embedder = if wording_only { None } else { Some(embedder::default().await?) };
    found.extend(lint::near_duplicates(&all, embedder.as_deref())?);
    Ok(found.iter().map(ToString::to_string).collect())
}

pub async fn validate(args: Validate) -> anyhow::Result<()> {
    let is_corpus = args.source.is_dir() || args.source.to_string_lossy().starts_with("builtin:");
    let corpus = is_corpus.then(|| ToolCorpus::read(&args.source)).transpose()?;
    let tasks =
        corpus.as_ref().map_or_else(|| read_identities(&args.source), |corpus| Ok(identities(&corpus.tasks)))?;
    let claims_scaffold = !is_corpus || tasks.iter().all(|task| task.semantic_task_id.starts_with("v3-"));
    let mut problems = if claims_scaffold { identity::problems(&tasks) } else { Vec::new() };
    if let Some(corpus) = &corpus {
        warn_of(&corpus.warnings);
        problems.extend(lint_problems(corpus, args.wording_only).await?);
    }
    if !problems.is_empty() {
        problems.iter().take(PROBLEMS_SHOWN).for_each(say);
        print_json_lines([json!({"valid": false, "tasks": tasks.len(), "problems": problems})])?;
        bail!("{} has {}", args.source.display(), counted(problems.len() as u64, "problem"));
    }
    let checks = [
        ("identity", claims_scaffold),
        ("gold", is_corpus),
        ("wording", is_corpus),
        ("meaning", is_corpus && !args.wording_only),
    ];
    let mut result = json!(identity::digests(&tasks));
    (result["valid"], result["tasks"]) = (true.into(), tasks.len().into());
    result["checked"] = checks.into_iter().filter_map(|(check, is_done)| is_done.then_some(check)).collect();
    Ok(print_json_lines([result])?)
}

pub async fn freeze(args: Freeze) -> anyhow::Result<()> {
    let draft = study_or_corpus(&args.study)?;
    let study = heldout_of(&draft)?;
    let retrieved = embedder::candidate_sets(&draft).await?;
    if args.candidates {
        let candidates =
            retrieved.ok_or_else(|| draft.file.error_at("conditions", "none of them retrieves"))?.candidates;
        let lines = study.tasks.iter().zip(&candidates).flat_map(|(task, by_size)| {
            let line = |(size, rankings): (&u32, &rtin_suites::heldout::Rankings)| json!({"id": task.id, "catalog_size": size, "ranking": routes(study.suite.catalog(), &rankings.first)});
            study.catalog_sizes.iter().zip(by_size).map(line)
        });
        return Ok(print_json_lines(lines)?);
    }
    let mut result = json!(identity::digests(&identities(&study.tasks)));
    let manifest: Manifest = serde_json::from_slice(&draft.freeze(&Default::default(), retrieved)?.manifest)?;
    let Manifest { suite, protocol, conditions, catalog_sizes, corpus, blobs, tool_use, .. } = manifest;
    (result["tasks"], result["corpus_digest"], result["blobs"]) =
        (corpus.tasks.len().into(), json!(corpus.digest), json!(blobs));
    result["conditions_digest"] = json!(Digest::of(json!([suite, protocol, conditions, catalog_sizes]).to_string()));
    result["retrieval"] = json!(tool_use.and_then(|frozen| frozen.retrieval));
    Ok(print_json_lines([result])?)
}
