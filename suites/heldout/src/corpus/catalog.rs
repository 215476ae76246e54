//! All of a corpus's tools, and the nested catalogs that a task is given from them.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use jsonschema::Validator;
use rtin_core::text::{closest, excerpt, grouped};
use rtin_core::{Digest, limits};
use serde_json::{Map, Value};

use super::{Task, Tool};

/// Not the study's seed: a task's catalogs are the same in every study, so rankings and results carry over.
const SEED: &str = "20260929";

#[derive(Debug, thiserror::Error)]
pub enum CatalogError {
    #[error("there are no tools")]
    Empty,
    #[error("there are more tools than the limit of {}", grouped(limits::CATALOG_TOOLS as u64))]
    TooMany,
    #[error("two tools have the route `{0}`; rename one")]
    Repeated(String),
    #[error("the tool `{}` {problem}", excerpt(route, 80))]
    Tool { route: String, problem: String },
}

pub struct Catalog {
    /// Sorted by route, so that a sorted list of positions is sorted by route too.
    tools: Vec<Tool>,
    validators: Vec<Validator>,
    /// For each world, the order in which tools join its catalogs.
    orders: BTreeMap<Option<String>, OnceLock<Vec<usize>>>,
}

fn validator(tool: &Tool) -> Result<Validator, CatalogError> {
    let refuse = |problem: String| CatalogError::Tool { route: tool.route.clone(), problem };
    let route = &tool.route;
    if route.is_empty()
        || route.trim() != route
        || route.contains(char::is_control)
        || route.chars().count() > limits::NAME_CHARS
    {
        return Err(refuse(format!(
            "needs a route of 1 to {} characters, with no space around it",
            limits::NAME_CHARS
        )));
    }
    if tool.parameters["type"] != "object" {
        return Err(refuse("needs `parameters` with \"type\": \"object\"".into()));
    }
    let built = jsonschema::options().should_validate_formats(false).build(&tool.parameters);
    built.map_err(|error| {
        refuse(format!(
            "has `parameters` that are no JSON Schema: at \"{}\", {}",
            error.instance_path(),
            excerpt(&error.to_string(), 200)
        ))
    })
}

impl Catalog {
    pub fn new(mut tools: Vec<Tool>) -> Result<Self, CatalogError> {
        match tools.len() {
            0 => return Err(CatalogError::Empty),
            count if count > limits::CATALOG_TOOLS => return Err(CatalogError::TooMany),
            _ => tools.sort_by(|a, b| a.route.cmp(&b.route)),
        }
        if let Some(pair) = tools.windows(2).find(|pair| pair[0].route == pair[1].route) {
            return Err(CatalogError::Repeated(pair[0].route.clone()));
        }
        let worlds = tools.iter().map(|tool| tool.world.clone()).chain([None]);
        Ok(Self {
            orders: worlds.map(|world| (world, OnceLock::new())).collect(),
            validators: tools.iter().map(validator).collect::<Result<_, _>>()?,
            tools,
        })
    }

    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    pub fn position(&self, route: &str) -> Option<usize> {
        self.tools.binary_search_by(|tool| tool.route.as_str().cmp(route)).ok()
    }

    /// The positions of those routes that exist.
    pub fn positions<R: AsRef<str>>(&self, routes: impl IntoIterator<Item = R>) -> Vec<usize> {
        routes.into_iter().filter_map(|route| self.position(route.as_ref())).collect()
    }

    pub fn tool(&self, route: &str) -> Option<&Tool> {
        Some(&self.tools[self.position(route)?])
    }

    /// The complaint about a route that is not here.
    pub fn no_such_route(&self, route: &str) -> String {
        let (route, routes) =
            (excerpt(route, 300), self.tools.iter().map(|tool| tool.route.as_str()).collect::<Vec<_>>());
        let fix = closest(&route, &routes).map_or(String::new(), |near| format!("; did you mean `{near}`?"));
        format!("the catalog has no route `{route}`{fix}")
    }

    /// What is wrong with a call's arguments, in words for the model.
    pub fn objection(&self, position: usize, arguments: &Map<String, Value>) -> Option<String> {
        let arguments = Value::Object(arguments.clone());
        let error = self.validators[position].validate(&arguments).err()?;
        let place = match error.instance_path().as_str().trim_start_matches('/') {
            "" => String::new(),
            path => format!("{path}: "),
        };
        Some(excerpt(&format!("{place}{error}"), 300))
    }

    fn order(&self, world: &Option<String>) -> &[usize] {
        let (world, order) = self.orders.get_key_value(world).unwrap_or_else(|| (&None, &self.orders[&None]));
        order.get_or_init(|| {
            let mut order: Vec<usize> = (0..self.tools.len()).collect();
            order.sort_by_cached_key(|position| {
                let tool = &self.tools[*position];
                (
                    world.is_some() && tool.world != *world,
                    Digest::of_parts([SEED, world.as_deref().unwrap_or(""), &tool.route]),
                )
            });
            order
        })
    }

    /// The task's catalog of `size` tools, sorted. It fills with the task's own routes, then their near misses, then
    /// the rest of its world, then other worlds. So sizes nest, and from a world's size up its tasks share a catalog.
    pub fn for_task(&self, task: &Task, size: u32) -> Vec<usize> {
        let mut taken = vec![false; self.tools.len()];
        let needed = self.positions(task.oracle_routes().into_iter().chain(task.near.iter().map(String::as_str)));
        let in_order = needed.into_iter().chain(self.order(&task.world).iter().copied());
        let mut chosen: Vec<_> =
            in_order.filter(|position| !std::mem::replace(&mut taken[*position], true)).take(size as usize).collect();
        chosen.sort_unstable();
        chosen
    }
}
