//! The built-in tasks: written repositories and cases, and longer tasks that are drawn from written scenarios.

mod cases;
mod chains;
mod dice;
mod dossier;
mod key;
mod marks;
mod planning;
mod records;
mod scenario;
mod synthesis;
#[cfg(test)]
mod tests;
mod work;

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
use super::task::{Family, Task};

pub const BUILTIN: [&str; 3] = ["dev", "heldout", "challenge"];
pub const TIERS: [&str; 7] = ["easy", "medium", "hard", "frontier", "large", "long", "extreme"];
pub const GENERATED: [Family; 4] = [Family::Synthesis, Family::Artifact, Family::Planning, Family::Closure];
/// Beyond this a scenario runs out of codes for its things.
pub const MOST_TOKENS: u32 = 1_000_000;

const SEED: u64 = 20_261_226;
/// Each tier's difficulty and tokens. `large` and `long` ask what `hard` asks, so that only their length tells.
const TIER_SETTINGS: [(usize, u32); 7] =
    [(0, 0), (1, 2000), (2, 6000), (3, 16_000), (2, 48_000), (2, 160_000), (3, 80_000)];
/// Positions in [`TIERS`].
const HARD: usize = 2;
const FRONTIER: usize = 3;
const LARGE: usize = 4;
const LONG: usize = 5;
const EXTREME: usize = 6;
/// The tiers before `large` fit a context of 32,768 tokens.
const SHORT_TIERS: usize = LARGE;
/// Of the held-out scenarios. The others make `hard` tasks.
const HELDOUT_FRONTIER: usize = 24;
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
    #[error("a built-in case has no well-formed mark `{0}`")]
    Mark(String),
    #[error("a built-in case plans its blocked step `{0}`")]
    BlockedStep(String),
    #[error("{0} tasks are written, not generated")]
    NotGenerated(&'static str),
}

/// What a generator can turn up.
#[derive(Clone, Copy, Debug)]
pub struct Dials {
    pub tier: &'static str,
    /// From 0 to 3: how much is asked, and how many links and corrections lie before each answer.
    pub difficulty: usize,
    /// The sources' length, at four bytes a token. They are never shorter than their key needs.
    pub tokens: u32,
    /// The chance that a statement lands in a source other than its subject's own.
    pub coupling: f64,
}

impl Dials {
    /// Tasks take turns at each coupling. `tier` is a position in [`TIERS`]; with none, they take turns at the short
    /// tiers too.
    pub fn in_turn(position: usize, tier: Option<usize>) -> Self {
        let tier = tier.unwrap_or(position % SHORT_TIERS) % TIERS.len();
        let (difficulty, tokens) = TIER_SETTINGS[tier];
        Self { tier: TIERS[tier], difficulty, tokens, coupling: COUPLINGS[position % COUPLINGS.len()] }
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
            tier: Some(dials.tier.to_owned()),
            ..task
        };
        Ok(task.check().map(|()| task)?)
    }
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
    let scenarios = generator.scenarios.len();
    let mut draw = |family, position, tier| {
        let drawn = generator.tasks(family, position, Dials::in_turn(position, Some(tier)));
        drawn.map(|drawn| tasks.extend(drawn))
    };
    let family_at = |position: usize| GENERATED[(position + 1) % GENERATED.len()];
    if split == "dev" {
        for (offset, family) in GENERATED.into_iter().enumerate() {
            // A scenario meets each short tier once.
            (0..scenarios).try_for_each(|position| draw(family, position, (position + offset) % SHORT_TIERS))?;
        }
    } else {
        // One task or pair a scenario, as a written case has, so that no cluster outweighs the others.
        for position in 0..scenarios {
            draw(family_at(position), position, if position < HELDOUT_FRONTIER { FRONTIER } else { HARD })?;
        }
    }
    // These go round the scenarios again, so a study that leaves them out loses no cluster.
    let (large, long) = if split == "dev" { (4, 4) } else { (8, 12) };
    let tiers = [vec![LARGE; large], vec![LONG; long], vec![EXTREME; 8]].concat();
    for (position, tier) in (scenarios..).zip(tiers) {
        draw(family_at(position), position, tier)?;
    }
    tasks.extend(cases::tasks(split)?);
    Ok(tasks)
}

/// Twins on every held-out scenario: short, so that only overlooking a gap or misciting can fail them.
fn challenge() -> Result<Vec<Task>, CorpusError> {
    let generator = Generator { split: "challenge", ..Generator::new(false, SEED)? };
    let families = [Family::Synthesis, Family::Closure, Family::Synthesis, Family::Planning].into_iter().cycle();
    let twins = |(position, family)| {
        generator.twins(family, position, Dials { tokens: 3000, ..Dials::in_turn(position, Some(HARD)) })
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
