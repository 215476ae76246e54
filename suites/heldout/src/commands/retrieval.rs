//! `retrieval`: how often the retriever finds the required routes, with no language model.

use std::path::Path;

use crate::plan::{HeldoutStudy, RetrievalRow, ToolCorpus};
use rtin_analysis::figures::plain_table;
use rtin_analysis::figures::{UNKNOWN, percent};
use rtin_core::embedder::Embedder;
use rtin_core::text::counted;
use rtin_planner::suite::EmbedderChoice;
use rtin_planner::{Draft, Purpose, TomlFile};
use rtin_suite::Host;
use serde_json::json;

use super::args::Retrieval;
use rtin_suite::command::bad_input;
use rtin_suite::console::{print, print_json, warn_of};

const HEADLINE_K: usize = 10;

/// A corpus stands for a study of it under the protocol's conditions.
pub fn study_or_corpus(path: &Path, host: &dyn Host) -> anyhow::Result<Draft> {
    let source = path.to_string_lossy();
    let draft = if path.is_dir() || source.starts_with("builtin:") || source.ends_with(".jsonl") {
        ToolCorpus::read(path)?;
        let text = format!(
            "name = 'corpus'\nsuite = 'heldout'\nconditions = ['FULL', 'SR-5', 'SR-10', 'SR-PROGRESSIVE', 'ORACLE']\n\
             model.id = 'none'\ntasks.source = {}",
            json!(source)
        );
        Draft::of(TomlFile::parse(Path::new("the default study"), text)?, Purpose::Submit, host.planners(), None)?
    } else {
        Draft::read(path, Purpose::Submit, host.planners())?
    };
    warn_of(&draft.warnings);
    Ok(draft)
}

pub fn heldout_of(draft: &Draft) -> anyhow::Result<&HeldoutStudy> {
    draft.plan().ok_or_else(|| draft.file.error_at("suite", "only a heldout study has tools to retrieve").into())
}

pub async fn embedder_of(
    draft: &Draft,
    choice: Option<EmbedderChoice>,
    host: &dyn Host,
) -> anyhow::Result<Option<Box<dyn Embedder>>> {
    match choice {
        Some(choice) => host.embedder(&choice, Some(&draft.file)).await.map(Some),
        None => Ok(None),
    }
}

pub async fn retrieval(args: Retrieval, host: &dyn Host) -> anyhow::Result<()> {
    let draft = study_or_corpus(&args.study, host)?;
    let study = heldout_of(&draft)?;
    let embedder = embedder_of(&draft, study.retriever.embedder(), host).await?;
    let rows = study.retrieval_table(embedder.as_deref())?;
    let first = rows.first().ok_or_else(|| bad_input("no task needs a tool, so there is nothing to retrieve"))?;
    let (corpus, pin) = (&draft.layout().manifest().corpus, embedder.as_ref().map(|embedder| embedder.pin()));
    let requests = study.example_requests();
    if args.json.wanted {
        return Ok(print_json(&json!({
            "source": corpus.source,
            "corpus_digest": corpus.digest,
            "embedder": pin,
            "example_requests": requests,
            "rows": rows,
        }))?);
    }
    let with = pin.map_or(String::new(), |pin| format!("; hybrid uses {}", pin.model_id));
    let (routes, tasks) =
        (counted(first.required_routes as u64, "required route"), counted(first.tasks as u64, "task"));
    let tables = [
        overall(&rows),
        recall_by("language", &rows, |row| &row.language),
        recall_by("stratum", &rows, |row| &row.stratum),
        requests.map(|requests| requests.to_string()),
    ];
    let tables: Vec<_> = tables.into_iter().flatten().collect();
    Ok(print(format_args!("{}: {routes} in {tasks} with calls{with}\n\n{}", corpus.source, tables.join("\n\n")))?)
}

fn is_overall(row: &&RetrievalRow) -> bool {
    row.language.is_none() && row.stratum.is_none()
}

fn overall(rows: &[RetrievalRow]) -> Option<String> {
    let cells = |row: &RetrievalRow| {
        let names = [row.retriever.to_owned(), row.catalog_size.to_string(), row.k.to_string()];
        let rates =
            [percent(row.recall), percent(row.full_coverage), format!("{:.3}", row.mrr), format!("{:.3}", row.ndcg)];
        names.into_iter().chain(rates).collect()
    };
    Some(plain_table(
        &["retriever", "catalog", "K", "recall", "coverage", "MRR", "nDCG"],
        rows.iter().filter(is_overall).map(cells),
    ))
}

/// A line for each value of a label, and a column for each retriever and size. `None` if tasks have no such label.
fn recall_by(label: &str, rows: &[RetrievalRow], value: fn(&RetrievalRow) -> &Option<String>) -> Option<String> {
    let rows: Vec<_> = rows.iter().filter(|row| row.k == HEADLINE_K).collect();
    let column = |row: &RetrievalRow| format!("{} {}", row.retriever, row.catalog_size);
    let columns: Vec<_> = rows.iter().copied().filter(is_overall).map(column).collect();
    let values: std::collections::BTreeSet<_> = rows.iter().filter_map(|row| value(row).as_ref()).collect();
    let line = |name: &&String| {
        let cell =
            |wanted: &String| rows.iter().find(|row| value(row).as_ref() == Some(name) && column(row) == *wanted);
        [(*name).clone()]
            .into_iter()
            .chain(columns.iter().map(|column| cell(column).map_or(UNKNOWN.to_owned(), |row| percent(row.recall))))
            .collect()
    };
    let corner = format!("recall@{HEADLINE_K} by {label}");
    let header: Vec<_> = [&corner].into_iter().chain(&columns).map(String::as_str).collect();
    (!values.is_empty()).then(|| plain_table(&header, values.iter().map(line)))
}
