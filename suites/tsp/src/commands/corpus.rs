//! The `corpus` commands for the TSP suite: `generate`, and `show` and `validate` with `--suite tsp`.

use std::path::Path;

use crate::corpus::{Dials, GENERATED, Generator, TIERS, lint};
use crate::{Family, Task};
use anyhow::bail;
use rtin_core::text::{counted, suggest};
use serde_json::json;

use super::args::{Generate, Split};
use rtin_eval::scorers::Scorers;
use rtin_planner::tasks::TaskFormat;
use rtin_suite::Host;
use rtin_suite::command::bad_input;
use rtin_suite::console::{print_json_lines, say, warn_of};

fn read(source: &Path) -> anyhow::Result<Vec<Task>> {
    let file = crate::plan::read_tasks(
        &[source.to_owned()],
        TaskFormat::new(&Default::default()),
        &Scorers::new(&Default::default())?,
    )?;
    warn_of(&file.warnings);
    Ok(file.tasks)
}

pub fn show(source: &Path) -> anyhow::Result<()> {
    Ok(print_json_lines(read(source)?)?)
}

pub async fn validate(source: &Path, host: &dyn Host) -> anyhow::Result<()> {
    let (tasks, sandbox, scorers) = (read(source)?, host.sandbox()?, Scorers::new(&Default::default())?);
    let mut problems = Vec::new();
    for task in &tasks {
        let found = lint(task, &scorers, &*sandbox).await.unwrap_or_else(|error| vec![error.to_string()]);
        problems
            .extend(found.into_iter().map(|problem| format!("{}: {problem}", task.id)).inspect(|problem| say(problem)));
    }
    let references = tasks.iter().filter(|task| task.reference_result.is_some()).count();
    let wrong: usize = tasks.iter().map(|task| task.wrong_results.len()).sum();
    let checked = json!({"reference_results": references, "wrong_results": wrong});
    print_json_lines([
        json!({"valid": problems.is_empty(), "tasks": tasks.len(), "checked": checked, "problems": problems}),
    ])?;
    if !problems.is_empty() {
        bail!("{} has {}", source.display(), counted(problems.len() as u64, "problem"));
    }
    Ok(())
}

fn position_among(flag: &str, name: &str, names: &[&str]) -> anyhow::Result<usize> {
    let unknown = || bad_input(format!("{flag} cannot be `{name}`; {}", suggest(name, names)));
    names.iter().position(|known| *known == name).ok_or_else(unknown)
}

pub fn generate(args: Generate) -> anyhow::Result<()> {
    if args.family.iter().any(|name| name == Family::Repository.name()) {
        return Err(bad_input("repository tasks are mined from a clone; name one with --git"));
    }
    let family =
        |name: &String| Ok(GENERATED[position_among("--family", name, &GENERATED.map(|family| family.name()))?]);
    let asked: Vec<_> = args.family.iter().map(family).collect::<anyhow::Result<_>>()?;
    let difficulty = args.tier.map(|name| position_among("--tier", &name, &TIERS)).transpose()?;
    if args.coupling.is_some_and(|coupling| !(0.0..=1.0).contains(&coupling)) {
        return Err(bad_input("--coupling must be from 0 to 1"));
    }
    let generator = Generator::new(args.split == Split::Dev, args.seed)?;
    for family in GENERATED.into_iter().filter(|family| asked.is_empty() || asked.contains(family)) {
        for position in 0..args.count as usize {
            let usual = Dials::in_turn(position, difficulty);
            let (tokens, coupling) = (args.tokens.unwrap_or(usual.tokens), args.coupling.unwrap_or(usual.coupling));
            let tasks = generator.tasks(family, position, Dials { tokens, coupling, ..usual })?;
            // Files made with different seeds can be joined.
            print_json_lines(tasks.into_iter().map(|task| Task { id: format!("{}-{}", task.id, args.seed), ..task }))?;
        }
    }
    Ok(())
}
