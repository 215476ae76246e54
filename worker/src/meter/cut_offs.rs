//! Notices, while a run is young, that most of a model's replies are cut off.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use rtin_core::manifest::ModelSpec;
use rtin_core::model::{Completion, Finish};

const FEWEST_REPLIES: u64 = 4;

/// What set a call's `max_tokens`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    Output,
    Context,
    Compute,
    Memory,
    /// The condition asked for a short reply.
    Condition,
}

#[derive(Default)]
struct Tally {
    replies: u64,
    cut_off: BTreeMap<Bound, u64>,
    in_thought: u64,
    notice: Option<String>,
    has_warned: bool,
}

/// One run's, by the model's name.
#[derive(Default)]
pub struct CutOffs(Mutex<BTreeMap<String, Tally>>);

impl Tally {
    fn judge(&self, spec: &ModelSpec) -> Option<String> {
        let cut_off: u64 = self.cut_off.values().sum();
        if self.replies < FEWEST_REPLIES || 2 * cut_off <= self.replies {
            return None;
        }
        let setting = match self.cut_off.iter().max_by_key(|(_, count)| **count)?.0 {
            Bound::Output | Bound::Condition => format!("`max_output_tokens` ({})", spec.max_output_tokens),
            Bound::Context => "`context_tokens`".to_owned(),
            Bound::Compute => "the budget's `total_tokens` or `output_tokens`".to_owned(),
            Bound::Memory => "the budget's `peak_memory`".to_owned(),
        };
        let name = &spec.name;
        Some(match 2 * self.in_thought > cut_off {
            true => format!(
                "most replies of {name} are cut off while it is still thinking; raise {setting}, lower `reasoning_effort`, or \
                 set chat_template_args = {{ enable_thinking = false }}"
            ),
            false => format!("most replies of {name} are cut off; raise {setting}"),
        })
    }
}

impl CutOffs {
    pub fn on_reply(&self, spec: &ModelSpec, bound: Bound, reply: &Completion) {
        if bound == Bound::Condition {
            return;
        }
        let mut tallies = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let tally = tallies.entry(spec.name.clone()).or_default();
        tally.replies += 1;
        if reply.finish == Finish::Length {
            *tally.cut_off.entry(bound).or_default() += 1;
            tally.in_thought += u64::from(reply.reasoning.is_some() && reply.text.is_empty());
        }
        tally.notice = tally.judge(spec);
        if let Some(notice) = tally.notice.as_ref().filter(|_| !tally.has_warned) {
            tracing::warn!("{notice}");
            tally.has_warned = true;
        }
    }

    pub fn notices(&self) -> Vec<String> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .values()
            .filter_map(|tally| tally.notice.clone())
            .collect()
    }
}
