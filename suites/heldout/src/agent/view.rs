//! The tools that an agent sees, turn by turn. It follows what the agent was told, never the executor's progress.

use serde_json::Value;

use crate::candidates::{Held, Rankings, hold_fields};
use crate::condition::{MOST_RETRIEVALS_AGAIN, PROGRESSIVE_SIZES, Visibility};

/// What a row's tools are chosen from.
pub struct Supply<'a> {
    pub visibility: Visibility,
    pub catalog: Vec<usize>,
    pub oracle: Vec<usize>,
    pub rankings: &'a Rankings,
}

impl Supply<'_> {
    /// The first set, best first. `None` when no retriever chose it.
    pub fn first_ranking(&self) -> Option<&[usize]> {
        Some(top(&self.rankings.first, self.visibility.first_k()?))
    }
}

fn top(ranking: &[usize], k: usize) -> &[usize] {
    &ranking[..k.min(ranking.len())]
}

pub struct View<'a> {
    supply: &'a Supply<'a>,
    /// Sorted, so that no rank shows.
    tools: Vec<usize>,
    pub widenings: usize,
    retrievals: u32,
    held: Held,
}

impl<'a> View<'a> {
    pub fn new(supply: &'a Supply<'a>) -> Self {
        let mut view = Self { supply, tools: Vec::new(), widenings: 0, retrievals: 0, held: Held::new() };
        let unranked = if supply.visibility == Visibility::Oracle { &supply.oracle } else { &supply.catalog };
        view.show(supply.first_ranking().unwrap_or(unranked));
        view
    }

    fn show(&mut self, tools: &[usize]) {
        self.tools = tools.to_vec();
        self.tools.sort_unstable();
    }

    pub fn tools(&self) -> &[usize] {
        &self.tools
    }

    pub fn can_widen(&self) -> bool {
        self.supply.visibility == Visibility::Progressive && self.tools.len() < self.supply.catalog.len()
    }

    /// Whether it did. A stage that would add nothing is passed over.
    pub fn widen(&mut self) -> bool {
        if !self.can_widen() {
            return false;
        }
        let mut stages = PROGRESSIVE_SIZES.iter().map(|k| top(&self.supply.rankings.first, *k));
        self.show(stages.find(|stage| stage.len() > self.tools.len()).unwrap_or(&self.supply.catalog));
        self.widenings += 1;
        true
    }

    pub fn after_call(&mut self, result: &Value, has_failed: bool) {
        match self.supply.visibility {
            Visibility::Progressive if has_failed => _ = self.widen(),
            Visibility::StateAware(k) if self.retrievals < MOST_RETRIEVALS_AGAIN => {
                self.retrievals += 1;
                hold_fields(&mut self.held, result);
                if let Some((_, ranking)) = self.supply.rankings.again.iter().find(|(held, _)| *held == self.held) {
                    self.show(top(ranking, k));
                }
            }
            _ => {}
        }
    }
}
