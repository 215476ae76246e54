//! Runs a study's retriever: for the candidate sets that a run freezes, and for the table of its quality.

use std::collections::{BTreeMap, BTreeSet};

use super::keys::RetrieverKind;
use crate::corpus::builtin::CATALOG_SIZES;
use crate::corpus::duplicates::shared_wording;
use crate::frozen::{ExampleRequests, RetrievalCost};
use crate::retrieval::{Quality, Retriever};
use crate::{Candidates, Held, Ranking, Rankings, Visibility, reachable_states};
use rayon::prelude::*;
use rtin_core::embedder::{EmbedError, Embedder};
use rtin_core::text::counted;
use rtin_planner::suite::CompletionError;
use serde::Serialize;

use super::HeldoutStudy;
use super::rankings::OutsideRankings;
use rtin_planner::input::{InputError, TomlFile};

const REPORTED_K: [usize; 3] = [3, 5, 10];

pub struct Retrieved {
    pub candidates: Candidates,
    pub cost: RetrievalCost,
}

/// Over the tasks that need a call: all of them, or those of one language or stratum.
#[derive(Clone, Debug, Serialize)]
pub struct RetrievalRow {
    pub retriever: &'static str,
    pub catalog_size: u32,
    pub k: usize,
    pub language: Option<String>,
    pub stratum: Option<String>,
    pub tasks: usize,
    pub required_routes: usize,
    pub found_routes: usize,
    pub recall: f64,
    pub full_coverage: f64,
    pub mrr: f64,
    pub ndcg: f64,
}

enum Ranker<'a> {
    Own(Box<Retriever>),
    Outside(&'a OutsideRankings),
}

impl HeldoutStudy {
    /// How much of a ranking the conditions need. `None` when none retrieves.
    pub fn depth(&self) -> Option<usize> {
        self.conditions.iter().filter_map(|condition| condition.visibility.depth()).max()
    }

    fn is_state_aware(&self) -> bool {
        self.conditions.iter().any(|condition| matches!(condition.visibility, Visibility::StateAware(_)))
    }

    /// Finds at once what would stop the candidate sets from being made. Returns a warning.
    pub(super) fn check_rankings(&self, file: &TomlFile) -> Result<Option<String>, InputError> {
        if let Some(task) = self.tasks.iter().find(|task| self.is_state_aware() && reachable_states(task).is_none()) {
            return Err(file.error_at(
                "conditions",
                format!("`{}` has too many steps in any order for a state-aware condition", task.id),
            ));
        }
        let Some((outside, depth)) = self.outside.as_ref().zip(self.depth()) else { return Ok(None) };
        let mut short = 0;
        for (task, size) in self.tasks.iter().flat_map(|task| self.catalog_sizes.iter().map(move |size| (task, *size)))
        {
            let tools = self.suite.catalog().for_task(task, size);
            short += u64::from(outside.rank(task, &tools, depth)?.len() < depth.min(tools.len()));
        }
        Ok((short > 0).then(|| {
            format!(
                "fewer than {depth} tools of the task's catalog are ranked in {}, so the agent will see fewer",
                counted(short, "candidate set")
            )
        }))
    }

    fn ranker(&self, kind: RetrieverKind, embedder: Option<&dyn Embedder>) -> Result<Ranker<'_>, CompletionError> {
        let embedder = match (kind, &self.outside) {
            (RetrieverKind::Rankings, Some(outside)) => return Ok(Ranker::Outside(outside)),
            (RetrieverKind::Hybrid, _) => {
                Some(embedder.ok_or(EmbedError("none was given to the hybrid retriever".into()))?)
            }
            _ => None,
        };
        Ok(Ranker::Own(Retriever::new(self.suite.catalog(), self.queries(), embedder)?.into()))
    }

    fn rank(
        &self,
        ranker: &Ranker<'_>,
        task: usize,
        size: u32,
        held: &Held,
        depth: usize,
    ) -> Result<Ranking, InputError> {
        let tools = self.suite.catalog().for_task(&self.tasks[task], size);
        match ranker {
            Ranker::Own(retriever) => Ok(retriever.rank(task, held, &tools, depth)),
            Ranker::Outside(outside) => outside.rank(&self.tasks[task], &tools, depth),
        }
    }

    /// `None` unless the study's retriever reads some.
    pub fn example_requests(&self) -> Option<ExampleRequests> {
        let tools = self.suite.catalog().tools();
        let requests: Vec<_> = tools.iter().flat_map(|tool| tool.example_requests.clone()).collect();
        if requests.is_empty() || self.retriever.kind() != RetrieverKind::Hybrid {
            return None;
        }
        let alike = shared_wording(&self.queries(), &requests, |_, _| true);
        Some(ExampleRequests { count: requests.len() as u64, tasks_worded_alike: alike.len() as u64 })
    }

    fn queries(&self) -> Vec<String> {
        self.tasks.iter().map(|task| task.query.clone()).collect()
    }

    /// `None` when no condition retrieves.
    pub fn retrieve(&self, embedder: Option<&dyn Embedder>) -> Result<Option<Retrieved>, CompletionError> {
        let Some(depth) = self.depth() else { return Ok(None) };
        let ranker = self.ranker(self.retriever.kind(), embedder)?;
        let rankings = |task: usize, size: u32| {
            let states = reachable_states(&self.tasks[task]).filter(|_| self.is_state_aware()).into_iter().flatten();
            let again = states.map(|held| self.rank(&ranker, task, size, &held, depth).map(|ranking| (held, ranking)));
            Ok(Rankings {
                first: self.rank(&ranker, task, size, &Held::new(), depth)?,
                again: again.collect::<Result<_, _>>()?,
            })
        };
        let of_task = |task| self.catalog_sizes.iter().map(|size| rankings(task, *size)).collect();
        let candidates =
            (0..self.tasks.len()).into_par_iter().map(of_task).collect::<Result<Candidates, InputError>>()?;
        let built_in = if let Ranker::Own(retriever) = &ranker { Some(retriever) } else { None };
        let cost = RetrievalCost {
            retriever: self.retriever.kind().name().to_owned(),
            candidate_sets: candidates.iter().flatten().map(|rankings| 1 + rankings.again.len() as u64).sum(),
            embedder: embedder.map(|embedder| embedder.pin().clone()),
            catalog_tokens: built_in.and_then(|retriever| retriever.catalog_tokens),
            query_tokens: built_in.and_then(|retriever| retriever.query_tokens),
            example_requests: self.example_requests(),
        };
        Ok(Some(Retrieved { candidates, cost }))
    }

    /// The study's retriever, then plain BM25. A built-in corpus is measured at all its sizes as well as the study's.
    pub fn retrieval_table(&self, embedder: Option<&dyn Embedder>) -> Result<Vec<RetrievalRow>, CompletionError> {
        let is_ranked = |size: &&u32| {
            self.outside.as_ref().is_none_or(|outside| self.tasks.iter().all(|task| outside.has(task, **size)))
        };
        let sizes: BTreeSet<_> = CATALOG_SIZES
            .iter()
            .filter(|size| self.is_builtin && is_ranked(size))
            .chain(&self.catalog_sizes)
            .copied()
            .collect();
        let ks: BTreeSet<_> =
            self.conditions.iter().filter_map(|condition| condition.visibility.depth()).chain(REPORTED_K).collect();
        let mut kinds = vec![self.retriever.kind(), RetrieverKind::Bm25];
        kinds.dedup();
        let mut rows = Vec::new();
        for kind in kinds {
            let ranker = self.ranker(kind, embedder)?;
            for size in &sizes {
                let needing = (0..self.tasks.len()).into_par_iter().filter(|task| !self.tasks[*task].routes.is_empty());
                let rank =
                    |task| Ok((task, self.rank(&ranker, task, *size, &Held::new(), ks.last().copied().unwrap_or(0))?));
                let rankings = needing.map(rank).collect::<Result<Vec<_>, InputError>>()?;
                rows.extend(ks.iter().flat_map(|k| self.rows(kind, *size, *k, &rankings)));
            }
        }
        Ok(rows)
    }

    fn rows(
        &self,
        kind: RetrieverKind,
        catalog_size: u32,
        k: usize,
        rankings: &[(usize, Ranking)],
    ) -> Vec<RetrievalRow> {
        let mut slices: BTreeMap<_, Vec<(usize, Quality)>> = BTreeMap::new();
        for (task, ranking) in rankings.iter().map(|(task, ranking)| (&self.tasks[*task], ranking)) {
            let required = BTreeSet::from_iter(self.suite.catalog().positions(&task.routes));
            for slice in BTreeSet::from([(None, None), (None, task.language.clone()), (task.stratum.clone(), None)]) {
                slices.entry(slice).or_default().push((required.len(), Quality::of(ranking, &required, k)));
            }
        }
        let row = |((stratum, language), tasks): (_, Vec<(usize, Quality)>)| {
            let mean = |value: fn(&(usize, Quality)) -> f64| tasks.iter().map(value).sum::<f64>() / tasks.len() as f64;
            let (required_routes, found_routes) =
                tasks.iter().fold((0, 0), |sums, (required, quality)| (sums.0 + required, sums.1 + quality.found));
            RetrievalRow {
                retriever: kind.name(),
                catalog_size,
                k,
                language,
                stratum,
                tasks: tasks.len(),
                required_routes,
                found_routes,
                recall: found_routes as f64 / required_routes as f64,
                full_coverage: mean(|(required, quality)| f64::from(quality.found == *required)),
                mrr: mean(|(_, quality)| quality.reciprocal_rank),
                ndcg: mean(|(_, quality)| quality.ndcg),
            }
        };
        slices.into_iter().map(row).collect()
    }
}
