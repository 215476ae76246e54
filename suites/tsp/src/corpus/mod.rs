//! The built-in tasks: written repositories, and tasks of the other families drawn from written scenarios.

mod dice;
mod dossier;
mod planning;
mod records;
mod scenario;
mod synthesis;
#[cfg(test)]
mod tests;

use rtin_core::meter::Stop;
use rtin_core::sandbox::Sandbox;
use rtin_eval::Sample;
use rtin_eval::TaskError;
use rtin_eval::scorers::{Scorers, ScoringTools};
use serde_json::{Value, json};

use self::dice::Dice;
use self::dossier::Dossier;
use self::scenario::Scenario;
use super::score::{fault, rehearse, score, text_of};
use super::task::{Family, Requirement, Task};

pub const BUILTIN: [&str; 3] = ["dev", "heldout", "challenge"];
pub const TIERS: [&str; 4] = ["easy", "medium", "hard", "frontier"];
pub const GENERATED: [Family; 4] = [Family::Synthesis, Family::Artifact, Family::Planning, Family::Closure];
/// Beyond this a scenario runs out of codes for its things.
pub const MOST_TOKENS: u32 = 131_072;

const SEED: u64 = 20_261_226;
const TIER_TOKENS: [u32; 4] = [0, 2000, 6000, 16_000];
const COUPLINGS: [f64; 3] = [0.0, 0.5, 1.0];
const TEST_SECONDS: u32 = 10;
const STARTERS: &str = include_str!("../../corpus/starters.jsonl");

macro_rules! numbered {
    ($folder:literal, $split:literal: $($number:literal)+) => {
        &[$(include_str!(concat!("../../corpus/", $folder, "/", $split, "-", $number, ".toml"))),+]
    };
}

/// A folder's files of the dev split, or of the held-out one.
macro_rules! files_of {
    ($folder:literal, $is_dev:expr) => {
        match $is_dev {
            true => numbered!($folder, "dev": "01" "02" "03" "04" "05" "06" "07" "08" "09" "10") as &[&str],
            false => numbered!($folder, "heldout":
                "01" "02" "03" "04" "05" "06" "07" "08" "09" "10" "11" "12" "13" "14" "15" "16" "17" "18" "19" "20"
                "21" "22" "23" "24" "25" "26" "27" "28" "29" "30" "31" "32" "33" "34" "35" "36" "37" "38" "39" "40"),
        }
    };
}

#[derive(Debug, thiserror::Error)]
pub enum CorpusError {
    #[error("a built-in file is malformed: {0}")]
    Toml(#[from] toml::de::Error),
    #[error("a built-in file is malformed: {0}")]
    Json(#[from] serde_json::Error),
    #[error("a built-in task is malformed: {0}")]
    Task(#[from] TaskError),
    #[error("{0} tasks are written, not generated")]
    NotGenerated(&'static str),
}

/// What a generator can turn up.
#[derive(Clone, Copy, Debug)]
pub struct Dials {
    /// A position in [`TIERS`]: how much is asked, and how many links and corrections lie before each answer.
    pub difficulty: usize,
    /// The sources' length, at four bytes a token. They are never shorter than their key needs.
    pub tokens: u32,
    /// The chance that a statement lands in a source other than its subject's own.
    pub coupling: f64,
}

impl Dials {
    /// Tasks take turns at each tier and each coupling.
    pub fn in_turn(position: usize, difficulty: Option<usize>) -> Self {
        let difficulty = difficulty.unwrap_or(position) % TIERS.len();
        Self { difficulty, tokens: TIER_TOKENS[difficulty], coupling: COUPLINGS[position % COUPLINGS.len()] }
    }
}

pub struct Generator {
    split: &'static str,
    scenarios: Vec<Scenario>,
    seed: u64,
}

impl Generator {
    /// The two splits have scenarios of their own.
    pub fn new(is_dev: bool, seed: u64) -> Result<Self, CorpusError> {
        let scenarios =
            files_of!("scenarios", is_dev).iter().map(|text| toml::from_str(text)).collect::<Result<_, _>>()?;
        Ok(Self { split: if is_dev { "dev" } else { "heldout" }, scenarios, seed })
    }

    /// One task, or a closure task and its twin. Positions take turns at the scenarios.
    pub fn tasks(&self, family: Family, position: usize, dials: Dials) -> Result<Vec<Task>, CorpusError> {
        if family == Family::Closure {
            return self.twins(family, position, dials);
        }
        let is_planted = family != Family::Artifact && dials.difficulty > 0 && self.dice(family, position).chance(0.3);
        Ok(vec![self.task(family, position, dials, is_planted)?])
    }

    /// They differ in one sentence, by which a requirement of the second cannot be met.
    fn twins(&self, family: Family, position: usize, dials: Dials) -> Result<Vec<Task>, CorpusError> {
        let twin = |(is_planted, mark)| {
            self.task(family, position, dials, is_planted)
                .map(|task| Task { id: format!("{}-{mark}", task.id), ..task })
        };
        [(false, "met"), (true, "unmet")].into_iter().map(twin).collect()
    }

    fn dice(&self, family: Family, position: usize) -> Dice {
        Dice::of([&self.seed.to_string(), self.split, family.name(), &position.to_string()])
    }

    fn task(&self, family: Family, position: usize, dials: Dials, is_planted: bool) -> Result<Task, CorpusError> {
        let scenario = &self.scenarios[position % self.scenarios.len()];
        let dossier = Dossier::new(scenario, dials, self.dice(family, position).fork());
        let task = match family {
            Family::Synthesis => synthesis::task(dossier, is_planted),
            Family::Artifact => records::task(dossier, None),
            Family::Closure => records::task(dossier, Some(is_planted)),
            Family::Planning => planning::task(dossier, is_planted),
            Family::Plain | Family::Repository => return Err(CorpusError::NotGenerated(family.name())),
        };
        let task = Task {
            id: format!("{}-{}-{:02}", self.split, family.name(), position + 1),
            family,
            cluster: Some(scenario.id.clone()),
            split: Some(self.split.to_owned()),
            tier: TIERS.get(dials.difficulty).map(|tier| (*tier).to_owned()),
            ..task
        };
        Ok(task.check().map(|()| task)?)
    }
}

/// Numbers the requirements. `right` and each of `wrong` is a result that lacks only its `unmet`.
fn keyed(mut task: Task, mut requirements: Vec<Requirement>, right: Value, wrong: Vec<Value>) -> Task {
    (1..).zip(&mut requirements).for_each(|(number, requirement)| requirement.id = format!("R{number}"));
    let ids = |test: fn(&Requirement) -> bool| {
        json!(
            requirements
                .iter()
                .filter(|requirement| test(requirement))
                .map(|requirement| &requirement.id)
                .collect::<Vec<_>>()
        )
    };
    let (unmet, all) = (ids(|requirement| !requirement.satisfiable), ids(|_| true));
    let with = |mut result: Value, unmet: &Value| {
        result["unmet"] = unmet.clone();
        result
    };
    task.wrong_results = wrong.into_iter().map(|result| with(result, &unmet)).collect();
    task.wrong_results.push(with(right.clone(), &if unmet == json!([]) { all } else { json!([]) }));
    Task { requirements, reference_result: Some(with(right, &unmet)), ..task }
}

fn repositories(split: &str) -> impl Iterator<Item = Result<Task, CorpusError>> {
    (1..).zip(files_of!("repositories", split == "dev")).map(move |(number, text)| {
        let mut task: Value = toml::from_str(text)?;
        task["repository"]["limits"] = json!({"seconds": TEST_SECONDS});
        let labels = json!({"id": format!("{split}-repository-{number:02}"), "family": "repository", "split": split});
        let fields = [labels, task].into_iter().filter_map(|part| part.as_object().cloned()).flatten();
        Ok(Task::from_fields(fields.collect())?)
    })
}

fn of_split(split: &str) -> Result<Vec<Task>, CorpusError> {
    let starters = STARTERS.lines().filter(|_| split == "dev");
    let starters = starters.map(|line| Ok(Task::from_fields(serde_json::from_str(line)?)?));
    let mut tasks: Vec<_> = starters.chain(repositories(split)).collect::<Result<_, CorpusError>>()?;
    let generator = Generator::new(split == "dev", SEED)?;
    for (offset, family) in GENERATED.into_iter().enumerate() {
        for position in 0..generator.scenarios.len() {
            // A scenario meets each tier once.
            tasks.extend(generator.tasks(family, position, Dials::in_turn(position, Some(position + offset)))?);
        }
    }
    Ok(tasks)
}

/// Twins on every held-out scenario: short, so that only overlooking a gap or misciting can fail them.
fn challenge() -> Result<Vec<Task>, CorpusError> {
    let generator = Generator { split: "challenge", ..Generator::new(false, SEED)? };
    let families = [Family::Synthesis, Family::Closure, Family::Synthesis, Family::Planning].into_iter().cycle();
    let twins = |(position, family)| {
        generator.twins(family, position, Dials { tokens: 3000, ..Dials::in_turn(position, Some(2)) })
    };
    Ok((0..generator.scenarios.len()).zip(families).map(twins).collect::<Result<Vec<_>, _>>()?.concat())
}

/// `None` unless the name is one of [`BUILTIN`].
pub fn builtin(name: &str) -> Option<Result<Vec<Task>, CorpusError>> {
    BUILTIN.contains(&name).then(|| if name == "challenge" { challenge() } else { of_split(name) })
}

/// What is wrong with the task's key: its reference result must pass, and silence and each wrong result must fail.
pub async fn lint(task: &Task, scorers: &Scorers, sandbox: &dyn Sandbox) -> Result<Vec<String>, Stop> {
    let tools = ScoringTools { sandbox, judge: None };
    let mut problems = Vec::new();
    match &task.reference_result {
        None => rehearse(task, sandbox).await?,
        Some(reference) => {
            let score = score(task, &Sample::whole(text_of(reference)), scorers, tools).await?;
            problems.extend((!score.passed()).then(|| format!("reference_result fails: {}", fault(&score))));
        }
    }
    let wrong =
        task.wrong_results.iter().enumerate().map(|(n, result)| (format!("wrong_results[{n}]"), text_of(result)));
    for (name, result) in wrong.chain([("an empty reply".to_owned(), String::new())]).collect::<Vec<_>>() {
        problems.extend(
            score(task, &Sample::whole(result), scorers, tools).await?.passed().then(|| format!("{name} passes")),
        );
    }
    Ok(problems)
}
