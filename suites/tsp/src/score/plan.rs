//! The planning family: any plan that obeys the rules passes.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::task::{Rule, Task};

pub struct Plan {
    /// The stages that hold a step, each sorted.
    pub stages: Vec<Vec<String>>,
    /// The stage of each step that stands exactly once.
    places: HashMap<String, usize>,
}

fn spelling(step: &str) -> String {
    step.trim().to_lowercase()
}

impl Plan {
    /// `None` for a plan with no step.
    pub fn read(artifact: &Value) -> Option<Self> {
        let written: Vec<Vec<String>> = serde_json::from_value(artifact.get("stages")?.clone()).ok()?;
        let spelled = |stage: &Vec<String>| stage.iter().map(|step| spelling(step)).collect::<Vec<_>>();
        let mut stages: Vec<_> = written.iter().filter(|stage| !stage.is_empty()).map(spelled).collect();
        stages.iter_mut().for_each(|stage| stage.sort_unstable());
        let mut places = HashMap::<String, Option<usize>>::new();
        for (position, stage) in stages.iter().enumerate() {
            for step in stage {
                places.entry(step.clone()).and_modify(|place| *place = None).or_insert(Some(position));
            }
        }
        let places = places.into_iter().filter_map(|(step, place)| Some((step, place?))).collect();
        (!stages.is_empty()).then_some(Self { stages, places })
    }

    pub fn repeats_no_step(&self) -> bool {
        self.places.len() == self.stages.iter().flatten().count()
    }

    fn place(&self, step: &str) -> Option<usize> {
        self.places.get(&spelling(step)).copied()
    }

    /// Leaving steps out obeys nothing: a rule on steps needs them placed, and a bound needs every step asked for.
    pub fn obeys(&self, rule: &Rule, task: &Task) -> bool {
        let is_whole = || {
            let mut rules = task.requirements.iter().flat_map(|requirement| &requirement.rules);
            rules.all(|rule| !matches!(rule, Rule::Includes(_)) || self.obeys(rule, task))
        };
        match rule {
            Rule::Includes(steps) => steps.iter().all(|step| self.place(step).is_some()),
            Rule::Only(steps) => {
                let allowed: HashSet<_> = steps.iter().map(|step| spelling(step)).collect();
                is_whole() && self.stages.iter().flatten().all(|step| allowed.contains(step))
            }
            Rule::Before(first, then) => self.place(first).zip(self.place(then)).is_some_and(|(a, b)| a < b),
            Rule::Apart(steps) => {
                steps.iter().filter_map(|step| self.place(step)).collect::<HashSet<_>>().len() == steps.len()
            }
            Rule::Alone(step) => self.place(step).is_some_and(|place| self.stages[place].len() == 1),
            Rule::MostStages(most) => is_whole() && self.stages.len() <= *most,
            Rule::MostAtOnce(most) => is_whole() && self.stages.iter().all(|stage| stage.len() <= *most),
        }
    }
}
