//! A piece of work to be planned, written or generated, and the planning task that it makes.

use std::collections::HashSet;

use serde_json::json;

use super::key::keyed;
use crate::task::{Link, Requirement, Rule, Task};

pub const BLOCKING: &str = "A step that waits for one that cannot be done cannot be done either.";

/// What the sources say of some steps, and where.
pub struct Stated {
    pub steps: Vec<String>,
    pub evidence: Vec<Link>,
}

#[derive(Default)]
pub struct Work {
    /// A valid plan. It leaves out the steps that cannot be done.
    pub stages: Vec<Vec<String>>,
    /// In each, the second step waits for the first.
    pub before: Vec<Stated>,
    /// In each, no two steps can share a stage.
    pub apart: Vec<Stated>,
    pub alone: Vec<Stated>,
    pub most_at_once: Option<usize>,
    pub most_stages: usize,
    /// A requirement's text, and the steps that it asks for.
    pub goals: Vec<(String, Vec<String>)>,
}

impl Work {
    /// `task` has the input and the sources.
    pub fn task(self, task: Task) -> Task {
        let all = self.stages.concat();
        let doable: HashSet<&String> = all.iter().collect();
        let ruled = |text: String, rules| Requirement { rules, ..Requirement::saying(text) };
        // A statement binds only if `least` of its steps can be done.
        let stated = |text: &str, statements: &[Stated], least: usize, rules_of: fn(Vec<String>) -> Vec<Rule>| {
            let mut requirement = Requirement::saying(text.to_owned());
            for statement in statements {
                let steps: Vec<_> = statement.steps.iter().filter(|step| doable.contains(step)).cloned().collect();
                if steps.len() < least {
                    continue;
                }
                requirement.rules.extend(rules_of(steps));
                for link in &statement.evidence {
                    if !requirement.evidence.contains(link) {
                        requirement.evidence.push(link.clone());
                    }
                }
            }
            // It is still asked, or its absence would show that a step is blocked.
            if requirement.rules.is_empty() {
                requirement.rules.push(Rule::Includes(all.clone()));
            }
            (!statements.is_empty()).then_some(requirement)
        };

        let text = "the plan has each step that can be done, once, and no other";
        let mut requirements = vec![ruled(text.into(), vec![Rule::Includes(all.clone()), Rule::Only(all.clone())])];
        requirements.extend(stated(
            "no step starts before those that it waits for are done",
            &self.before,
            2,
            |pair| vec![Rule::Before(pair[0].clone(), pair[1].clone())],
        ));
        let text = "no stage has two steps that cannot go on at once, such as two that need the same person or machine";
        requirements.extend(stated(text, &self.apart, 2, |steps| vec![Rule::Apart(steps)]));
        let text = "a step during which no other work may go on has a stage to itself";
        requirements.extend(stated(text, &self.alone, 1, |steps| steps.into_iter().map(Rule::Alone).collect()));
        if let Some(most) = self.most_at_once {
            requirements.push(ruled(format!("no stage has more than {most} steps"), vec![Rule::MostAtOnce(most)]));
        }
        let most = self.most_stages;
        requirements.push(ruled(format!("there are at most {most} stages"), vec![Rule::MostStages(most)]));
        for (text, steps) in self.goals {
            let satisfiable = steps.iter().all(|step| doable.contains(step));
            let rules = satisfiable.then_some(Rule::Includes(steps)).into_iter().collect();
            requirements.push(Requirement { satisfiable, ..ruled(text, rules) });
        }

        let backwards: Vec<_> = self.stages.iter().rev().collect();
        let without_first: Vec<_> = self.stages.iter().skip(1).collect();
        let wrong = [backwards, vec![&all], without_first].map(|stages| json!({"stages": stages}));
        keyed(task, requirements, Some((json!({"stages": self.stages}), wrong.into())))
    }
}
