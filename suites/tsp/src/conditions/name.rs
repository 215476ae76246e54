//! The conditions, and their ids.

use crate::prompts::Step;
use crate::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Beginning,
    Middle,
    End,
}

/// How a recursive condition splits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    Triggered,
    /// As triggered, with children that return prose.
    Summarised,
    Forced,
}

/// Those with three phases may drop one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    OneCall,
    PlanThenAnswer,
    RawHandoff(Option<Phase>),
    SamePrompt,
    SummaryHandoff(Option<Phase>),
    TypedHandoff(Option<Phase>),
    Recursive(Split),
    /// The study's own. Its bound on calls is in the manifest.
    Program,
}

const ALL: [(&str, Condition); 18] = {
    use Condition::*;
    use Phase::*;
    [
        ("C0", OneCall),
        ("C1", PlanThenAnswer),
        ("C2", RawHandoff(None)),
        ("C3", SummaryHandoff(None)),
        ("C4", TypedHandoff(None)),
        ("C5", Recursive(Split::Triggered)),
        ("C5-summary", Recursive(Split::Summarised)),
        ("C5-forced", Recursive(Split::Forced)),
        ("C2-same-prompt", SamePrompt),
        ("C2-no-beginning", RawHandoff(Some(Beginning))),
        ("C2-no-middle", RawHandoff(Some(Middle))),
        ("C2-no-end", RawHandoff(Some(End))),
        ("C3-no-beginning", SummaryHandoff(Some(Beginning))),
        ("C3-no-middle", SummaryHandoff(Some(Middle))),
        ("C3-no-end", SummaryHandoff(Some(End))),
        ("C4-no-beginning", TypedHandoff(Some(Beginning))),
        ("C4-no-middle", TypedHandoff(Some(Middle))),
        ("C4-no-end", TypedHandoff(Some(End))),
    ]
};

impl Condition {
    pub fn ids() -> [&'static str; 18] {
        ALL.map(|(id, _)| id)
    }

    pub fn from_id(id: &str) -> Option<Self> {
        ALL.into_iter()
            .chain([(rtin_core::program::ID, Self::Program)])
            .find_map(|(known, condition)| (known == id).then_some(condition))
    }

    pub fn dropped(self) -> Option<Phase> {
        match self {
            Self::RawHandoff(phase) | Self::SummaryHandoff(phase) | Self::TypedHandoff(phase) => phase,
            _ => None,
        }
    }

    /// The roles that make its calls.
    pub fn roles(self) -> Vec<&'static str> {
        let phases = [(Phase::Beginning, "beginning"), (Phase::Middle, "middle"), (Phase::End, "end")];
        let phases = phases.into_iter().filter(|(phase, _)| self.dropped() != Some(*phase)).map(|(_, role)| role);
        match self {
            Self::OneCall | Self::PlanThenAnswer | Self::Program => Vec::new(),
            Self::SummaryHandoff(_) => phases.chain(["summariser"]).collect(),
            Self::Recursive(_) => phases.chain(["child"]).collect(),
            _ => phases.collect(),
        }
    }

    /// The calls of a sample that needs no repair, escalation or child.
    pub fn usual_calls(self) -> u32 {
        let phases = 3 - u32::from(self.dropped().is_some());
        match self {
            Self::OneCall | Self::PlanThenAnswer | Self::Program => 1,
            Self::SummaryHandoff(_) => 2 * phases - 1,
            _ => phases,
        }
    }

    pub fn max_calls(self, settings: &Settings) -> u32 {
        let mended = 2 * settings.repairs + settings.escalations;
        self.usual_calls()
            + match self {
                Self::TypedHandoff(_) => mended,
                // Beginning is asked again, with an outline, if the server finds the whole task too long.
                Self::Recursive(_) => mended + 1 + settings.children * (1 + settings.repairs),
                _ => 0,
            }
    }

    pub(crate) fn first_step(self) -> Step {
        match self {
            Self::OneCall | Self::Program => Step::Direct,
            Self::PlanThenAnswer => Step::PlanThenAnswer,
            Self::SamePrompt => Step::Same,
            Self::RawHandoff(Some(Phase::Beginning)) | Self::SummaryHandoff(Some(Phase::Beginning)) => Step::Middle,
            Self::RawHandoff(_) | Self::SummaryHandoff(_) => Step::Beginning,
            Self::TypedHandoff(Some(Phase::Beginning)) => Step::Packet,
            Self::TypedHandoff(_) | Self::Recursive(_) => Step::Frame,
        }
    }
}
