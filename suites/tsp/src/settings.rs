//! A study's `[protocol]` table.

use crate::recursion::Signals;
use rtin_core::metric::{self, MetricGroup, Scale};
use rtin_core::study::{StudyError, from_table};
use rtin_core::text::suggest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How much of a structured result the decoder is held to. It is the same for every condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Constrain {
    /// The reply's own keys, and the task's artifact schema within them.
    Artifact,
    /// The reply's own keys only, so that `artifact_validity` measures the model.
    Envelope,
    /// No schema is sent, for endpoints that refuse one.
    Nothing,
}

/// When C5 splits a task that would fit whole, and when the analysis holds that a split was worth it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Trigger {
    /// The least of each of these three, and the most of the fourth.
    pub pressure: f64,
    pub decomposability: f64,
    pub focus_gain: f64,
    pub coordination_cost: f64,
    /// The metric that a split should raise.
    pub quality: String,
    /// The rise in it that pays for twice the tokens.
    pub price: f64,
}

impl Default for Trigger {
    fn default() -> Self {
        let quality = metric::PASSED.to_owned();
        Self { pressure: 0.2, decomposability: 0.5, focus_gain: 0.3, coordination_cost: 4.0, quality, price: 0.05 }
    }
}

impl Trigger {
    pub fn thresholds(&self) -> Signals {
        Signals::from_values([self.pressure, self.decomposability, self.focus_gain, self.coordination_cost])
    }

    fn check(&self) -> Result<(), StudyError> {
        let at = |key: &str, problem: String| Err(StudyError::at(format!("protocol.trigger.{key}"), problem));
        let numbers = Signals::KEYS.into_iter().zip(self.thresholds().values()).chain([("price", self.price)]);
        if let Some((key, _)) = numbers.into_iter().find(|(_, value)| !(value.is_finite() && *value >= 0.0)) {
            return at(key, "must be 0 or more".into());
        }
        let specs = super::metric_specs();
        let qualities =
            specs.iter().filter(|spec| spec.scale == Scale::GoodRate && spec.group != MetricGroup::Topology);
        let names: Vec<_> =
            qualities.map(|spec| spec.name.as_str()).filter(|name| *name != super::metrics::CONSISTENCY).collect();
        match names.contains(&self.quality.as_str()) {
            true => Ok(()),
            false => at("quality", format!("name a rate of which more is better; {}", suggest(&self.quality, &names))),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Worked examples shown before each call.
    pub examples: u32,
    /// Repairs of an invalid frame, and again of an invalid packet.
    pub repairs: u32,
    /// Fetches of raw output or of a span, in one sample.
    pub escalations: u32,
    /// The bound on each of C3's summaries.
    pub summary_tokens: u32,
    pub constrain: Constrain,
    /// The most that C5 starts.
    #[schemars(range(min = 2, max = 256))]
    pub children: u32,
    /// The sources that it aims to give each.
    pub part_tokens: u32,
    pub trigger: Trigger,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            examples: 2,
            repairs: 1,
            escalations: 1,
            summary_tokens: 128,
            constrain: Constrain::Artifact,
            children: 16,
            part_tokens: 4000,
            trigger: Trigger::default(),
        }
    }
}

impl Settings {
    pub fn from_table(table: &toml::Table) -> Result<Self, StudyError> {
        let settings: Self = from_table(table, "protocol")?;
        rtin_core::study::check_ranges([
            ("repairs", settings.repairs, 0..=16),
            ("escalations", settings.escalations, 0..=16),
            ("summary_tokens", settings.summary_tokens, 8..=1_000_000),
            ("children", settings.children, 2..=256),
            ("part_tokens", settings.part_tokens, 64..=1_000_000),
        ])?;
        settings.trigger.check()?;
        Ok(settings)
    }
}
