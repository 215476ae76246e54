//! The meter of one row. It reserves the prompt and the most output allowed, admits or refuses, then settles and
//! records.

mod catalog;
mod company;
mod cut_offs;
mod identity;
mod judge;
mod limits;
mod metrics;
mod send;
#[cfg(test)]
mod tests;
mod truncation;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rtin_core::Digest;
use rtin_core::bank::SampleCost;
use rtin_core::budget::CostUnit;
use rtin_core::budget::MemoryModel;
use rtin_core::manifest::{Manifest, ModelSpec, Row};
use rtin_core::meter::{Call, Meter, Reply, Room, Spent, Stop};
use rtin_core::model::{Absence, CallSettings, Completion, Input, ModelError, Prompt, PromptSize, Request, Usage};
use rtin_core::reuse;
use rtin_core::transcript::CallRecord;

use self::catalog::Offer;
pub use self::cut_offs::CutOffs;
pub use self::identity::ServedNames;
pub use self::judge::Judge;
pub use self::metrics::MeterReading;
pub use self::truncation::PromptCounts;
use crate::device::{DeviceMeter, Monitor};
use crate::hosted::Hosted;
use crate::shutdown::Shutdown;

/// Below this, the samples that fill a budget would be all but the same.
const LEAST_TEMPERATURE_THAT_VARIES: f64 = 0.2;
/// For about a minute and a half.
const COUNTING_TRIES: u32 = 8;

/// What a worker's rows of one run have in common.
#[derive(Clone, Copy)]
pub struct RunContext<'a> {
    pub manifest: &'a Manifest,
    pub hosted: &'a [Hosted],
    pub shutdown: &'a Shutdown,
    pub monitor: &'a Monitor,
    pub cut_offs: &'a CutOffs,
    pub served_names: &'a ServedNames,
    pub reused: &'a reuse::Replies,
    /// Set when a call of the row gets a slot.
    pub has_called: &'a AtomicBool,
    /// The study's, or a reproduction's own.
    pub seed: u64,
}

/// One of the row's models, and what serves it here.
#[derive(Clone, Copy)]
pub struct ServedModel<'a> {
    pub spec: &'a ModelSpec,
    pub hosted: &'a Hosted,
}

impl ServedModel<'_> {
    fn memory(&self) -> Option<MemoryModel> {
        self.spec.memory.or(self.hosted.model.pin().memory)
    }

    /// `None` where only the server's replies can tell.
    fn context_tokens(&self) -> Option<u64> {
        self.spec.context_tokens.or(self.hosted.model.pin().max_context_tokens).map(u64::from)
    }
}

/// What a program may choose for one call, and a built-in condition leaves to the study.
#[derive(Clone, Debug, Default)]
pub struct CallOptions {
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub stop: Vec<String>,
    pub tool_choice: Option<serde_json::Value>,
    /// The seed derives from this in place of the call's step.
    pub seed_name: Option<String>,
    pub wants_likelihood: bool,
}

struct Charge<'a> {
    served: ServedModel<'a>,
    record: CallRecord,
    /// `None` when nobody knows.
    usage: Option<Usage>,
}

#[derive(Default)]
struct Account<'a> {
    /// Settled calls as charged, and calls in flight at the most that they can use.
    spent: Spent,
    calls_by_sample: BTreeMap<u32, u32>,
    cost_by_sample: BTreeMap<u32, SampleCost>,
    /// Reported prompt tokens for each estimated one, in this row's latest call to each model. Other rows do not
    /// enter into it, so a row's result does not depend on what ran before.
    estimate_scale: BTreeMap<&'a str, f64>,
    charges: Vec<Charge<'a>>,
    /// Calls that failed and were sent again. They are the infrastructure's waste, not the condition's use.
    retried: Vec<CallRecord>,
    /// Every prompt, sent or not.
    offers: Vec<Offer>,
    /// The most calls that were in flight beside one of this row's, itself included.
    concurrency: Option<u64>,
    /// Whether a server refused a call that another might take.
    was_refused: bool,
    /// Of each call that took an earlier run's reply, its tokens and their price.
    reused: Vec<(Option<u64>, Option<f64>)>,
    /// A program's, with the most cache that they can take.
    calls_under_way: u32,
    kv_bytes_under_way: u64,
    /// Whether it called a prompt too long that fits the context twice over.
    overflowed_early: bool,
}

pub struct RowMeter<'a> {
    row: Row<'a>,
    seed: u64,
    models: Vec<ServedModel<'a>>,
    shutdown: &'a Shutdown,
    cut_offs: &'a CutOffs,
    served_names: &'a ServedNames,
    reused: &'a reuse::Replies,
    has_called: &'a AtomicBool,
    devices_used: DeviceMeter<'a>,
    began: Instant,
    is_program: bool,
    cost_unit: CostUnit,
    judge: Option<Box<RowMeter<'a>>>,
    account: Mutex<Account<'a>>,
    call_ended: tokio::sync::Notify,
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

impl<'a> RowMeter<'a> {
    /// `None` when this worker does not serve one of the row's models.
    pub fn new(row: Row<'a>, context: RunContext<'a>) -> Option<Self> {
        let spec_of = |name| if name == row.model.name { Some(row.model) } else { context.manifest.model(name) };
        let specs: Vec<_> = row.lineup.models().into_iter().map(spec_of).collect::<Option<_>>()?;
        let mut meter = Self::of_models(row, &specs, context)?;
        meter.is_program = context.manifest.is_program(&row.condition.label);
        if let Some(judge) = context.manifest.judge() {
            meter.judge = Some(Box::new(Self::of_judge(row, judge, context)?));
        }
        Some(meter)
    }

    fn of_models(row: Row<'a>, specs: &[&'a ModelSpec], context: RunContext<'a>) -> Option<Self> {
        let RunContext { hosted, shutdown, monitor, cut_offs, served_names, reused, has_called, seed, .. } = context;
        let served = |spec: &&'a ModelSpec| Some(ServedModel { spec, hosted: Hosted::serving(hosted, spec)? });
        let models: Vec<_> = specs.iter().map(served).collect::<Option<_>>()?;
        Some(Self {
            row,
            seed: row.key().seed(seed),
            served_names,
            reused,
            has_called,
            devices_used: monitor
                .open_meter(models.iter().flat_map(|served| served.hosted.claim.devices.clone()).collect()),
            models,
            shutdown,
            cut_offs,
            began: Instant::now(),
            is_program: false,
            cost_unit: context.manifest.cost,
            judge: None,
            account: Mutex::default(),
            call_ended: Default::default(),
        })
    }

    pub fn pins(&self) -> BTreeMap<String, Digest> {
        let models = self.models.iter().chain(self.judge.iter().flat_map(|judge| &judge.models));
        models.map(|served| (served.spec.name.clone(), served.hosted.model.pin().digest())).collect()
    }

    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Resolves when the worker can wait for its rows no longer.
    pub async fn interrupted(&self) -> Stop {
        self.shutdown.interrupted.cancelled().await;
        Stop::Interrupted("the worker was stopped".into())
    }

    fn account(&self) -> MutexGuard<'_, Account<'a>> {
        self.account.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn model_for(&self, role: &str) -> ServedModel<'a> {
        let name = self.row.lineup.model_for(role);
        self.models.iter().copied().find(|served| served.spec.name == name).unwrap_or(self.models[0])
    }

    /// Replaces the call's reservation with its charge. A cost that nobody reported is estimated for the budget only.
    fn settle(&self, charge: Charge<'a>, size: PromptSize) {
        let CallRecord { admitted_tokens: prompt, request, completion, .. } = &charge.record;
        let estimated_reply = completion.as_ref().map_or(0, |reply| {
            let calls: usize = reply.tool_calls.iter().map(|call| call.name.len() + call.arguments.len()).sum();
            let bytes = reply.text.len() + calls + reply.reasoning.as_ref().map_or(0, String::len);
            (bytes.div_ceil(4) as u64).min(request.max_tokens.into())
        });
        let charged = charge.usage.map_or(prompt + estimated_reply, |usage| usage.total());
        let mut account = self.account();
        let reserved = prompt + u64::from(request.max_tokens);
        account.spent.tokens = account.spent.tokens.saturating_sub(reserved).saturating_add(charged);
        let written = charge.usage.map_or(estimated_reply, |usage| usage.output_tokens);
        account.spent.output_tokens =
            account.spent.output_tokens.saturating_sub(request.max_tokens.into()).saturating_add(written);
        let weight = match (self.cost_unit, charge.served.hosted.price.zip(charge.usage)) {
            (CostUnit::OutputTokens, _) => written,
            (CostUnit::Usd, Some((price, usage))) => (price.of(usage) * 1e9).round() as u64,
            _ => charged,
        };
        let of_sample = account.cost_by_sample.entry(charge.record.sample).or_default();
        *of_sample = SampleCost {
            tokens: of_sample.tokens.saturating_add(charged),
            weight: of_sample.weight.saturating_add(weight),
        };
        if let (PromptSize::Estimated { likely, .. }, Some(usage @ Usage { input_tokens: 1.., .. })) =
            (size, charge.usage)
        {
            account.estimate_scale.insert(&charge.served.spec.name, usage.input_tokens as f64 / likely.max(1) as f64);
        }
        account.charges.push(charge);
    }

    /// Counting can wait on a server's restart.
    async fn size(
        &self,
        served: ServedModel<'a>,
        prompt: &Prompt,
        schema: Option<&serde_json::Value>,
    ) -> Result<PromptSize, Stop> {
        let mut tries = 0;
        loop {
            let counting = served.hosted.model.prompt_size(Input { prompt, schema, settings: &served.spec.settings });
            match self.unless_handed_back(counting).await? {
                Err(ModelError::TurnedAway { .. }) if tries < COUNTING_TRIES => tries += 1,
                counted => return counted.map_err(|error| self.stop_for(error)),
            }
            self.unless_handed_back(tokio::time::sleep(crate::health::pause_before(tries))).await?;
        }
    }

    pub async fn complete(&self, call: Call, options: CallOptions) -> Result<Completion, Stop> {
        let completed = self.admit_and_send(call, options).await;
        if let Err(Stop::Fault(_) | Stop::Unrunnable { code: "rejected" | "truncated" | "server_crash", .. }) =
            completed
        {
            self.account().was_refused = true;
        }
        completed
    }

    async fn admit_and_send(&self, call: Call, options: CallOptions) -> Result<Completion, Stop> {
        let served = self.model_for(call.role);
        let size = self.size(served, &call.prompt, call.schema.as_deref()).await?;
        let offer = self.offer(&call, served, size).await?;
        let _place = if self.is_program { Some(self.place_for(&call, served, size).await) } else { None };
        let (admitted_tokens, max_tokens, bound) = self.admit(&call, served, size)?;
        let Call { step, sample, prompt, schema, .. } = call;
        let fill_temperature = match self.row.condition.samples {
            Some(_) => served.spec.temperature,
            None => self.row.budget.filter(|_| sample > 0).map(|budget| budget.fill_temperature),
        };
        let CallOptions { temperature, top_p, mut stop, tool_choice, seed_name, wants_likelihood } = options;
        stop.extend(self.row.condition.sampling.stop.iter().cloned());
        let seed =
            Digest::of_parts([&format!("{}/{sample}", self.seed), seed_name.as_ref().unwrap_or(&step)]).seed() >> 33;
        let temperature =
            temperature.filter(|asked| *asked >= LEAST_TEMPERATURE_THAT_VARIES).or(fill_temperature).or(temperature);
        let temperature = temperature.or(served.spec.temperature).unwrap_or(0.0);
        let request = Request {
            prompt,
            schema,
            max_tokens,
            temperature,
            seed: seed as u32,
            stop,
            tool_choice,
            wants_likelihood,
            settings: CallSettings { top_p: top_p.or(served.spec.settings.top_p), ..served.spec.settings.clone() },
        };
        let record = CallRecord {
            step,
            sample,
            model: served.spec.name.clone(),
            request,
            admitted_tokens,
            estimated: !matches!(size, PromptSize::Exact(_)),
            started_ms: milliseconds(self.began.elapsed()),
            waited_ms: 0.0,
            served_ms: 0.0,
            completion: None,
            error: None,
        };
        let has_tools = !record.request.prompt.tools.is_empty();
        let is_long = 2 * size.likely() >= truncation::SMALLEST_CONTEXT;
        let earlier = self.earlier_reply(served, &record.request);
        let may_be_cut = (record.estimated && is_long && earlier.is_none()).then(|| record.clone());
        let completion = match earlier {
            Some(reply) => {
                let price = served.hosted.price.zip(reply.usage).map(|(price, usage)| price.of(usage));
                self.account().reused.push((reply.usage.map(|usage| usage.total()), price));
                self.settle(
                    Charge {
                        served,
                        usage: reply.usage,
                        record: CallRecord { completion: Some(reply.clone()), ..record },
                    },
                    size,
                );
                reply
            }
            None => self.send_and_settle(served, record, size).await?,
        };
        if let Some(name) = &completion.served_as.name {
            let other_model = |error: identity::OtherModel| self.stop_for(ModelError::Unavailable(error.to_string()));
            self.served_names.check(&served.spec.name, name).map_err(other_model)?;
        }
        self.cut_offs.on_reply(served.spec, bound, &completion);
        self.account().offers[offer].answered(completion.usage);
        let Some(usage) = completion.usage else { return Ok(completion) };
        self.check_reported(served, has_tools, size, usage)?;
        if let Some(call) = may_be_cut
            && self.was_cut(served, &call, size.likely(), usage.input_tokens).await?
        {
            let message = format!(
                "the server cut the prompt to {} tokens without saying so; raise its context",
                usage.input_tokens
            );
            return Err(Stop::Unrunnable { code: "truncated", message });
        }
        Ok(completion)
    }

    /// What the run that this one reuses got for the same request.
    fn earlier_reply(&self, served: ServedModel<'_>, request: &Request) -> Option<Completion> {
        if self.reused.is_empty() {
            return None;
        }
        let found = self.reused.get(&reuse::key(served.hosted.model.pin().digest(), request))?;
        Some(Completion { served_as: found.served_as.clone(), ..found.completion.clone() })
    }

    fn stop_for(&self, error: ModelError) -> Stop {
        let is_stopping = self.shutdown.interrupted.is_cancelled();
        match error {
            ModelError::ContextOverflow(message) => Stop::ContextOverflow(message),
            ModelError::Rejected(message) | ModelError::TurnedAway { message, cause: Absence::Denied }
                if !is_stopping =>
            {
                Stop::Unrunnable { code: "rejected", message }
            }
            ModelError::Failed { message, .. } | ModelError::TurnedAway { message, .. } if !is_stopping => {
                Stop::Fault(message)
            }
            ModelError::Crashed(message) if !is_stopping => Stop::Unrunnable {
                code: "server_crash",
                message: format!("{message}, and twice more with this call alone"),
            },
            ModelError::Unavailable(cause) => {
                self.shutdown.halt(&cause);
                Stop::Interrupted(cause)
            }
            unjudged => Stop::Interrupted(unjudged.to_string()),
        }
    }
}

#[async_trait]
impl Meter for RowMeter<'_> {
    async fn call(&self, call: Call) -> Result<Reply, Stop> {
        let Completion { text, tool_calls, finish, .. } = self.complete(call, CallOptions::default()).await?;
        Ok(Reply { text, tool_calls, finish })
    }

    fn spent(&self) -> Spent {
        self.account().spent
    }

    fn cost_of_sample(&self, sample: u32) -> SampleCost {
        self.account().cost_by_sample.get(&sample).copied().unwrap_or_default()
    }

    fn judge(&self) -> Option<&dyn Meter> {
        Some(self.judge.as_deref()?)
    }

    async fn log_likelihood(&self, step: String, prompt: Prompt) -> Result<f64, Stop> {
        let call =
            Call { role: "main", step, sample: 0, prompt, without_catalog: None, schema: None, max_tokens: Some(1) };
        let completion = self.complete(call, CallOptions { wants_likelihood: true, ..CallOptions::default() }).await?;
        completion.log_likelihood.ok_or_else(|| Stop::Fault("the server gave no likelihood".into()))
    }

    async fn room_for(&self, role: &str, prompt: &Prompt) -> Result<Room, Stop> {
        let served = self.model_for(role);
        let size = self.size(served, prompt, None).await?;
        let scale = self.account().estimate_scale.get(served.spec.name.as_str()).copied();
        let tokens = (size.likely() as f64 * scale.unwrap_or(1.0)).ceil() as u64;
        // Code and figures take about a third more tokens than the estimate, until a reply has corrected it.
        let margin = match (size, scale) {
            (PromptSize::Exact(_), _) => 0,
            (_, Some(_)) => tokens / 6,
            (_, None) => tokens / 3,
        };
        Ok(Room::new(tokens, margin, self.most_live_tokens(served), served.spec.max_output_tokens))
    }
}
