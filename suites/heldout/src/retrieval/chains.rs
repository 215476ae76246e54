//! Scores the chains of tools that could serve a query.
//!
//! A chain is a goal and up to two tools before it, each giving an input to the next. It is likely when its tools
//! together match the query, take the identifiers that the query has, and lack no other. A tool's score is the summed
//! likelihood of the chains that it is in.

use std::collections::BTreeSet;

use super::graph::{Graph, Need, Node, plain};
use super::identifiers::{Form, Forms, forms_in};
use super::matches::Matches;
use crate::candidates::Held;

const GOALS: usize = 60;
const PRODUCERS: usize = 8;
const LONGEST_CHAIN: usize = 3;

// Each adds to the logarithm of a chain's likelihood.
const FOR_PREFIX_TAKEN: f32 = 5.3;
const FOR_SHAPE_TAKEN: f32 = 3.2;
const FOR_PREFIX_LACKING: f32 = -3.7;
const FOR_SHAPE_LACKING: f32 = -2.0;
const FOR_QUANTITY_LACKING: f32 = -2.0;
const FOR_LINK: f32 = -1.2;
const FOR_LOG_OF_PRODUCERS: f32 = -0.7;
const FOR_NAME_LOOKED_UP: f32 = -2.0;
const FOR_WRITE_BEFORE_GOAL: f32 = -3.5;
const FOR_OTHER_WORLD: f32 = -2.0;
/// Of the reward for a prefix, the share that counts when tools are picked for chains.
const SHARE_IN_PICKING: f32 = 0.4;

/// A chain holds places in `tools`, from the goal back to the first call.
struct Search<'a> {
    graph: &'a Graph,
    given: Forms,
    held: BTreeSet<String>,
    tools: &'a [usize],
    matches: &'a Matches,
}

/// For each of the sorted `tools`. It is 0 for a tool in no likely chain.
pub fn likelihoods(graph: &Graph, query: &str, held: &Held, tools: &[usize], matches: &Matches) -> Vec<f64> {
    let held = held.iter().map(|name| plain(name)).collect();
    let scored = Search { graph, given: forms_in(query), held, tools, matches }.scored_chains();
    let highest = scored.iter().map(|(score, _)| *score).fold(f32::MIN, f32::max);
    let mut likelihoods = vec![0.0; tools.len()];
    for (score, chain) in scored {
        for place in chain {
            likelihoods[place] += f64::from(score - highest).exp();
        }
    }
    likelihoods
}

impl Search<'_> {
    fn node(&self, place: usize) -> &Node {
        &self.graph.nodes[self.tools[place]]
    }

    fn scored_chains(&self) -> Vec<(f32, Vec<usize>)> {
        let promise: Vec<f32> = (0..self.tools.len())
            .map(|place| {
                self.matches.alone(place) + SHARE_IN_PICKING * FOR_PREFIX_TAKEN * self.prefixes_taken(&[place])
            })
            .collect();
        let best = |mut places: Vec<usize>, most: usize| {
            places.sort_by(|a, b| promise[*b].total_cmp(&promise[*a]));
            places.truncate(most);
            places
        };
        // Each chain comes with the number of ways in which its producers could have been chosen.
        let goals = best((0..self.tools.len()).collect(), GOALS);
        let mut open: Vec<_> = goals.into_iter().map(|goal| (vec![goal], 1)).collect();
        let mut scored = Vec::new();
        while let Some((chain, ways)) = open.pop() {
            if chain.len() < LONGEST_CHAIN {
                let producers = best(self.producers_for(&chain), PRODUCERS);
                for producer in &producers {
                    open.push(([&chain[..], &[*producer]].concat(), ways * producers.len()));
                }
            }
            scored.push((self.score(&chain, ways), chain));
        }
        scored
    }

    fn is_in_query(&self, need: &Need) -> bool {
        need.forms.iter().any(|form| form.is_prefix() && self.given.contains(form))
    }

    fn unmet(&self, place: usize) -> impl Iterator<Item = &Need> {
        self.node(place).needs.iter().filter(|need| !self.is_in_query(need) && !self.held.contains(&need.name))
    }

    /// The tools that could come before the chain's first call.
    fn producers_for(&self, chain: &[usize]) -> Vec<usize> {
        let mut places = BTreeSet::new();
        for need in self.unmet(chain[chain.len() - 1]) {
            places.extend(self.graph.producers(need).iter().filter_map(|tool| self.tools.binary_search(tool).ok()));
        }
        places.into_iter().filter(|place| !chain.contains(place)).collect()
    }

    fn takes(&self, chain: &[usize], form: &Form) -> bool {
        chain.iter().any(|place| self.node(*place).takes.contains(form))
    }

    /// An identifier from an earlier result counts as one more.
    fn prefixes_taken(&self, chain: &[usize]) -> f32 {
        let from_query = self.given.iter().filter(|form| form.is_prefix() && self.takes(chain, form)).count();
        let mut needs = chain.iter().flat_map(|place| &self.node(*place).needs);
        let from_result =
            needs.any(|need| need.is_identifier && self.held.contains(&need.name) && !self.is_in_query(need));
        (from_query + usize::from(from_result)) as f32
    }

    fn shapes_taken(&self, chain: &[usize]) -> f32 {
        let shapes = self.given.iter().filter(|form| !form.is_prefix() && !form.is_bare_number());
        shapes.filter(|form| self.takes(chain, form)).count() as f32
    }

    fn lacks_quantity(&self, chain: &[usize]) -> bool {
        let has_number = self.given.iter().any(|form| matches!(form, Form::Shape(shape) if shape.starts_with('0')));
        !has_number && chain.iter().any(|place| self.node(*place).needs_quantity)
    }

    fn score(&self, chain: &[usize], ways: usize) -> f32 {
        let (mut prefixes_lacking, mut shapes_lacking, mut names_looked_up) = (0.0, 0.0, 0.0);
        for (link, place) in chain.iter().enumerate() {
            for need in self.unmet(*place) {
                if chain[link + 1..].iter().any(|earlier| self.node(*earlier).gives.contains(&need.name)) {
                    names_looked_up += f32::from(!need.is_identifier);
                } else if need.forms.iter().any(Form::is_prefix) {
                    prefixes_lacking += 1.0;
                } else if !need.forms.is_empty() && need.forms.is_disjoint(&self.given) {
                    shapes_lacking += 1.0;
                }
            }
        }
        let (goal, earlier) = (self.node(chain[0]), chain[1..].iter().map(|place| self.node(*place)));
        let terms = [
            (FOR_PREFIX_TAKEN, self.prefixes_taken(chain)),
            (FOR_SHAPE_TAKEN, self.shapes_taken(chain)),
            (FOR_PREFIX_LACKING, prefixes_lacking),
            (FOR_SHAPE_LACKING, shapes_lacking),
            (FOR_QUANTITY_LACKING, f32::from(self.lacks_quantity(chain))),
            (FOR_LINK, earlier.len() as f32),
            (FOR_LOG_OF_PRODUCERS, (ways as f32).ln()),
            (FOR_NAME_LOOKED_UP, names_looked_up),
            (FOR_WRITE_BEFORE_GOAL, earlier.clone().filter(|node| node.writes).count() as f32),
            (FOR_OTHER_WORLD, earlier.filter(|node| node.world != goal.world).count() as f32),
        ];
        self.matches.together(chain) + terms.iter().map(|(weight, value)| weight * value).sum::<f32>()
    }
}
