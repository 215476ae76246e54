//! Every rule that can withhold a verdict, in the order of `docs/results.md`.

use std::collections::HashSet;

use rtin_core::metric::{self, Scale};
use rtin_core::row::Outcome;
use rtin_ledger::event::Ending;
use rtin_ledger::note::{picked_from, runs_before};

use super::case::Case;
use super::cost;
use super::reason::{Reason, Verdict};
use crate::contrasts::handicaps::{Excess, excesses};
use crate::statistics::{Method, mean};
use crate::table::{Handicap, Table};

/// The error says why there is no verdict.
pub fn decide(table: &Table, case: Option<&Case<'_>>) -> Result<(Verdict, Reason), Reason> {
    run_is_finished_and_real(table)?;
    one_scorer_scored_every_row(table)?;
    tasks_were_not_picked_by_their_luck(table)?;
    let case = case.ok_or(Reason::NotMeasured)?;
    there_is_an_interval(case)?;
    if case.verdict() != Verdict::Undecided {
        amounts_are_not_understated(case)?;
        baseline_fits_its_catalog(case)?;
        it_survives_doubtful_rows(case)?;
        baseline_beats_doing_nothing(case)?;
    }
    cost::weigh(case)
}

fn require(holds: bool, otherwise: Reason) -> Result<(), Reason> {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn run_is_finished_and_real(table: &Table) -> Result<(), Reason> {
    match if table.is_look() { Some(Ending::Finished) } else { table.state().ending() } {
        None => Err(Reason::Unfinished),
        Some(Ending::Cancelled) => Err(Reason::Cancelled),
        Some(Ending::Finished) => require(!table.state().uses_fixture(), Reason::Fixture),
    }
}

fn one_scorer_scored_every_row(table: &Table) -> Result<(), Reason> {
    require(!table.has_two_scorers(), Reason::TwoScorers)
}

fn tasks_were_not_picked_by_their_luck(table: &Table) -> Result<(), Reason> {
    match runs_before(&table.run.notes).and_then(picked_from) {
        Some(run) => Err(Reason::PickedTasks { run_id: run.run_id.clone() }),
        None => Ok(()),
    }
}

fn there_is_an_interval(case: &Case<'_>) -> Result<(), Reason> {
    let estimate = case.estimate.ok_or(Reason::NotMeasured)?;
    require(estimate.method != Method::TooFewClusters, Reason::TooFewTasks)
}

/// A row that was stopped or cut off used less than its condition needs, which must not make that side the smaller.
fn amounts_are_not_understated(case: &Case<'_>) -> Result<(), Reason> {
    if case.scale.is_rate() {
        return Ok(());
    }
    let (table, lower) = (case.table, case.lower_side());
    let was_stopped = |row| matches!(table.outcome(row), Outcome::BudgetExceeded | Outcome::ContextOverflow);
    require(!table.rows_of_arms(case.sides()[lower]).any(was_stopped), Reason::StoppedEarly)?;
    let rows =
        table.rows_of_arms(case.sides()[lower]).filter(|row| table.has_handicap(*row, Handicap::ProgramFailed)).count();
    require(rows == 0, Reason::ProgramFailed { condition: case.labels()[lower].to_owned(), rows })?;
    if is_the_question(case, Handicap::CutOff) {
        return Ok(());
    }
    let is_cut =
        |row: &u32| table.has_handicap(*row, Handicap::CutOff) || table.has_handicap(*row, Handicap::Shortened);
    let cut = case.sides().map(|arms| table.rows_of_arms(arms).filter(is_cut).count());
    // An amount has no bound at which to score the excess, so it must be no more than chance gives.
    let rows = cut[lower].saturating_sub(cut[1 - lower]);
    let is_chance = rows * rows <= 4 * (cut[0] + cut[1]) && (rows == 0 || cut[1 - lower] > 0);
    require(is_chance, Reason::CutOff { condition: case.labels()[lower].to_owned(), rows })
}

/// A baseline that is shown more tools than it can hold fails for that alone, which says nothing of the condition.
fn baseline_fits_its_catalog(case: &Case<'_>) -> Result<(), Reason> {
    let table = case.table;
    let applies = !table.state().manifest().catalog_sizes.is_empty()
        && case.claim.metric == metric::PASSED
        && case.lower_side() == 1;
    let has_overflowed =
        || table.rows_of_arms(case.sides()[1]).any(|row| table.outcome(row) == Outcome::ContextOverflow);
    require(!(applies && has_overflowed()), Reason::BaselineOverflowed)
}

/// Where two conditions differ in `max_output_tokens` alone, the replies that it cuts off are what is being measured.
fn is_the_question(case: &Case<'_>, handicap: Handicap) -> bool {
    let (row, baseline) = (case.pairing.row, case.pairing.baseline_row);
    matches!(handicap, Handicap::CutOff | Handicap::Shortened)
        && row.model.max_output_tokens != baseline.model.max_output_tokens
        && case.pairing.contrast().differences.len() == 1
}

/// Rows without a result, and one side's excess of handicapped rows, are all scored against the verdict.
fn it_survives_doubtful_rows(case: &Case<'_>) -> Result<(), Reason> {
    let table = case.table;
    let is_whole =
        case.sides().iter().flat_map(|arms| table.rows_of_arms(arms)).all(|row| table.outcome(row).is_result());
    if !case.scale.is_rate() {
        return require(is_whole, Reason::RowsWithoutResult);
    }
    let rows =
        case.sides().iter().flat_map(|arms| table.rows_of_arms(arms)).filter(|row| !table.is_scored(*row)).count();
    require(
        rows == 0 || survives(case, &[]),
        if is_whole { Reason::Unscored { rows } } else { Reason::RowsWithoutResult },
    )?;
    let mut all = excesses(table, case.sides());
    all.retain(|excess| !is_the_question(case, excess.handicap));
    if all.is_empty() || survives(case, &all) {
        return Ok(());
    }
    // The one to name decides alone or, failing that, has the most rows.
    let culprit = all.iter().max_by_key(|excess| (!survives(case, std::slice::from_ref(excess)), excess.rows.len()));
    let Some(Excess { handicap, side, rows }) = culprit else { return Ok(()) };
    let (condition, rows) = (case.labels()[*side].to_owned(), rows.len());
    Err(match handicap {
        Handicap::CutOff | Handicap::Shortened => Reason::CutOff { condition, rows },
        Handicap::DefaultContext => Reason::DefaultContext { condition, rows },
        Handicap::SplitVote => Reason::SplitVote { condition, rows },
        Handicap::Redrawn => Reason::Redrawn { condition, rows },
        Handicap::ProgramFailed => Reason::ProgramFailed { condition, rows },
    })
}

/// Whether a verdict on a rate stands when the doubtful rows score 1 on the side found lower, and 0 on the other.
fn survives(case: &Case<'_>, excesses: &[Excess]) -> bool {
    let (table, metric) = (case.table, case.metric);
    let doubtful: HashSet<u32> = excesses.iter().flat_map(|excess| excess.rows.iter().copied()).collect();
    // A metric applies to whole groups of tasks, such as a family.
    let tasks = &table.state().manifest().corpus.tasks;
    let [condition, baseline] = case.sides().map(|arms| table.task_means(arms, metric));
    let valued = (0..condition.len()).filter(|task| condition[*task].or(baseline[*task]).is_some());
    let groups: HashSet<u32> = valued.map(|task| tasks[task].group).collect();
    let [condition, baseline] = [0, 1].map(|side| {
        let worst = f64::from(side == case.lower_side());
        table.task_means_by(case.sides()[side], |task, row| {
            if doubtful.contains(&row) || !table.is_scored(row) {
                groups.contains(&tasks[task as usize].group).then_some(worst)
            } else {
                case.value(side, row)
            }
        })
    });
    case.verdict_of(case.difference(&condition, &baseline)) == case.verdict()
}

/// If doing nothing would itself be within the margin of the baseline, being within it shows nothing.
fn baseline_beats_doing_nothing(case: &Case<'_>) -> Result<(), Reason> {
    let (table, manifest) = (case.table, case.table.state().manifest());
    if !case.claim.is_non_inferiority()
        || case.verdict() != Verdict::Holds
        || !manifest.metrics[case.metric].is_quality()
    {
        return Ok(());
    }
    // The side that must not be much better than the other.
    let yardstick = case.sides()[usize::from(case.claim.favours_condition(case.scale))];
    let passed = table.metric_position(metric::PASSED).ok_or(Reason::NotMeasured)?;
    let (metric, margin) =
        if case.scale == Scale::GoodRate { (case.metric, case.claim.margin.abs()) } else { (passed, 0.0) };
    let silent = mean((0..table.task_count()).filter_map(|task| table.unanswered(metric, task)?.value()));
    let fixed_reply = manifest.corpus.fixed_reply_pass_rate.unwrap_or(0.0);
    let nothing = silent.unwrap_or(0.0).max(fixed_reply);
    let found = case.design.widened().estimate(&table.task_means(yardstick, metric), Some((0.0, 1.0)));
    let found = found.ok_or(Reason::NotMeasured)?;
    let is_better = found.interval.is_some_and(|(low, _)| low > nothing + margin);
    require(is_better, Reason::UselessBaseline { baseline: found.mean, nothing })
}
