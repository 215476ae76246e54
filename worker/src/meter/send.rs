//! Sends an admitted call, and sends it again where the infrastructure failed it.

use std::time::{Duration, Instant};

use rtin_core::model::{Completion, ModelError, PromptSize, Request, Usage};
use rtin_core::transcript::CallRecord;
use rtin_telemetry::metrics::WORKER;

use super::truncation::{Count, probe_for};
use super::{Charge, RowMeter, Seat, milliseconds};
use crate::hosted::Hosted;

/// What a chat template may add to one message.
const FRAMING_TOKENS: usize = 8;
const TRIES_WITHIN_A_ROW: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// After the first, the call runs alone, so that one which kills the server takes no other with it.
const CRASHES_BEFORE_BLAME: u32 = 3;

#[derive(Clone, Copy, Default)]
struct Setbacks {
    failures: u32,
    crashes: u32,
}

pub(super) fn stopped() -> ModelError {
    ModelError::Failed { message: "the worker was stopped".into(), usage: None }
}

/// A token holds at least a byte. An estimate would let the calls in flight pass a spending cap together.
fn most_prompt_tokens(request: &Request) -> u64 {
    let schema = request.schema.as_ref().map_or(0, |schema| schema.to_string().len());
    request.prompt.parts().map(|part| part.len() + FRAMING_TOKENS).fold(schema, usize::saturating_add) as u64
}

fn usage_of(result: &Result<Completion, ModelError>) -> Option<Usage> {
    match result {
        Ok(Completion { usage, .. }) | Err(ModelError::Failed { usage, .. }) => *usage,
        Err(ModelError::Crashed(_)) => None,
        Err(_) => Some(Usage::NOTHING),
    }
}

fn count(result: &Result<Completion, ModelError>, took: Duration) {
    WORKER.calls.of(if result.is_ok() { "completed" } else { "failed" }).inc();
    WORKER.call_seconds.observe(took.as_secs_f64());
    let Some(usage) = usage_of(result) else { return };
    for (kind, tokens) in
        [("input", Some(usage.input_tokens)), ("output", Some(usage.output_tokens)), ("cached", usage.cached_tokens)]
    {
        tokens.map(|tokens| WORKER.tokens.of(kind).inc_by(tokens));
    }
}

impl<'a> RowMeter<'a> {
    /// Starting the row again would throw its calls away, and conditions with more calls would end in error more often.
    fn has_work_to_keep(&self) -> bool {
        !self.account().charges.is_empty() && !self.brakes.interrupted.is_cancelled()
    }

    /// Waits for a slot, the server and money, then calls. `sent` is set when the request leaves.
    async fn send(
        &self,
        seat: Seat<'a>,
        request: &Request,
        after: Setbacks,
        sent: &mut Option<Instant>,
    ) -> Result<Completion, ModelError> {
        let Hosted { model, free_slots, price, cap, claim, traffic, .. } = seat.hosted;
        if after.failures > 0 {
            tokio::time::sleep(RETRY_PAUSE * after.failures).await;
        }
        let _slot = free_slots.acquire().await;
        let _turn = if after.crashes > 0 { Ok(traffic.turn.write().await) } else { Err(traffic.turn.read().await) };
        model.ready().await?;
        let reservation = match cap.as_ref().zip(*price) {
            Some((cap, price)) => {
                let most = price.usd(most_prompt_tokens(request), request.max_tokens.into());
                Some((cap.reserve(most).await.map_err(ModelError::Unavailable)?, price))
            }
            None => None,
        };
        *sent = Some(Instant::now());
        let (in_flight, _busy) = (traffic.enter(), self.tab.busy(&claim.devices));
        let result = model.complete(request).await;
        count(&result, sent.map_or(Duration::ZERO, |sent| sent.elapsed()));
        if let (Some((reservation, price)), Some(usage)) = (reservation, usage_of(&result)) {
            reservation.settle(price.usd(usage.input_tokens, usage.output_tokens));
        }
        let mut account = self.account();
        account.concurrency = account.concurrency.max(Some(in_flight.peak()));
        result
    }

    /// Whether the server read only a part of the call's prompt. A probe is the infrastructure's cost, not the row's.
    pub(super) async fn was_cut(
        &self,
        seat: Seat<'a>,
        call: &CallRecord,
        estimated: u64,
        reported: u64,
    ) -> Result<bool, ModelError> {
        // Calls with one count wait for one probe.
        let mut counts = seat.hosted.traffic.prompt_counts.lock().await;
        match counts.judge(reported, estimated, call.request.max_tokens) {
            Count::Whole => return Ok(false),
            Count::Cut => return Ok(true),
            Count::Suspect => {}
        }
        let (request, mut sent) = (probe_for(&call.request), None);
        let probing = self.send(seat, &request, Setbacks::default(), &mut sent);
        let result = self.brakes.interrupted.run_until_cancelled(probing).await.unwrap_or_else(|| Err(stopped()));
        let error = Some("a probe of whether the server cuts prompts".to_owned());
        self.account().retried.push(CallRecord { step: "probe".into(), request, error, ..call.clone() });
        match result {
            Ok(reply) => Ok(counts.on_probe(reported, reply.usage.map(|usage| usage.input_tokens))),
            Err(ModelError::ContextOverflow(_) | ModelError::Rejected(_)) => Ok(counts.on_probe(reported, None)),
            Err(error) => Err(error),
        }
    }

    /// `record` has the request, and nothing yet of its result.
    pub(super) async fn send_until_settled(
        &self,
        seat: Seat<'a>,
        record: CallRecord,
        size: PromptSize,
    ) -> Result<Completion, ModelError> {
        let (queued, mut setbacks) = (Instant::now(), Setbacks::default());
        loop {
            let mut sent = None;
            let result = tokio::select! {
                biased;
                () = self.brakes.interrupted.cancelled() => Err(stopped()),
                result = self.send(seat, &record.request, setbacks, &mut sent) => result,
            };
            // A call that never left is not recorded. Its reservation no longer matters, since the row ends here.
            let Some(sent) = sent else { return result };
            let waited = sent - queued + result.as_ref().map_or(Duration::ZERO, |completion| completion.waited);
            let finished = |record| CallRecord {
                waited_ms: milliseconds(waited),
                served_ms: milliseconds(queued.elapsed().saturating_sub(waited)),
                completion: result.as_ref().ok().cloned(),
                error: result.as_ref().err().map(ToString::to_string),
                ..record
            };
            match &result {
                Err(ModelError::Crashed(_)) if setbacks.crashes + 1 < CRASHES_BEFORE_BLAME => setbacks.crashes += 1,
                Err(ModelError::Failed { .. })
                    if setbacks.failures + 1 < TRIES_WITHIN_A_ROW && self.has_work_to_keep() =>
                {
                    setbacks.failures += 1;
                }
                _ => {
                    self.settle(Charge { seat, record: finished(record), usage: usage_of(&result) }, size);
                    return result;
                }
            }
            self.account().retried.push(finished(record.clone()));
        }
    }
}
