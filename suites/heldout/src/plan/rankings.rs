//! Another retriever's rankings, from a file.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use crate::Ranking;
use crate::corpus::{Catalog, Task};
use rtin_core::text::excerpt;
use rtin_core::{Digest, limits};
use serde::Deserialize;
use serde_json::Value;

use rtin_planner::input::InputError;
use rtin_planner::json_lines::{self, typed};

#[derive(Deserialize)]
struct Line {
    #[serde(alias = "semantic_task_id", alias = "task_id")]
    id: Value,
    catalog_size: Option<u32>,
    ranking: Vec<String>,
}

pub struct OutsideRankings {
    path: PathBuf,
    /// By task and catalog size. One with no size serves every size.
    rankings: BTreeMap<(String, Option<u32>), Ranking>,
}

impl OutsideRankings {
    pub fn read(path: &Path, catalog: &Catalog, tasks: &[Task]) -> Result<Self, InputError> {
        let (ids, mut rankings) = (tasks.iter().map(|task| task.id.as_str()).collect::<HashSet<_>>(), BTreeMap::new());
        json_lines::read(path, limits::TASK_FILE_BYTES, |_, fields| {
            let Line { id, catalog_size, ranking } = typed(fields)?;
            let id = id.as_str().map_or_else(|| id.to_string(), str::to_owned);
            if !ids.contains(id.as_str()) {
                return Err(format!("the corpus has no task `{}`", excerpt(&id, 80)));
            }
            let mut seen = HashSet::new();
            let position = |route: &String| match catalog.position(route) {
                None => Err(catalog.no_such_route(route)),
                Some(position) if !seen.insert(position) => Err(format!("`{route}` is ranked twice")),
                Some(position) => Ok(position),
            };
            match rankings.insert((id.clone(), catalog_size), ranking.iter().map(position).collect::<Result<_, _>>()?) {
                Some(_) => Err(format!("an earlier line ranks `{id}` for the same `catalog_size`")),
                None => Ok(()),
            }
        })?;
        Ok(Self { path: path.to_owned(), rankings })
    }

    pub fn digest(&self) -> Digest {
        Digest::of_parts(self.rankings.iter().map(|entry| serde_json::json!(entry).to_string()))
    }

    pub fn has(&self, task: &Task, size: u32) -> bool {
        self.line_for(task, size).is_some()
    }

    fn line_for(&self, task: &Task, size: u32) -> Option<&Ranking> {
        [Some(size), None].into_iter().find_map(|size| self.rankings.get(&(task.id.clone(), size)))
    }

    /// The best `depth` of the task's catalog, whose sorted tools are `tools`.
    pub fn rank(&self, task: &Task, tools: &[usize], depth: usize) -> Result<Ranking, InputError> {
        let absent = || {
            InputError::new(&self.path, None, format!("no line ranks `{}` for a catalog of {}", task.id, tools.len()))
        };
        let ranking = self.line_for(task, tools.len() as u32).ok_or_else(absent)?;
        Ok(ranking.iter().copied().filter(|tool| tools.binary_search(tool).is_ok()).take(depth).collect())
    }
}
