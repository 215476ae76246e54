//! A condition: which tools the agent sees, and how its inference is structured.

use std::fmt;
use std::str::FromStr;

use rtin_core::text::suggest;

use crate::settings::Settings;

/// The sets that `SR-PROGRESSIVE` shows before the whole catalog.
pub const PROGRESSIVE_SIZES: [usize; 2] = [3, 10];
pub const MOST_RETRIEVALS_AGAIN: u32 = 5;
const LARGEST_K: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    Full,
    Top(usize),
    Progressive,
    StateAware(usize),
    Oracle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Structure {
    Plain,
    PlanFirst,
    RawHandoff,
    SummaryHandoff,
    TypedHandoff,
    Recursive,
    /// The study's own. Its bound on calls is in the manifest.
    Program,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition {
    pub structure: Structure,
    pub visibility: Visibility,
}

#[derive(Debug, thiserror::Error)]
#[error("unknown condition \"{id}\"; {fix}")]
pub struct ConditionError {
    id: String,
    fix: String,
}

const STRUCTURES: [(&str, Structure); 7] = [
    ("C0", Structure::Plain),
    ("C1", Structure::PlanFirst),
    ("C2", Structure::RawHandoff),
    ("C3", Structure::SummaryHandoff),
    ("C4", Structure::TypedHandoff),
    ("C5", Structure::Recursive),
    (rtin_core::program::ID, Structure::Program),
];

fn structure(id: &str) -> Option<Structure> {
    STRUCTURES.iter().find(|(known, _)| *known == id).map(|(_, structure)| *structure)
}

fn visibility(id: &str) -> Option<Visibility> {
    let k =
        |digits: &str| digits.parse().ok().filter(|k: &usize| (1..=LARGEST_K).contains(k) && k.to_string() == digits);
    match id {
        "FULL" => Some(Visibility::Full),
        "ORACLE" => Some(Visibility::Oracle),
        "SR-PROGRESSIVE" => Some(Visibility::Progressive),
        _ => {
            let rest = id.strip_prefix("SR-")?;
            rest.strip_suffix("-STATE-AWARE")
                .map_or(k(rest).map(Visibility::Top), |digits| k(digits).map(Visibility::StateAware))
        }
    }
}

impl FromStr for Condition {
    type Err = ConditionError;

    fn from_str(id: &str) -> Result<Self, ConditionError> {
        let (first, second) = id.split_once('+').unwrap_or(("C0", id));
        let fix = match (structure(first), visibility(second)) {
            (Some(structure), Some(visibility)) => return Ok(Self { structure, visibility }),
            _ if structure(id).is_some() => format!("say which tools it sees, as in \"{id}+SR-5\""),
            (None, _) => "before the + goes one of C1 to C5, as in \"C4+SR-5\"".to_owned(),
            _ if second.strip_prefix("SR-").is_some_and(|k| k.parse::<u64>().is_ok()) => {
                format!("K runs from 1 to {LARGEST_K}")
            }
            _ => suggest(second, &["FULL", "SR-5", "SR-10", "SR-PROGRESSIVE", "ORACLE", "SR-5-STATE-AWARE"]),
        };
        Err(ConditionError { id: id.to_owned(), fix })
    }
}

impl fmt::Display for Visibility {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full => f.write_str("FULL"),
            Self::Top(k) => write!(f, "SR-{k}"),
            Self::Progressive => f.write_str("SR-PROGRESSIVE"),
            Self::StateAware(k) => write!(f, "SR-{k}-STATE-AWARE"),
            Self::Oracle => f.write_str("ORACLE"),
        }
    }
}

impl Visibility {
    /// How much of a ranking it needs. `None` if it uses no retriever.
    pub fn depth(self) -> Option<usize> {
        match self {
            Self::Top(k) | Self::StateAware(k) => Some(k),
            Self::Progressive => PROGRESSIVE_SIZES.last().copied(),
            Self::Full | Self::Oracle => None,
        }
    }

    /// The size of its first set.
    pub fn first_k(self) -> Option<usize> {
        if self == Self::Progressive { Some(PROGRESSIVE_SIZES[0]) } else { self.depth() }
    }
}

impl Condition {
    /// The calls around the tool loop, with no repair, escalation or child.
    pub fn phase_calls(self) -> u32 {
        match self.structure {
            Structure::Plain | Structure::PlanFirst | Structure::Program => 0,
            Structure::RawHandoff => 2,
            Structure::TypedHandoff | Structure::Recursive => 3,
            Structure::SummaryHandoff => 4,
        }
    }

    pub fn max_calls(self, settings: &Settings) -> u32 {
        let typed = 2 * settings.repairs + settings.escalations;
        let optional = match self.structure {
            Structure::TypedHandoff => typed,
            // Each child has a closing turn, a packet and its repairs.
            Structure::Recursive => typed + settings.children * (2 + settings.repairs),
            _ => 0,
        };
        settings.turns + self.phase_calls() + optional
    }
}
