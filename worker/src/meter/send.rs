//! Sends an admitted call, and sends it again until it is answered or the failure is shown to be its own.

use std::time::{Duration, Instant};

use rtin_core::meter::Stop;
use rtin_core::model::{Absence, Completion, ModelError, PromptSize, Request};
use rtin_core::transcript::CallRecord;

use super::truncation::{Count, probe_for};
use super::{Charge, RowMeter, ServedModel, milliseconds};
use crate::health::{pause_before, rest_asked_by};
use crate::hosted::{Hosted, usage_of};

/// After the first, the call runs alone, so that one which kills the server takes no other with it.
const CRASHES_BEFORE_BLAME: u32 = 3;
/// A server that asks for so long a rest is taken to be away, so that other workers can take its rows.
const LONG_REST: Duration = Duration::from_secs(10);
const RECOVERY_POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Default)]
struct Setbacks {
    /// Those after which the server answered another request.
    own_failures: u32,
    has_failed: bool,
    crashes: u32,
}

/// How often a call may fail while the server answers others. Once could be the end of an outage.
fn most_own_failures(error: &ModelError) -> u32 {
    if matches!(error, ModelError::TurnedAway { cause, .. } if *cause != Absence::Denied) { 16 } else { 2 }
}

impl<'a> RowMeter<'a> {
    /// Waits for the server and a slot, then calls. `sent` is set when the request leaves.
    async fn send(
        &self,
        served: ServedModel<'a>,
        request: &Request,
        is_alone: bool,
        sent: &mut Option<Instant>,
    ) -> Result<Result<Completion, ModelError>, Stop> {
        let Hosted { model, free_slots, claim, traffic, .. } = served.hosted;
        let sending = async {
            let _slot = free_slots.acquire().await;
            self.has_called.store(true, std::sync::atomic::Ordering::Relaxed);
            let _turn = if is_alone { Ok(traffic.turn.write().await) } else { Err(traffic.turn.read().await) };
            self.unless_handed_back(model.ready()).await?.map_err(|error| self.stop_for(error))?;
            let (in_flight, _busy) = (traffic.enter(), self.devices_used.busy(&claim.devices));
            let result = served.hosted.call(request, sent).await;
            let mut account = self.account();
            account.concurrency = account.concurrency.max(Some(in_flight.peak()));
            Ok(result)
        };
        let stopped = || Ok(Err(ModelError::Failed { message: "the worker was stopped".into(), usage: None }));
        self.shutdown.interrupted.run_until_cancelled(sending).await.unwrap_or_else(stopped)
    }

    /// Ends a wait for the server when the worker stops or is benched. The row then runs elsewhere, at no cost.
    pub(super) async fn unless_handed_back<T>(&self, waiting: impl Future<Output = T>) -> Result<T, Stop> {
        tokio::select! {
            biased;
            done = waiting => Ok(done),
            () = self.shutdown.interrupted.cancelled() => Err(Stop::Interrupted("the worker was stopped".into())),
            () = self.shutdown.benched.notified() => Err(Stop::Interrupted("the worker was benched".into())),
        }
    }

    /// Waits until a failed call is worth sending again. Returns false if the failure is the call's own.
    async fn wait_to_resend(
        &self,
        hosted: &Hosted,
        request: &Request,
        error: &ModelError,
        setbacks: &mut Setbacks,
    ) -> Result<bool, Stop> {
        let (health, failed, rest) = (&hosted.traffic.health, Instant::now(), rest_asked_by(error));
        let Some(patience) = hosted.patience else { return Ok(false) };
        if matches!(error, ModelError::TurnedAway { .. }) && health.patience_with(error, patience).is_zero() {
            return Err(self.stop_for(ModelError::Unavailable(error.to_string())));
        }
        let is_busy = matches!(error, ModelError::TurnedAway { cause: Absence::Busy(_), .. });
        let _counted = is_busy.then(|| health.count_busy_call());
        if is_busy {
            tracing::warn!("a server is busy ({error}); waiting before trying again");
        }
        if rest >= LONG_REST {
            health.begin_outage(request, error);
        }
        // The seed spreads out calls that failed together.
        let pause = pause_before(setbacks.own_failures).mul_f64(1.0 + f64::from(request.seed % 64) / 128.0);
        if !(self.is_program && health.outage().is_some()) {
            tokio::time::sleep(pause.max(rest)).await;
            // Most failures pass at once, and are not worth a probe.
            if !std::mem::replace(&mut setbacks.has_failed, true) {
                return Ok(true);
            }
            if hosted.answers_others(request, failed).await {
                setbacks.own_failures += 1;
                return Ok(setbacks.own_failures < most_own_failures(error));
            }
        }
        // A program's own client would time out, and the program would then fail through no fault of its own.
        if self.is_program {
            return Err(Stop::Interrupted(error.to_string()));
        }
        while health.outage().is_some() {
            tokio::time::sleep(RECOVERY_POLL).await;
        }
        Ok(true)
    }

    /// Whether the server read only a part of the call's prompt. A probe is the infrastructure's cost, not the row's.
    pub(super) async fn was_cut(
        &self,
        served: ServedModel<'a>,
        call: &CallRecord,
        estimated: u64,
        reported: u64,
    ) -> Result<bool, Stop> {
        // Calls with one count wait for one probe.
        let mut counts = served.hosted.traffic.prompt_counts.lock().await;
        match counts.judge(reported, estimated, call.request.max_tokens) {
            Count::Whole => return Ok(false),
            Count::Cut => return Ok(true),
            Count::Suspect => {}
        }
        let mut probe = CallRecord { step: "probe".into(), request: probe_for(&call.request), ..call.clone() };
        let result = self.send_until_answered(served, &mut probe).await?;
        let error = Some("a probe of whether the server cuts prompts".to_owned());
        self.account().retried.push(CallRecord { error, completion: None, ..probe });
        match result {
            Ok(reply) => Ok(counts.on_probe(reported, reply.usage.map(|usage| usage.input_tokens))),
            Err(ModelError::ContextOverflow(_) | ModelError::Rejected(_)) => Ok(counts.on_probe(reported, None)),
            Err(error) => Err(self.stop_for(error)),
        }
    }

    /// Writes the last try's result into `record`. After a `Stop` there is nothing to charge.
    async fn send_until_answered(
        &self,
        served: ServedModel<'a>,
        record: &mut CallRecord,
    ) -> Result<Result<Completion, ModelError>, Stop> {
        let (queued, mut setbacks) = (Instant::now(), Setbacks::default());
        loop {
            let mut sent = None;
            let result = self.send(served, &record.request, setbacks.crashes > 0, &mut sent).await?;
            let (sent, result) = match (sent, result) {
                (None, Err(error)) => return Err(self.stop_for(error)),
                (sent, result) => (sent.unwrap_or(queued), result),
            };
            let waited = sent - queued + result.as_ref().map_or(Duration::ZERO, |completion| completion.waited);
            (record.waited_ms, record.served_ms) =
                (milliseconds(waited), milliseconds(queued.elapsed().saturating_sub(waited)));
            (record.completion, record.error) =
                (result.as_ref().ok().cloned(), result.as_ref().err().map(ToString::to_string));
            let resends = match &result {
                _ if self.shutdown.interrupted.is_cancelled() => Ok(false),
                Ok(_) | Err(ModelError::ContextOverflow(_) | ModelError::Unavailable(_)) => Ok(false),
                Err(ModelError::Crashed(_)) => {
                    setbacks.crashes += 1;
                    Ok(setbacks.crashes < CRASHES_BEFORE_BLAME)
                }
                Err(error) => {
                    let waiting = self.wait_to_resend(served.hosted, &record.request, error, &mut setbacks);
                    self.unless_handed_back(waiting).await.flatten()
                }
            };
            if resends == Ok(false) {
                return Ok(result);
            }
            // A request that was turned away cost nothing.
            if matches!(result, Err(ModelError::Failed { .. } | ModelError::Crashed(_))) {
                self.account().retried.push(record.clone());
            }
            resends?;
        }
    }

    /// `record` has the request, and nothing yet of its result.
    pub(super) async fn send_and_settle(
        &self,
        served: ServedModel<'a>,
        mut record: CallRecord,
        size: PromptSize,
    ) -> Result<Completion, Stop> {
        let result = self.send_until_answered(served, &mut record).await?;
        if let Err(ModelError::ContextOverflow(_)) = result {
            self.note_overflow(served, size.likely() + u64::from(record.request.max_tokens));
        }
        self.settle(Charge { served, record, usage: usage_of(&result) }, size);
        result.map_err(|error| self.stop_for(error))
    }

    /// A server called a call of about this many tokens too long.
    fn note_overflow(&self, served: ServedModel<'a>, tokens: u64) {
        let (context, mut account) = (served.context_tokens(), self.account());
        account.was_refused |= context.is_none_or(|context| tokens <= context);
        account.overflowed_early |= context.is_some_and(|context| 2 * tokens <= context);
    }
}
