//! Verdicts, and their reasons. One that withholds a verdict also says what to do next.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::figures::percent;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Holds,
    /// The interval lies beyond the margin, but the better side spent more.
    HoldsAtHigherCost,
    Refuted,
    /// An effect of the study's `smallest_effect` is ruled out.
    Negligible,
    Undecided,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Holds => "holds",
            Self::HoldsAtHigherCost => "holds_at_higher_cost",
            Self::Refuted => "refuted",
            Self::Negligible => "negligible",
            Self::Undecided => "undecided",
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Reason {
    #[error("the interval lies wholly beyond the margin{0}")]
    Beyond(CostClause),
    #[error("the interval lies wholly short of the margin{0}")]
    Short(CostClause),
    #[error("an effect of {:.1} points or more is ruled out{cost}", 100.0 * .effect)]
    RuledOut { effect: f64, cost: CostClause },
    #[error("the interval includes the margin{0}; add tasks to narrow it")]
    IncludesMargin(CostClause),
    #[error("the interval lies wholly beyond the margin{cost}; {advice}")]
    Dearer { cost: CostClause, advice: MatchCost },
    #[error("the interval lies wholly short of the margin{cost}, so it may not lose at the same cost; {advice}")]
    LostWhileCheaper { cost: CostClause, advice: MatchCost },

    #[error("the run is not finished; run the same command again to resume it")]
    Unfinished,
    #[error("the run was cancelled; `rtinctl retry` runs the rest of its rows")]
    Cancelled,
    #[error("fixture replies are not model performance; run the study on a real model")]
    Fixture,
    #[error("the rows were scored by two versions of the suite; `rtinctl rescore` scores them all by one")]
    TwoScorers,
    #[error(
        "these tasks were picked from those of run {run_id}, and draw the same samples again, so there can be no verdict; \
         change `seed`, or run them all"
    )]
    PickedTasks { run_id: String },
    #[error("the metric was not measured on both sides; choose another `metric`")]
    NotMeasured,
    #[error("there are too few independent tasks; add more")]
    TooFewTasks,
    #[error("a limit stopped some rows early, which understates their amounts; raise the budget or `context_tokens`")]
    StoppedEarly,
    #[error("the baseline overflowed its context; leave out the `catalog_sizes` at which it does not fit")]
    BaselineOverflowed,
    #[error("the verdict depends on how rows without a result are scored; mend what failed, and run those rows again")]
    RowsWithoutResult,
    #[error(
        "the verdict depends on {rows} rows on which the scorer gave no verdict; mend it, and `rtinctl rescore` the run"
    )]
    Unscored { rows: usize },
    #[error(
        "the verdict depends on {rows} more of {condition}'s rows being cut off than of the other side's; raise `max_output_tokens`"
    )]
    CutOff { condition: String, rows: usize },
    #[error(
        "the verdict depends on {rows} more of {condition}'s rows not fitting the default context; raise `context_tokens`"
    )]
    DefaultContext { condition: String, rows: usize },
    #[error(
        "the verdict depends on {rows} of {condition}'s rows in which right samples lost the vote by their different \
         wordings; use a `match` that reads one answer, such as numeric, choice or exact"
    )]
    SplitVote { condition: String, rows: usize },
    #[error(
        "the verdict depends on {rows} of {condition}'s rows that drew again after the server failed them; mend the \
         server, and run the study again"
    )]
    Redrawn { condition: String, rows: usize },
    #[error("the verdict depends on {rows} more of {condition}'s rows in which its program failed; mend the program")]
    ProgramFailed { condition: String, rows: usize },
    #[error(
        "the baseline, at {}, is not clearly better than doing nothing, at {}, so matching it shows nothing; use a \
         stronger baseline, more tasks or a narrower `margin`", percent(*.baseline), percent(*.nothing)
    )]
    UselessBaseline { baseline: f64, nothing: f64 },
    #[error(
        "tokens of two different models never match; set cost = \"usd\" or \"gpu_seconds\", or view = \"none\" or \"memory\""
    )]
    DifferentModels,
    #[error(
        "some call's cost is unknown; use a server that reports its tokens, and state what `cost` needs, or set view = \"none\""
    )]
    TokensUnknown,
    #[error("memory use was not measured; state the model's `memory`, or set view = \"none\"")]
    MemoryUnknown,
}

impl Reason {
    /// A stable name, for programs.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Beyond(_) => "beyond_margin",
            Self::Short(_) => "short_of_margin",
            Self::RuledOut { .. } => "ruled_out",
            Self::Unscored { .. } => "unscored",
            Self::IncludesMargin(_) => "includes_margin",
            Self::Dearer { .. } => "dearer",
            Self::LostWhileCheaper { .. } => "lost_while_cheaper",
            Self::Unfinished => "unfinished",
            Self::Cancelled => "cancelled",
            Self::Fixture => "fixture",
            Self::TwoScorers => "two_scorers",
            Self::PickedTasks { .. } => "picked_tasks",
            Self::ProgramFailed { .. } => "program_failed",
            Self::NotMeasured => "not_measured",
            Self::TooFewTasks => "too_few_tasks",
            Self::StoppedEarly => "stopped_early",
            Self::BaselineOverflowed => "baseline_overflowed",
            Self::RowsWithoutResult => "rows_without_result",
            Self::CutOff { .. } => "cut_off",
            Self::DefaultContext { .. } => "default_context",
            Self::SplitVote { .. } => "split_vote",
            Self::Redrawn { .. } => "redrawn",
            Self::UselessBaseline { .. } => "useless_baseline",
            Self::DifferentModels => "different_models",
            Self::TokensUnknown => "tokens_unknown",
            Self::MemoryUnknown => "memory_unknown",
        }
    }
}

/// What the condition cost against its baseline, as the end of a sentence.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum CostClause {
    #[error(", at {0:.2} times the baseline's {1}")]
    Compute(f64, &'static str),
    #[error(", at {0:.2} times the baseline's {1}, leaving out samples that could not change an answer")]
    WithoutIdle(f64, &'static str),
    #[error(", at {0:.2} times the baseline's {1}, which are another model's")]
    OtherTokens(f64, &'static str),
    #[error(", at {0:.2} times the baseline's memory")]
    Memory(f64),
    #[error(", against a baseline that spent nothing")]
    FreeBaseline,
    #[error(", at a cost that was not measured")]
    Unknown,
}

/// How to get the two sides to one cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MatchCost {
    #[error(
        "give the cheaper side `samples`, add a [[budget]] with spend = \"fill\", or set view = \"none\" to claim quality alone"
    )]
    Fill,
    #[error("the baseline's bank is too small to match it; {0} samples would do")]
    MoreSamples(u32),
    #[error("the baseline's bank is too small to match it; raise the budget until it draws {0} samples")]
    FillMore(u32),
    #[error("raise the budget until the cheaper side draws several samples that can agree, or set view = \"none\"")]
    RaiseBudget,
    #[error("hold both sides to one `peak_memory`, or set view = \"none\" to claim quality alone")]
    LimitMemory,
}
