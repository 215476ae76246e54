//! The ten worlds that ship in the binary. `heldout/worlds/README.md` describes their files.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::identity::{LANGUAGES, STRATA};
use super::tool::{FREE_TEXT, UNIT};
use super::{Catalog, Effect, Task, Tool};

pub const CATALOG_SIZES: [u32; 4] = [100, 250, 500, 1000];
const TODAY: &str = "Today is Monday, 2027-03-01.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    Dev,
    /// Dev tasks that the retriever's weights were fitted to.
    DevTuning,
    /// Dev tasks of which only totals were seen, to choose among retrievers.
    DevChoosing,
    Heldout,
}

impl Split {
    pub const ALL: [Self; 4] = [Self::Dev, Self::DevTuning, Self::DevChoosing, Self::Heldout];

    pub fn from_source(source: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|split| source.strip_prefix("builtin:") == Some(split.name()))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Dev => "dev",
            Self::DevTuning => "dev-tuning",
            Self::DevChoosing => "dev-choosing",
            Self::Heldout => "heldout",
        }
    }

    /// The split that it was written together with. Within a stratum, no two tasks of the pair have the same routes.
    pub fn companion(self) -> Self {
        match self {
            Self::Dev => Self::Heldout,
            Self::DevTuning => Self::DevChoosing,
            Self::DevChoosing => Self::DevTuning,
            Self::Heldout => Self::Dev,
        }
    }
}

struct World {
    folder: &'static str,
    endpoints: &'static str,
    requests: &'static str,
    dev: &'static str,
    dev_tuning: &'static str,
    dev_choosing: &'static str,
    heldout: &'static str,
}

macro_rules! worlds {
    ($($folder:literal),+) => {
        [$(World {
            folder: $folder,
            endpoints: include_str!(concat!("../../worlds/", $folder, "/endpoints.toml")),
            requests: include_str!(concat!("../../worlds/", $folder, "/requests.toml")),
            dev: include_str!(concat!("../../worlds/", $folder, "/dev.toml")),
            dev_tuning: include_str!(concat!("../../worlds/", $folder, "/dev-tuning.toml")),
            dev_choosing: include_str!(concat!("../../worlds/", $folder, "/dev-choosing.toml")),
            heldout: include_str!(concat!("../../worlds/", $folder, "/heldout.toml")),
        }),+]
    };
}

static WORLDS: [World; 10] = worlds![
    "01-payments",
    "02-shop",
    "03-warehouse",
    "04-fleet",
    "05-hotel",
    "06-clinic",
    "07-lab",
    "08-facilities",
    "09-cloud",
    "10-ci"
];

#[derive(Debug, thiserror::Error)]
#[error("the built-in corpus is broken, in {place}: {problem}")]
pub struct BuiltinError {
    place: String,
    problem: String,
}

fn broken<E: ToString>(place: &str) -> impl Fn(E) -> BuiltinError {
    move |error| BuiltinError { place: place.to_owned(), problem: error.to_string() }
}

/// By route, and then by language.
type ExampleRequests = BTreeMap<String, BTreeMap<String, Vec<String>>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Endpoint {
    route: String,
    effect: Effect,
    description: String,
    #[serde(default)]
    input: Map<String, Value>,
    output: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    r#type: Kind,
    about: String,
    unit: Option<String>,
    values: Option<Vec<String>>,
    #[serde(default)]
    optional: bool,
    default: Option<Value>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    String,
    Text,
    Integer,
    Number,
    Boolean,
    Date,
    Time,
    Strings,
}

impl Kind {
    fn schema(self) -> Value {
        match self {
            Self::String => json!({"type": "string"}),
            Self::Text => json!({"type": "string", FREE_TEXT: true}),
            Self::Integer => json!({"type": "integer"}),
            Self::Number => json!({"type": "number"}),
            Self::Boolean => json!({"type": "boolean"}),
            Self::Date => json!({"type": "string", "pattern": "^[0-9]{4}-[0-9]{2}-[0-9]{2}$"}),
            Self::Time => json!({"type": "string", "pattern": "^[0-9]{2}:[0-9]{2}$"}),
            Self::Strings => json!({"type": "array", "items": {"type": "string"}}),
        }
    }
}

impl Input {
    fn schema(self) -> Value {
        let mut schema = self.r#type.schema();
        let form = match (self.r#type, &self.unit) {
            (Kind::Date, _) => ", as YYYY-MM-DD".to_owned(),
            (Kind::Time, _) => ", as HH:MM".to_owned(),
            (_, unit) => unit.as_ref().map_or(String::new(), |unit| format!(", in {unit}")),
        };
        schema["description"] = format!("{}{form}", self.about).into();
        let keywords =
            [(UNIT, self.unit.map(Value::from)), ("enum", self.values.map(Value::from)), ("default", self.default)];
        for (keyword, value) in keywords {
            value.into_iter().for_each(|value| schema[keyword] = value);
        }
        schema
    }
}

fn object_schema(properties: Map<String, Value>, required: Vec<String>) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn output_schema(shape: &Value) -> serde_json::Result<Value> {
    Ok(match shape {
        Value::Array(_) => json!({"type": "array", "items": output_schema(&shape[0])?}),
        Value::Object(fields) => {
            let properties = fields.iter().map(|(name, shape)| Ok((name.clone(), output_schema(shape)?)));
            object_schema(properties.collect::<serde_json::Result<_>>()?, fields.keys().cloned().collect())
        }
        kind => Kind::deserialize(kind)?.schema(),
    })
}

impl World {
    fn name(&self) -> String {
        self.folder.trim_start_matches(|c: char| !c.is_alphabetic()).to_owned()
    }

    /// Each file is one array of tables.
    fn entries<T: DeserializeOwned>(&self, text: &str) -> Result<Vec<T>, BuiltinError> {
        let file: BTreeMap<String, Vec<T>> = toml::from_str(text).map_err(broken(self.folder))?;
        Ok(file.into_values().flatten().collect())
    }

    fn task_file(&self, split: Split) -> &'static str {
        match split {
            Split::Dev => self.dev,
            Split::DevTuning => self.dev_tuning,
            Split::DevChoosing => self.dev_choosing,
            Split::Heldout => self.heldout,
        }
    }

    fn tool(&self, endpoint: Endpoint, example_requests: Vec<String>) -> serde_json::Result<Tool> {
        let (mut properties, mut required) = (Map::new(), Vec::new());
        for (name, input) in endpoint.input {
            let input = Input::deserialize(input)?;
            required.extend((!input.optional && input.default.is_none()).then(|| name.clone()));
            properties.insert(name, input.schema());
        }
        Ok(Tool {
            route: endpoint.route,
            effect: Some(endpoint.effect),
            description: endpoint.description,
            parameters: object_schema(properties, required),
            output: output_schema(&endpoint.output)?,
            world: Some(self.name()),
            example_requests,
        })
    }

    fn task(&self, mut task: Task) -> Task {
        // An id ends with its stratum, its language and a number.
        let mut parts = task.id.rsplit('-').skip(1).map(str::to_owned);
        (task.language, task.stratum) = (parts.next(), parts.next());
        task.steps.iter_mut().for_each(|step| _ = step.args.get_or_insert_default());
        Task { world: Some(self.name()), context: Some(TODAY.to_owned()), ..task }
    }
}

pub fn catalog() -> Result<Catalog, BuiltinError> {
    let mut tools = Vec::new();
    for world in &WORLDS {
        let mut requests: ExampleRequests = toml::from_str(world.requests).map_err(broken(world.folder))?;
        for endpoint in world.entries::<Endpoint>(world.endpoints)? {
            let by_language = requests.remove(&endpoint.route).unwrap_or_default();
            tools.push(
                world.tool(endpoint, by_language.into_values().flatten().collect()).map_err(broken(world.folder))?,
            );
        }
        if let Some(route) = requests.keys().next() {
            return Err(broken(world.folder)(format!(
                "there are example requests for `{route}`, which is no endpoint"
            )));
        }
    }
    Catalog::new(tools).map_err(broken("the endpoints"))
}

/// As their files have them, in the scaffold's order.
pub fn unresolved_tasks(split: Split) -> Result<Vec<Task>, BuiltinError> {
    let mut tasks = Vec::new();
    for world in &WORLDS {
        let written = world.entries(world.task_file(split))?;
        tasks.extend(written.into_iter().map(|task| world.task(task)));
    }
    let place =
        |names: &[&str], name: &Option<String>| names.iter().position(|listed| Some(*listed) == name.as_deref());
    tasks
        .sort_by_cached_key(|task| (place(&STRATA, &task.stratum), place(&LANGUAGES, &task.language), task.id.clone()));
    Ok(tasks)
}

/// The tasks of every split that may be tuned on, as their files have them.
pub fn unresolved_dev_tasks() -> Result<Vec<Task>, BuiltinError> {
    let mut tasks = Vec::new();
    for split in Split::ALL.into_iter().filter(|split| *split != Split::Heldout) {
        tasks.extend(unresolved_tasks(split)?);
    }
    Ok(tasks)
}

pub fn tasks(split: Split, catalog: &Catalog) -> Result<Vec<Task>, BuiltinError> {
    let resolve = |task: Task| {
        let id = task.id.clone();
        task.resolve(catalog).map_err(broken(&id))
    };
    unresolved_tasks(split)?.into_iter().map(resolve).collect()
}
