//! `plan`: what a study will cost and can show.

use std::fmt::Write;

use rtin_analysis::figures::plain_table;
use rtin_core::study::RuntimeKind;
use rtin_core::text::{counted, excerpt, grouped};
use rtin_planner::{ArmEstimate, Detectable, Draft, Estimate, ExpectedCost, Precision, Purpose};

use crate::args::Plan;
use crate::history::History;
use crate::suites;
use rtin_suite::console::{print, print_json, warn_of};

pub fn plan(args: Plan) -> anyhow::Result<()> {
    let draft = Draft::read(&args.study, Purpose::Run, suites::planners())?;
    warn_of(&draft.warnings);
    let is_real = draft.models.iter().all(|named| named.table.runtime.kind != RuntimeKind::Fixture);
    // A study can be planned where no state can be kept.
    if let Some(history) = History::open().ok().filter(|_| is_real) {
        warn_of(&history.warnings_for(draft.layout().manifest()));
    }
    let estimate = draft.estimate()?;
    Ok(if args.json.wanted { print_json(&estimate) } else { print(describe(&draft, &estimate)?) }?)
}

fn describe(draft: &Draft, estimate: &Estimate) -> Result<String, std::fmt::Error> {
    let manifest = draft.layout().manifest();
    let axes = [
        (estimate.tasks, "task"),
        (manifest.models.len(), "model"),
        (manifest.conditions.len(), "condition"),
        (manifest.budgets.len(), "budget"),
        (manifest.catalog_sizes.len(), "catalog size"),
        (manifest.repeats as usize, "repeat"),
    ];
    let axes: Vec<_> =
        axes.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(*count as u64, noun)).collect();
    let mut text = format!("{}: {} = {}\n\n", manifest.name, counted(estimate.rows.into(), "row"), axes.join(" x "));

    let range = |low, high| if low == high { grouped(low) } else { format!("{} to {}", grouped(low), grouped(high)) };
    let has_catalogs = !manifest.catalog_sizes.is_empty();
    let row = |arm: &ArmEstimate| {
        let setting = [arm.model.clone(), arm.budget.clone().unwrap_or_else(|| "-".into())];
        let figures = [arm.condition.clone(), grouped(arm.rows), range(arm.tokens_low, arm.tokens_high)];
        setting.into_iter().chain(arm.catalog_size.map(|size| grouped(size.into()))).chain(figures).collect()
    };
    let mut header = vec!["model", "budget", "catalog", "condition", "rows", "tokens"];
    header.retain(|column| has_catalogs || *column != "catalog");
    writeln!(text, "{}\n", plain_table(&header, estimate.arms.iter().map(row)))?;
    let total = |tokens: fn(&ArmEstimate) -> u64| estimate.arms.iter().map(tokens).fold(0, u64::saturating_add);
    let tokens = range(total(|arm| arm.tokens_low), total(|arm| arm.tokens_high));
    writeln!(text, "Tokens: about {tokens}, from the shortest replies to the longest, at four bytes a token.")?;
    let dollars = |usd: fn(&ArmEstimate) -> Option<f64>| estimate.arms.iter().map(usd).sum::<Option<f64>>();
    if let Some((low, high)) = dollars(|arm| arm.usd_low).zip(dollars(|arm| arm.usd_high)) {
        writeln!(text, "Dollars: about ${low:.2} to ${high:.2}.")?;
    }
    if !estimate.stopping.is_empty() {
        let line = |cost: &ExpectedCost| {
            vec![
                cost.difference.map_or("without stopping".to_owned(), |difference| {
                    format!("stopping, at a true difference of {:.0} points", difference * 100.0)
                }),
                grouped(cost.tasks),
                range(cost.tokens_low, cost.tokens_high),
                cost.usd_low.zip(cost.usd_high).map_or("-".to_owned(), |(low, high)| format!("{low:.2} to {high:.2}")),
            ]
        };
        writeln!(
            text,
            "\n{}\n",
            plain_table(&["expected", "tasks", "tokens", "dollars"], estimate.stopping.iter().map(line))
        )?;
    }
    writeln!(text, "{}", precision(estimate))?;
    if let Some(Precision { margin, worst_case_half_width, tasks_for_margin }) = estimate.non_inferiority {
        writeln!(
            text,
            "Non-inferiority: the worst-case half-width is {:.2} points at n = {}. Matching the {:.0}-point margin would take {}.",
            worst_case_half_width * 100.0,
            grouped(estimate.clusters as u64),
            margin * 100.0,
            counted(tasks_for_margin, "task")
        )?;
    }

    let mut misfits = String::new();
    for arm in &estimate.arms {
        let budget = format!("budget {}", arm.budget.as_deref().unwrap_or(""));
        for (ids, limit) in [(&arm.over_context, "the context"), (&arm.over_budget, &budget)] {
            if !ids.is_empty() {
                let (count, ids) = (counted(ids.len() as u64, "task"), excerpt(&ids.join(", "), 80));
                let size = arm.catalog_size.map_or(String::new(), |size| format!(" at catalog {size}"));
                writeln!(misfits, "  {count} in {limit}, under {}{size} on {}: {ids}", arm.condition, arm.model)?;
            }
        }
    }
    let unbounded: Vec<_> =
        manifest.models.iter().filter(|spec| spec.context_tokens.is_none()).map(|spec| spec.name.as_str()).collect();
    if !misfits.is_empty() {
        write!(text, "Likely not to fit:\n{misfits}")?;
    } else if unbounded.is_empty() {
        writeln!(text, "By this estimate, every task fits.")?;
    }
    for name in unbounded {
        writeln!(
            text,
            "The context of {name} is its own, or its server's; state `context_tokens` to check here that tasks fit."
        )?;
    }
    if manifest.corpus.is_for_tuning() && !manifest.hypotheses.is_empty() {
        writeln!(text, "These are dev tasks: every try gets its plain verdict, and no run is VERIFIED.")?;
    }

    if manifest.budgets.iter().any(|budget| budget.peak_memory_bytes.is_some()) {
        for model in draft.models.iter().filter(|model| model.table.memory.is_none()) {
            let why = match model.table.runtime.kind {
                kind if kind == RuntimeKind::Embedded || kind.is_server() => {
                    "its figures are read when it loads".to_owned()
                }
                _ => format!("without [{}.memory], the limit will not be enforced either", model.key),
            };
            writeln!(text, "The memory limit is not checked here for {}: {why}.", model.name)?;
        }
    }
    Ok(text)
}

fn precision(estimate: &Estimate) -> String {
    let Detectable { disagreement, at_that_disagreement, at_worst } = estimate.smallest_detectable_difference;
    let tasks = counted(estimate.clusters as u64, "independent task");
    let lead = format!("Smallest detectable difference in pass rate ({tasks}, 80% power):");
    let Some(at_worst) = at_worst else { return format!("{lead} none; add tasks.") };
    let usual = at_that_disagreement.map_or(String::new(), |difference| {
        format!(
            " {:.1} points if two conditions disagree on {:.0}% of tasks,",
            difference * 100.0,
            disagreement * 100.0
        )
    });
    format!("{lead}{usual} {:.1} points at worst.", at_worst * 100.0)
}
