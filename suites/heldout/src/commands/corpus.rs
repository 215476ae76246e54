//! `corpus scaffold`, `validate`, `show` and `freeze`. Each prints JSON Lines.

use crate::corpus::builtin::{self, Split};
use crate::corpus::identity::{self, Identity};
use crate::corpus::{Catalog, Task, lint};
use crate::frozen::ToolUse;
use crate::plan::keys::RetrieverTable;
use crate::plan::{ToolCorpus, read_identities};
use anyhow::bail;
use rtin_core::Digest;
use rtin_core::manifest::Manifest;
use rtin_core::text::counted;
use rtin_suite::Host;
use serde_json::{Value, json};
use std::path::Path;

use super::args::{Freeze, Show, Validate};
use super::retrieval::{embedder_of, heldout_of, study_or_corpus};
use rtin_suite::console::{print_json_lines, say, warn_of};

const PROBLEMS_SHOWN: usize = 50;

pub fn scaffold() -> anyhow::Result<()> {
    Ok(print_json_lines(identity::scaffold())?)
}

fn routes(catalog: &Catalog, positions: &[usize]) -> Value {
    positions.iter().map(|position| catalog.tools()[*position].route.as_str()).collect()
}

pub fn show(source: &Path, args: Show) -> anyhow::Result<()> {
    let ToolCorpus { catalog, tasks, .. } = ToolCorpus::read(source)?;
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

async fn lint_problems(corpus: &ToolCorpus, wording_only: bool, host: &dyn Host) -> anyhow::Result<Vec<String>> {
    let ToolCorpus { catalog, tasks, split, .. } = corpus;
    let mut found = lint::unpassable(catalog, tasks);
    // The built-in splits must not repeat each other either.
    let mut all = tasks.clone();
    if let Some(split) = split {
        all.extend(builtin::tasks(split.companion(), catalog)?);
        found.extend(lint::departures(catalog, &all));
        for other in Split::ALL.into_iter().filter(|other| ![*split, split.companion()].contains(other)) {
            all.extend(builtin::tasks(other, catalog)?);
        }
    }
    let embedder = match RetrieverTable::default().embedder().filter(|_| !wording_only) {
        Some(choice) => Some(host.embedder(&choice, None).await?),
        None => None,
    };
    found.extend(lint::near_duplicates(&all, embedder.as_deref())?);
    Ok(found.iter().map(ToString::to_string).collect())
}

pub async fn validate(source: &Path, args: Validate, host: &dyn Host) -> anyhow::Result<()> {
    let is_corpus = source.is_dir() || source.to_string_lossy().starts_with("builtin:");
    let corpus = is_corpus.then(|| ToolCorpus::read(source)).transpose()?;
    let tasks = corpus.as_ref().map_or_else(|| read_identities(source), |corpus| Ok(identities(&corpus.tasks)))?;
    let claims_scaffold = !is_corpus || tasks.iter().all(|task| task.semantic_task_id.starts_with("v3-"));
    let mut problems = if claims_scaffold { identity::problems(&tasks) } else { Vec::new() };
    if let Some(corpus) = &corpus {
        warn_of(&corpus.warnings);
        problems.extend(lint_problems(corpus, args.wording_only, host).await?);
    }
    if !problems.is_empty() {
        problems.iter().take(PROBLEMS_SHOWN).for_each(say);
        print_json_lines([json!({"valid": false, "tasks": tasks.len(), "problems": problems})])?;
        bail!("{} has {}", source.display(), counted(problems.len() as u64, "problem"));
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

pub async fn freeze(args: Freeze, host: &dyn Host) -> anyhow::Result<()> {
    let mut draft = study_or_corpus(&args.study, host)?;
    let study = heldout_of(&draft)?;
    let embedder = embedder_of(&draft, draft.embedder(), host).await?;
    if args.candidates {
        let retrieved = study.retrieve(embedder.as_deref())?;
        let candidates =
            retrieved.ok_or_else(|| draft.file.error_at("conditions", "none of them retrieves"))?.candidates;
        let lines = study.tasks.iter().zip(&candidates).flat_map(|(task, by_size)| {
            let line = |(size, rankings): (&u32, &crate::Rankings)| json!({"id": task.id, "catalog_size": size, "ranking": routes(study.suite.catalog(), &rankings.first)});
            study.catalog_sizes.iter().zip(by_size).map(line)
        });
        return Ok(print_json_lines(lines)?);
    }
    let mut result = json!(identity::digests(&identities(&study.tasks)));
    draft.complete(embedder.as_deref())?;
    let manifest = draft.layout().manifest();
    let Manifest { suite, protocol, conditions, catalog_sizes, corpus, blobs, .. } = manifest;
    (result["tasks"], result["corpus_digest"], result["blobs"]) =
        (corpus.tasks.len().into(), json!(corpus.digest), json!(blobs));
    result["conditions_digest"] = json!(Digest::of(json!([suite, protocol, conditions, catalog_sizes]).to_string()));
    result["retrieval"] = json!(ToolUse::of(manifest).and_then(|frozen| frozen.retrieval));
    Ok(print_json_lines([result])?)
}
