//! The limits on a call: context, compute and memory.

use std::collections::BTreeMap;

use rtin_core::meter::{Call, Meter, Stop};
use rtin_core::model::{PromptSize, Usage};

use super::cut_offs::Bound;
use super::{RowMeter, ServedModel};

/// Some servers cut a long prompt without a word. A count this far below the floor is not a tokenizer's doing.
const TRUNCATION_SLACK: u64 = 512;
/// A server may render a prompt a little differently for a call than for a count.
const COUNT_SLACK: u64 = 16;

/// What a condition that works in pieces may count on, where nobody has said what the model holds. It limits no call.
const ASSUMED_CONTEXT_TOKENS: u64 = 8192;

impl<'a> RowMeter<'a> {
    /// Weights and overhead of every model that the row needs. Two tables of one model share them.
    pub(super) fn resident_bytes(&self) -> Option<u64> {
        let mut by_weights = BTreeMap::new();
        for served in &self.models {
            let bytes = by_weights.entry(served.spec.weights_name()).or_insert(None);
            *bytes = served.memory().map(|memory| memory.resident_bytes()).max(*bytes);
        }
        by_weights.into_values().try_fold(0, |sum: u64, bytes| Some(sum.saturating_add(bytes?)))
    }

    /// `None` without a memory limit, or without the figures to enforce one. A reference model is held to none.
    pub(super) fn tokens_within_memory(&self, served: ServedModel<'_>) -> Option<u64> {
        let spare = self
            .row
            .budget
            .filter(|_| !self.row.lineup.reference)?
            .peak_memory_bytes?
            .saturating_sub(self.resident_bytes()?);
        Some(served.memory()?.tokens_cached_in(spare))
    }

    pub(super) fn most_live_tokens(&self, served: ServedModel<'_>) -> u64 {
        self.tokens_within_memory(served)
            .unwrap_or(u64::MAX)
            .min(served.context_tokens().unwrap_or(ASSUMED_CONTEXT_TOKENS))
    }

    /// The limits as a program is told them when it starts a sample. Null is no limit.
    pub fn allowance(&self) -> serde_json::Value {
        let (served, spent, budget) = (self.model_for("main"), self.spent(), self.row.budget);
        let calls = budget
            .and_then(|budget| budget.model_invocations)
            .map_or(u32::MAX, |most| most.saturating_sub(spent.invocations));
        serde_json::json!({
            "tokens": budget.and_then(|budget| budget.total_tokens).map(|most| most.saturating_sub(spent.tokens)),
            "output_tokens": budget.and_then(|budget| budget.output_tokens).map(|most| most.saturating_sub(spent.output_tokens)),
        "calls": calls.min(self.row.condition.max_calls),
            "context_tokens": self.most_live_tokens(served),
            "max_output_tokens": served.spec.max_output_tokens,
        })
    }

    /// Reserves the call. Returns the prompt size that it is admitted on, its bound on output, and what set that.
    pub(super) fn admit(
        &self,
        call: &Call,
        served: ServedModel<'a>,
        size: PromptSize,
    ) -> Result<(u64, u32, Bound), Stop> {
        let mut account = self.account();
        let scale = account.estimate_scale.get(served.spec.name.as_str()).copied().unwrap_or(1.0);
        let prompt = (size.likely() as f64 * scale).ceil() as u64;
        let about = if matches!(size, PromptSize::Exact(_)) { "" } else { "about " };
        let needs = |limit: String| format!("the prompt of `{}` has {about}{prompt} tokens, and {limit}", call.step);

        let most_calls = self.row.condition.max_calls;
        if account.calls_by_sample.get(&call.sample).is_some_and(|calls| *calls >= most_calls) {
            let message = format!("the condition went past its bound of {most_calls} calls");
            return Err(Stop::Unrunnable { code: "unbounded", message });
        }
        // An estimate alone never overflows: where the floor fits, the server decides.
        let context = served.context_tokens().unwrap_or(u64::MAX);
        let Some(held) = [prompt, size.at_least()].into_iter().find(|tokens| *tokens < context) else {
            return Err(Stop::ContextOverflow(needs(format!("the context holds {context}"))));
        };
        let mut output = (u64::from(served.spec.max_output_tokens), Bound::Output)
            .min((call.max_tokens.map_or(u64::MAX, u64::from), Bound::Condition))
            .min((context - held, Bound::Context));

        let budget = self.row.budget;
        if let Some(most) = budget.and_then(|budget| budget.model_invocations)
            && account.spent.invocations >= most
        {
            return Err(Stop::BudgetExceeded(format!(
                "`{}` would be one call more than the budget's {most}",
                call.step
            )));
        }
        let tokens_left =
            budget.and_then(|budget| budget.total_tokens).map(|most| most.saturating_sub(account.spent.tokens));
        for (room, limit, bound) in [
            (tokens_left, "the budget leaves", Bound::Compute),
            (self.tokens_within_memory(served), "the memory limit holds", Bound::Memory),
        ] {
            let Some(room) = room else { continue };
            if prompt >= room {
                return Err(Stop::BudgetExceeded(needs(format!("{limit} {room}"))));
            }
            output = output.min((room - prompt, bound));
        }
        if let Some(most) = budget.and_then(|budget| budget.output_tokens) {
            let room @ 1.. = most.saturating_sub(account.spent.output_tokens) else {
                return Err(Stop::BudgetExceeded(format!(
                    "the budget's {most} output tokens are spent before `{}`",
                    call.step
                )));
            };
            output = output.min((room, Bound::Compute));
        }
        let (output, bound) = output;
        account.spent.output_tokens = account.spent.output_tokens.saturating_add(output);
        *account.calls_by_sample.entry(call.sample).or_default() += 1;
        account.spent.invocations += 1;
        account.spent.tokens = account.spent.tokens.saturating_add(prompt + output);
        Ok((prompt, output as u32, bound))
    }

    /// A call admitted on an estimate may turn out to have passed the budget. Its reply then does not count.
    pub(super) fn check_reported(
        &self,
        served: ServedModel<'_>,
        has_tools: bool,
        size: PromptSize,
        usage: Usage,
    ) -> Result<(), Stop> {
        let (input, floor) = (usage.input_tokens, size.at_least());
        if let Some(cached @ 1..) = usage.cached_tokens.filter(|_| served.spec.settings.is_cold()) {
            let cause = format!(
                "the server took {cached} tokens from its cache, though cache = \"cold\"; start it without one"
            );
            self.shutdown.halt(&cause);
            return Err(Stop::Interrupted(cause));
        }
        let is_exact = matches!(size, PromptSize::Exact(_));
        if is_exact && input != floor {
            tracing::warn!(
                "the server of {} charges other prompt sizes than it counts; its charges are used",
                served.spec.name
            );
        }
        let slack = if is_exact { COUNT_SLACK } else { TRUNCATION_SLACK };
        // llama-server drops `tools` without a word when the model's template has no place for them.
        if has_tools && !is_exact && input < floor {
            let message = format!(
                "the server read {input} tokens of a prompt with at least {floor}, so it cut the prompt or dropped \
                 the tools; raise its context, or set calling = \"json\" under [protocol]"
            );
            return Err(Stop::Unrunnable { code: "truncated", message });
        }
        if input.saturating_add(slack) < floor {
            let message =
                format!("the server read {input} tokens of a prompt with at least {floor}; raise its context");
            return Err(Stop::Unrunnable { code: "truncated", message });
        }
        let spent = self.spent().tokens;
        if let Some(most) = self.row.budget.and_then(|budget| budget.total_tokens).filter(|most| spent > *most) {
            return Err(Stop::BudgetExceeded(format!("the server reported {spent} tokens, over the budget's {most}")));
        }
        match self.tokens_within_memory(served).filter(|most| usage.total() > *most) {
            Some(most) => Err(Stop::BudgetExceeded(format!(
                "the call had {} tokens, and the memory limit holds {most}",
                usage.total()
            ))),
            None => Ok(()),
        }
    }
}
