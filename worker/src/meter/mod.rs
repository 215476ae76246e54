//! The meter of one row. It reserves the prompt and the most output allowed, admits or refuses, then settles and
//! records.

mod catalog;
mod limits;
mod metrics;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rtin_core::Digest;
use rtin_core::budget::MemoryModel;
use rtin_core::manifest::{Manifest, ModelSpec, Row};
use rtin_core::meter::{Call, Meter, Reply, Room, Spent, Stop};
use rtin_core::model::{Completion, ModelError, Prompt, PromptSize, Request, Usage};
use rtin_core::transcript::CallRecord;

use self::catalog::Offer;
use crate::hosted::{Brakes, Hosted};

/// What a chat template may add to one message.
const FRAMING_TOKENS: usize = 8;
const TRIES_WITHIN_A_ROW: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const NOTHING_USED: Usage = Usage { input_tokens: 0, output_tokens: 0, cached_tokens: None };

/// One of the row's models, and what serves it here.
#[derive(Clone, Copy)]
pub struct Seat<'a> {
    pub spec: &'a ModelSpec,
    pub hosted: &'a Hosted,
}

impl Seat<'_> {
    fn memory(&self) -> Option<MemoryModel> {
        self.spec.memory.or(self.hosted.model.pin().memory)
    }
}

struct Charge<'a> {
    seat: Seat<'a>,
    record: CallRecord,
    /// `None` when nobody knows.
    usage: Option<Usage>,
}

#[derive(Default)]
struct Account<'a> {
    /// Settled calls as charged, and calls in flight at the most that they can use.
    spent: Spent,
    calls_by_sample: BTreeMap<u32, u32>,
    /// Reported prompt tokens for each estimated one, in this row's latest call to each model. Other rows do not
    /// enter into it, so a row's result does not depend on what ran before.
    estimate_scale: BTreeMap<&'a str, f64>,
    charges: Vec<Charge<'a>>,
    /// Calls that failed and were sent again. They are the infrastructure's waste, not the condition's use.
    retried: Vec<CallRecord>,
    /// Every prompt, sent or not.
    offers: Vec<Offer>,
}

pub struct RowMeter<'a> {
    row: Row<'a>,
    seed: u64,
    seats: Vec<Seat<'a>>,
    brakes: &'a Brakes,
    began: Instant,
    account: Mutex<Account<'a>>,
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

impl<'a> RowMeter<'a> {
    /// `None` when this worker does not serve one of the row's models.
    pub fn new(manifest: &'a Manifest, row: Row<'a>, hosted: &'a [Hosted], brakes: &'a Brakes) -> Option<Self> {
        let seat = |name| {
            let spec = manifest.model(name)?;
            Some(Seat { spec, hosted: hosted.iter().find(|hosted| hosted.model.pin().objection_to(spec).is_none())? })
        };
        let seats = row.lineup.models().into_iter().map(seat).collect::<Option<_>>()?;
        Some(Self {
            row,
            seed: row.key().seed(manifest.seed),
            seats,
            brakes,
            began: Instant::now(),
            account: Mutex::default(),
        })
    }

    pub fn pins(&self) -> BTreeMap<String, Digest> {
        self.seats.iter().map(|seat| (seat.spec.name.clone(), seat.hosted.model.pin().digest())).collect()
    }

    fn account(&self) -> MutexGuard<'_, Account<'a>> {
        self.account.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn seat(&self, role: &str) -> Seat<'a> {
        let name = self.row.lineup.model_for(role);
        self.seats.iter().copied().find(|seat| seat.spec.name == name).unwrap_or(self.seats[0])
    }

    /// Starting the row again would throw its calls away, and conditions with more calls would end in error more often.
    fn has_work_to_keep(&self) -> bool {
        !self.account().charges.is_empty() && !self.brakes.interrupted.is_cancelled()
    }

    /// Waits for `pause`, a slot and money, then calls. `sent` is set when the request leaves.
    async fn send(
        &self,
        seat: Seat<'a>,
        request: &Request,
        pause: Duration,
        sent: &mut Option<Instant>,
    ) -> Result<Completion, ModelError> {
        let Hosted { model, free_slots, price, cap, .. } = seat.hosted;
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
        let _slot = free_slots.acquire().await;
        let reservation = match cap.as_ref().zip(*price) {
            Some((cap, price)) => {
                let most = price.usd(most_prompt_tokens(request), request.max_tokens.into());
                Some((cap.reserve(most).await.map_err(ModelError::Unavailable)?, price))
            }
            None => None,
        };
        *sent = Some(Instant::now());
        let result = model.complete(request).await;
        if let (Some((reservation, price)), Some(usage)) = (reservation, usage_of(&result)) {
            reservation.settle(price.usd(usage.input_tokens, usage.output_tokens));
        }
        result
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
        if let (PromptSize::Estimated { likely, .. }, Some(usage @ Usage { input_tokens: 1.., .. })) =
            (size, charge.usage)
        {
            account.estimate_scale.insert(&charge.seat.spec.name, usage.input_tokens as f64 / likely.max(1) as f64);
        }
        account.charges.push(charge);
    }

    fn stop_for(&self, error: ModelError) -> Stop {
        match error {
            ModelError::ContextOverflow(message) => Stop::ContextOverflow(message),
            ModelError::Rejected(message) => Stop::Unrunnable { code: "rejected", message },
            ModelError::Failed { message, .. } if self.brakes.interrupted.is_cancelled() => Stop::Interrupted(message),
            ModelError::Failed { message, .. } => Stop::Fault(message),
            ModelError::Unavailable(cause) => {
                self.brakes.halt(&cause);
                Stop::Interrupted(cause)
            }
        }
    }
}

/// A token holds at least a byte. An estimate would let the calls in flight pass a spending cap together.
fn most_prompt_tokens(request: &Request) -> u64 {
    let schema = request.schema.as_ref().map_or(0, |schema| schema.to_string().len());
    request.prompt.parts().map(|part| part.len() + FRAMING_TOKENS).fold(schema, usize::saturating_add) as u64
}

fn usage_of(result: &Result<Completion, ModelError>) -> Option<Usage> {
    match result {
        Ok(Completion { usage, .. }) | Err(ModelError::Failed { usage, .. }) => *usage,
        Err(_) => Some(NOTHING_USED),
    }
}

#[async_trait]
impl Meter for RowMeter<'_> {
    async fn call(&self, call: Call) -> Result<Reply, Stop> {
        let seat = self.seat(call.role);
        let size = seat.hosted.model.prompt_size(&call.prompt).await.map_err(|error| self.stop_for(error))?;
        let offer = self.offer(&call, seat, size).await?;
        let (admitted_tokens, max_tokens) = self.admit(&call, seat, size)?;
        let Call { step, sample, prompt, schema, .. } = call;
        let fill_temperature = self.row.budget.filter(|_| sample > 0).map(|budget| budget.fill_temperature);
        let seed = Digest::of_parts([&format!("{}/{sample}", self.seed), &step]).seed() >> 33;
        let temperature = fill_temperature.unwrap_or(seat.spec.temperature);
        let request = Request { prompt, schema, max_tokens, temperature, seed: seed as u32 };

        let queued = Instant::now();
        let mut tries = 0;
        let (result, usage) = loop {
            let mut sent = None;
            let result = tokio::select! {
                biased;
                () = self.brakes.interrupted.cancelled() => {
                    Err(ModelError::Failed { message: "the worker was stopped".into(), usage: None })
                }
                result = self.send(seat, &request, RETRY_PAUSE * tries, &mut sent) => result,
            };
            tries += 1;
            // A call that never left is not recorded. Its reservation no longer matters, since the row ends here.
            let sent = match (sent, &result) {
                (None, Err(error)) => return Err(self.stop_for(error.clone())),
                (sent, _) => sent.unwrap_or(queued),
            };

            let usage = usage_of(&result);
            let waited = sent - queued + result.as_ref().map_or(Duration::ZERO, |completion| completion.waited);
            let record = CallRecord {
                step: step.clone(),
                sample,
                model: seat.spec.name.clone(),
                request: request.clone(),
                admitted_tokens,
                estimated: !matches!(size, PromptSize::Exact(_)),
                started_ms: milliseconds(queued - self.began),
                waited_ms: milliseconds(waited),
                served_ms: milliseconds(queued.elapsed().saturating_sub(waited)),
                completion: result.as_ref().ok().cloned(),
                error: result.as_ref().err().map(ToString::to_string),
            };
            if matches!(result, Err(ModelError::Failed { .. })) && tries < TRIES_WITHIN_A_ROW && self.has_work_to_keep()
            {
                self.account().retried.push(record);
            } else {
                self.settle(Charge { seat, record, usage }, size);
                break (result, usage);
            }
        };
        let Completion { text, tool_calls, finish, .. } = result.map_err(|error| self.stop_for(error))?;
        self.account().offers[offer].answered(usage);
        usage.map_or(Ok(()), |usage| self.check_reported(seat, &request, size, usage))?;
        Ok(Reply { text, tool_calls, finish })
    }

    fn spent(&self) -> Spent {
        self.account().spent
    }

    async fn room_for(&self, role: &str, prompt: &Prompt) -> Result<Room, Stop> {
        let seat = self.seat(role);
        let size = seat.hosted.model.prompt_size(prompt).await.map_err(|error| self.stop_for(error))?;
        let scale = self.account().estimate_scale.get(seat.spec.name.as_str()).copied();
        let tokens = (size.likely() as f64 * scale.unwrap_or(1.0)).ceil() as u64;
        // Code and figures take about a third more tokens than the estimate, until a reply has corrected it.
        let margin = match (size, scale) {
            (PromptSize::Exact(_), _) => 0,
            (_, Some(_)) => tokens / 6,
            (_, None) => tokens / 3,
        };
        let limit = self.tokens_within_memory(seat).unwrap_or(u64::MAX).min(seat.spec.context_tokens.into());
        Ok(Room::new(tokens, margin, limit, seat.spec.max_output_tokens))
    }
}
