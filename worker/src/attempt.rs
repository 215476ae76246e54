//! One attempt at one row: run it, score it, sign it.

use std::sync::Arc;

use jiff::Timestamp;
use rtin_core::envelope::{Envelope, ROW_TYPE};
use rtin_core::meter::Stop;
use rtin_core::row::{ANSWER_CHARS, Outcome, ROW_FORMAT, Reason, Retry, RowRecord};
use rtin_core::text::excerpt;
use rtin_core::trace::TraceId;
use rtin_core::transcript::{self, TRANSCRIPT_FORMAT, Transcript};
use rtin_core::{Digest, limits};
use rtin_proto::v1::Upload;
use tokio::sync::OnceCell;

use crate::material::{Material, MaterialError, Opened};
use crate::meter::{MeterReading, RowMeter, RunContext};
use crate::program::Host;
use crate::shutdown::Shutdown;
use crate::{Config, Hosted};

const REASON_CHARS: usize = 1000;

#[derive(Clone)]
pub struct Job {
    pub material: Arc<Material>,
    pub lease: u64,
    pub index: u32,
    pub attempt: u32,
    /// Shared by the rows of a lease.
    pub task: Arc<OnceCell<Arc<str>>>,
    /// Likewise. Until one of them has called a model or ended, the lease can go back at no cost.
    pub is_under_way: Arc<std::sync::atomic::AtomicBool>,
}

impl Job {
    /// Fetches what the row needs, unless that is done.
    pub async fn prepare(&self, config: &Config) -> Result<(&Opened, &str), MaterialError> {
        let opened = self.material.open(&config.sandbox, config.suites).await?;
        Ok((opened, self.task.get_or_try_init(|| self.material.task(&opened.layout, self.index)).await?))
    }
}

pub struct Signed {
    pub upload: Upload,
    /// The chunks that other transcripts may share.
    pub shared_chunks: Vec<Digest>,
    /// What went wrong, when the attempt failed and the worker or its server may be why.
    pub fault: Option<String>,
    /// Whether it is a result in which no call was refused.
    pub is_sound: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum AttemptError {
    #[error("the worker was stopped before the row began")]
    NotStarted,
    #[error(transparent)]
    Material(#[from] MaterialError),
    #[error("this worker does not serve the row's model")]
    NoModel,
    #[error("the transcript is over the limit of {} bytes", limits::TRANSCRIPT_BYTES)]
    TranscriptTooLong,
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

fn ending(stop: Option<Stop>) -> (Outcome, Option<Reason>, Option<Retry>) {
    let (outcome, code, message, retry) = match stop {
        None => return (Outcome::Completed, None, None),
        Some(Stop::BudgetExceeded(message)) => (Outcome::BudgetExceeded, "budget_exceeded", message, None),
        Some(Stop::ContextOverflow(message)) => (Outcome::ContextOverflow, "context_overflow", message, None),
        Some(Stop::Unrunnable { code, message }) => (Outcome::Error, code, message, None),
        Some(Stop::Fault(message)) => (Outcome::Error, "fault", message, Some(Retry::Counted)),
        Some(Stop::Interrupted(message)) => (Outcome::Error, Reason::INTERRUPTED, message, Some(Retry::Free)),
    };
    (outcome, Some(Reason { code: code.to_owned(), message: excerpt(&message, REASON_CHARS) }), retry)
}

pub async fn run(job: Job, config: Arc<Config>, shutdown: Arc<Shutdown>) -> Result<Signed, AttemptError> {
    let material = &job.material;
    let prepared = shutdown.draining.run_until_cancelled(job.prepare(&config)).await;
    let (opened, task) = prepared.ok_or(AttemptError::NotStarted)??;
    let row = opened.layout.row(job.index).ok_or(MaterialError::NoSuchRow)?;

    let started_at = Timestamp::now();
    let context = RunContext {
        manifest: opened.layout.manifest(),
        hosted: &config.models,
        shutdown: &shutdown,
        monitor: &config.monitor,
        cut_offs: &material.cut_offs,
        served_names: &material.served_names,
        reused: &opened.reused,
        has_called: &job.is_under_way,
        seed: config.fresh_seed.unwrap_or(opened.layout.manifest().seed),
    };
    let meter = RowMeter::new(row, context).ok_or(AttemptError::NoModel)?;
    let mut result = match opened.programs.get(&row.condition.label).filter(|_| config.runs_programs) {
        Some(program) => {
            Host::new(program, &config.sandbox, &config.program_secrets, Some(&meter)).run_row(opened, task, row).await
        }
        None => opened.runner.run(task, row, &meter).await.unwrap_or_else(Into::into),
    };
    let pins = meter.pins();
    let MeterReading { mut metrics, calls, judge_calls, served_as, details, was_refused, overflowed_early } =
        meter.close(result.scoring_time).await;
    result.details.extend(details.map(|details| ("gpu".to_owned(), details)));
    metrics.extend(result.metrics);

    let finished_at = Some(Timestamp::now());
    let whole = Transcript {
        format: TRANSCRIPT_FORMAT,
        calls,
        output: result.output,
        packets: result.packets,
        samples: result.samples,
        judge_calls,
    };
    let transcript = serde_json::to_vec(&whole)?;
    if transcript.len() > limits::TRANSCRIPT_BYTES {
        return Err(AttemptError::TranscriptTooLong);
    }
    let chunks: Vec<_> = transcript::chunks(&transcript).map(|chunk| (Digest::of(chunk), chunk)).collect();
    let (outcome, reason, retry) = ending(result.stop);
    let has_failed = (outcome == Outcome::Error && retry != Some(Retry::Free)) || overflowed_early;
    let fault = reason.as_ref().filter(|_| has_failed).map(|reason| reason.message.clone());
    let record = RowRecord {
        format: ROW_FORMAT,
        run_id: material.run_id.clone(),
        configuration_digest: material.configuration_digest,
        index: job.index,
        row: row.key(),
        lease: job.lease,
        attempt: job.attempt,
        pins,
        started_at,
        finished_at,
        outcome,
        reason,
        retry,
        refused: was_refused,
        brief: result.brief,
        answer: result.answer.map(|answer| excerpt(&answer, ANSWER_CHARS)),
        metrics,
        transcript: chunks.iter().map(|(digest, _)| *digest).collect(),
        details: result.details,
        served_as,
        suite_version: opened.suite_version.clone(),
        trace_id: Some(TraceId::of_row(&material.run_id, job.index).to_string()),
    };
    let pin_of = |name: &str| Some(Hosted::serving(&config.models, opened.layout.manifest().model(name)?)?.model.pin());
    rtin_telemetry::spans::attempt(&record, &whole.calls, &config.name, pin_of);
    let Envelope { payload, signature, .. } = Envelope::sign(ROW_TYPE, serde_json::to_vec(&record)?, &config.key);
    let unsent = {
        let committed = material.committed_chunks();
        chunks.iter().filter(|(digest, _)| !committed.contains(digest)).map(|(_, chunk)| chunk.to_vec()).collect()
    };

    let is_sound = outcome.is_result() && !was_refused;
    let shared_chunks = if chunks.len() > 1 { record.transcript } else { Vec::new() };
    Ok(Signed { upload: Upload { id: 0, payload, signature, chunks: unsent }, shared_chunks, fault, is_sound })
}
