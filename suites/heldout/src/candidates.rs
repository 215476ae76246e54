//! The retriever's rankings, as a run freezes them. A worker looks them up and never retrieves.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::corpus::Task;

const MOST_STATES: usize = 256;

/// The typed state of an episode: the names of the fields in the results that its agent has had.
pub type Held = BTreeSet<String>;

/// Positions in the catalog, best first.
pub type Ranking = Vec<usize>;

/// For one task and catalog size.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rankings {
    pub first: Ranking,
    /// For each state that the task's outputs can lead to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub again: Vec<(Held, Ranking)>,
}

/// By task and then by catalog size, in the manifest's order of each.
pub type Candidates = Vec<Vec<Rankings>>;

pub fn hold_fields(held: &mut Held, result: &Value) {
    match result {
        Value::Array(items) => items.iter().for_each(|item| hold_fields(held, item)),
        Value::Object(fields) => {
            // Any call can get these, whatever the task.
            held.extend(fields.keys().filter(|name| !["ok", "error"].contains(&name.as_str())).cloned());
            fields.values().for_each(|inner| hold_fields(held, inner));
        }
        _ => {}
    }
}

/// Every state that the task's outputs can lead to, but the empty one. `None` when there are too many to freeze.
pub fn reachable_states(task: &Task) -> Option<BTreeSet<Held>> {
    let (mut states, mut latest) = (BTreeSet::from([Held::new()]), Held::new());
    for step in &task.steps {
        let before: Vec<Held> = if task.any_order { states.iter().cloned().collect() } else { vec![latest.clone()] };
        for mut held in before {
            hold_fields(&mut held, &step.output);
            states.insert(held);
        }
        hold_fields(&mut latest, &step.output);
        if states.len() > MOST_STATES {
            return None;
        }
    }
    states.remove(&Held::new());
    Some(states)
}
