//! `benchmarks`: the library.

use rtin_analysis::figures::plain_table;
use rtin_core::text::grouped;
use rtin_eval::benchmark::LIBRARY;
use rtin_planner::source::Described;
use rtin_suite::console::{print, print_json};
use serde_json::json;

pub fn list(as_json: bool) -> anyhow::Result<()> {
    let (mut entries, mut lines) = (Vec::new(), Vec::new());
    for (name, described) in LIBRARY.iter().filter_map(|(name, _)| Some((name, Described::in_library(name)?))) {
        let benchmark = described?.benchmark;
        let (sources, scorer) =
            (benchmark.source.to_vec(), benchmark.scorer.get("kind").and_then(|kind| kind.as_str()));
        entries.push(json!({
        "name": name,
        "description": benchmark.description,
        "tasks": benchmark.tasks,
        "scorer": scorer,
        "source": sources,
        "licence": benchmark.licence,
        "citation": benchmark.citation,
        }));
        let cells = [
            Some((*name).to_owned()),
            benchmark.tasks.map(|tasks| grouped(tasks.into())),
            scorer.map(str::to_owned),
            benchmark.licence,
            benchmark.description,
        ];
        lines.push(Vec::from(cells.map(Option::unwrap_or_default)));
    }
    Ok(if as_json {
        print_json(&entries)
    } else {
        print(plain_table(&["name", "tasks", "scorer", "licence", "what it asks"], lines))
    }?)
}
