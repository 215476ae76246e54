//! Adds the tools that produce a candidate's required inputs.
//!
//! A request is served by a chain of up to three tools, each needing an identifier from the one before. A chain is
//! likely when its tools match the query, take the identifiers that the query has, and lack no other. A tool's score
//! is the summed likelihood of the chains that it is in.

use std::collections::{BTreeSet, HashMap};

use super::words::identifier_prefixes;
use crate::candidates::Held;
use crate::corpus::{Catalog, Tool};

const GOALS: usize = 60;
const PRODUCERS: usize = 4;
const LONGEST_CHAIN: usize = 3;
/// The best tool's share of a chain's match. The rest is the mean of its tools.
const SHARE_OF_BEST: f32 = 0.7;
const FOR_IDENTIFIER_TAKEN: f32 = 2.5;
const FOR_IDENTIFIER_LACKING: f32 = -2.5;
const FOR_EACH_LINK: f32 = -1.5;

type Prefixes = BTreeSet<String>;

/// A required input that names a thing.
struct Need {
    name: String,
    /// Of the examples in its schema. With none, nobody can tell whether a query gives it.
    prefixes: Prefixes,
}

struct Ports {
    needs: Vec<Need>,
    takes: Prefixes,
    gives: BTreeSet<String>,
}

pub struct Graph {
    tools: Vec<Ports>,
    producers: HashMap<String, Vec<usize>>,
}

/// `order_id` and `orderId` are one name.
fn plain(name: &str) -> String {
    name.replace(['_', '-'], "").to_lowercase()
}

fn ports(tool: &Tool) -> Ports {
    let prefixes = |name: &str| identifier_prefixes(&tool.input(name).to_string());
    let needs = tool.required().map(|name| Need { name: plain(name), prefixes: prefixes(name) });
    let needs: Vec<_> = needs
        .filter(|need| !need.prefixes.is_empty() || ["id", "number"].iter().any(|end| need.name.ends_with(end)))
        .collect();
    // A tool that hands back its own input has not produced it.
    let gives = tool
        .output_fields()
        .into_iter()
        .map(plain)
        .filter(|field| needs.iter().all(|need| need.name != *field))
        .collect();
    Ports { takes: tool.inputs().flat_map(|(name, _)| prefixes(name)).collect(), needs, gives }
}

impl Graph {
    pub fn new(catalog: &Catalog) -> Self {
        let (tools, mut producers) =
            (catalog.tools().iter().map(ports).collect::<Vec<_>>(), HashMap::<_, Vec<_>>::new());
        for (position, tool) in tools.iter().enumerate() {
            tool.gives.iter().for_each(|field| producers.entry(field.clone()).or_default().push(position));
        }
        Self { tools, producers }
    }

    /// `matches` has how well each of the sorted `tools` matches the query. The result is in the same order, and is 0
    /// for a tool in no likely chain.
    pub fn likelihoods(&self, query: &str, held: &Held, tools: &[usize], matches: &[f32]) -> Vec<f64> {
        let search = Search {
            graph: self,
            given: identifier_prefixes(query),
            held: held.iter().map(|name| plain(name)).collect(),
            tools,
            matches,
        };
        let mut open: Vec<Vec<usize>> =
            search.best((0..tools.len()).collect(), GOALS).into_iter().map(|goal| vec![goal]).collect();
        let mut scored = Vec::new();
        while let Some(chain) = open.pop() {
            open.extend(search.producers_for(&chain).into_iter().map(|producer| [&chain[..], &[producer]].concat()));
            scored.push((search.score(&chain), chain));
        }
        let highest = scored.iter().map(|(score, _)| *score).fold(f32::MIN, f32::max);
        let mut likelihoods = vec![0.0; tools.len()];
        for (score, chain) in scored {
            chain.into_iter().for_each(|place| likelihoods[place] += f64::from(score - highest).exp());
        }
        likelihoods
    }
}

/// Chains hold places in `tools`, from the goal back to the first call.
struct Search<'a> {
    graph: &'a Graph,
    given: Prefixes,
    held: BTreeSet<String>,
    tools: &'a [usize],
    matches: &'a [f32],
}

impl Search<'_> {
    fn ports(&self, place: usize) -> &Ports {
        &self.graph.tools[self.tools[place]]
    }

    fn unmet(&self, place: usize) -> impl Iterator<Item = &Need> {
        self.ports(place)
            .needs
            .iter()
            .filter(|need| need.prefixes.is_disjoint(&self.given) && !self.held.contains(&need.name))
    }

    fn for_identifiers_taken(&self, chain: &[usize]) -> f32 {
        let ports = || chain.iter().map(|place| self.ports(*place));
        let from_query = self.given.iter().filter(|prefix| ports().any(|tool| tool.takes.contains(*prefix))).count();
        let is_new = |need: &Need| self.held.contains(&need.name) && need.prefixes.is_disjoint(&self.given);
        FOR_IDENTIFIER_TAKEN * (from_query + usize::from(ports().flat_map(|tool| &tool.needs).any(is_new))) as f32
    }

    fn best(&self, places: BTreeSet<usize>, most: usize) -> Vec<usize> {
        let mut scored: Vec<_> = places
            .into_iter()
            .map(|place| (place, self.matches[place] + self.for_identifiers_taken(&[place])))
            .collect();
        scored.sort_by(|a, b| b.1.total_cmp(&a.1));
        scored.into_iter().take(most).map(|(place, _)| place).collect()
    }

    fn producers_for(&self, chain: &[usize]) -> Vec<usize> {
        let needs =
            chain.last().filter(|_| chain.len() < LONGEST_CHAIN).into_iter().flat_map(|first| self.unmet(*first));
        let producers = needs.filter_map(|need| self.graph.producers.get(&need.name)).flatten();
        self.best(
            producers
                .filter_map(|tool| self.tools.binary_search(tool).ok())
                .filter(|place| !chain.contains(place))
                .collect(),
            PRODUCERS,
        )
    }

    fn score(&self, chain: &[usize]) -> f32 {
        let matches = || chain.iter().map(|place| self.matches[*place]);
        let (best, mean) = (matches().fold(f32::MIN, f32::max), matches().sum::<f32>() / chain.len() as f32);
        let lacking = |link: usize| {
            let is_produced =
                |need: &Need| chain[link + 1..].iter().any(|earlier| self.ports(*earlier).gives.contains(&need.name));
            self.unmet(chain[link]).filter(|need| !need.prefixes.is_empty() && !is_produced(need)).count()
        };
        SHARE_OF_BEST * best
            + (1.0 - SHARE_OF_BEST) * mean
            + self.for_identifiers_taken(chain)
            + FOR_IDENTIFIER_LACKING * (0..chain.len()).map(lacking).sum::<usize>() as f32
            + FOR_EACH_LINK * (chain.len() - 1) as f32
    }
}
