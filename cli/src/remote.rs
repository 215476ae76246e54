//! Calls to a coordinator's run service.

use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, ensure};
use rtin_analysis::receipt::ResultState;
use rtin_analysis::report::gate::too_many_errors;
use rtin_proto::address::Coordinators;
use rtin_proto::connection::{ConnectError, Connection, Link};
use rtin_proto::v1::run_service_client::RunServiceClient;
use rtin_proto::v1::{ListRunsRequest, RunPhase, RunRef, RunStatus};
use tonic::{Code, Status};

use crate::progress::{RunProgress, row_counts};
use rtin_suite::command::bad_input;

const REDRAW: Duration = Duration::from_secs(1);

/// Longer than an election takes.
const LEADER_PATIENCE: Duration = Duration::from_secs(15);

pub type Client = RunServiceClient<Link>;

/// Waits out an election.
pub async fn reach(coordinators: &Coordinators) -> anyhow::Result<Connection> {
    let began = Instant::now();
    loop {
        match coordinators.connect().await {
            Err(ConnectError::NoLeader(why)) if began.elapsed() < LEADER_PATIENCE => {
                if began.elapsed() > 2 * REDRAW {
                    tracing::warn!("{why}");
                }
                tokio::time::sleep(REDRAW / 4).await;
            }
            Err(ConnectError::Refused(status)) => return Err(explain(status)),
            connected => return Ok(connected?),
        }
    }
}

pub async fn connect(coordinators: &Coordinators) -> anyhow::Result<Client> {
    Ok(reach(coordinators).await?.runs())
}

/// Whether the coordinator would answer the same again.
pub fn is_final(status: &Status) -> bool {
    use Code::{FailedPrecondition, InvalidArgument, NotFound, OutOfRange, PermissionDenied, Unauthenticated};
    matches!(
        status.code(),
        NotFound | InvalidArgument | FailedPrecondition | OutOfRange | Unauthenticated | PermissionDenied
    )
}

pub fn explain(status: Status) -> anyhow::Error {
    match is_final(&status) {
        true => bad_input(status.message()),
        false => anyhow!("the call to the coordinator failed: {}", status.message()),
    }
}

/// Makes a call that is harmless to repeat, again if the leader is lost during it.
pub async fn persist<T>(
    coordinators: &Coordinators,
    call: impl AsyncFn(Client) -> Result<T, Status>,
) -> anyhow::Result<T> {
    let mut client = connect(coordinators).await?;
    let mut deadline = None;
    loop {
        let status = match call(client.clone()).await {
            Ok(answer) => return Ok(answer),
            Err(status) => status,
        };
        let needs_a_person = matches!(status.code(), Code::ResourceExhausted | Code::DataLoss);
        if is_final(&status)
            || needs_a_person
            || *deadline.get_or_insert(Instant::now() + LEADER_PATIENCE) < Instant::now()
        {
            return Err(explain(status));
        }
        tokio::time::sleep(REDRAW).await;
        client = connect(coordinators).await.unwrap_or(client);
    }
}

/// The run with this id or, without one, the newest.
pub async fn find_run(client: &mut Client, run_id: Option<String>) -> anyhow::Result<RunStatus> {
    let Some(run_id) = run_id else {
        let newest = client.list_runs(ListRunsRequest {}).await.map_err(explain)?.into_inner().runs.pop();
        return newest.ok_or_else(|| bad_input("the coordinator has no runs; start one with `rtinctl submit`"));
    };
    Ok(client.get_run(RunRef { run_id }).await.map_err(explain)?.into_inner())
}

/// Shows progress until the run is finished. It outlasts a restart of the coordinator.
pub async fn follow(coordinators: &Coordinators, run_id: &str) -> anyhow::Result<RunStatus> {
    let mut progress = RunProgress::new();
    loop {
        match follow_once(coordinators, run_id, &mut progress).await {
            Ok(finished) => return Ok(finished),
            Err(status) if is_final(&status) => return Err(explain(status)),
            Err(status) if status.message().starts_with("no coordinator can lead") => {
                tracing::warn!("{}", status.message())
            }
            Err(_) => tracing::warn!("lost the coordinator at {coordinators}; waiting for it to come back"),
        }
        tokio::time::sleep(REDRAW).await;
    }
}

async fn follow_once(
    coordinators: &Coordinators,
    run_id: &str,
    progress: &mut RunProgress,
) -> Result<RunStatus, Status> {
    let mut client = coordinators.connect().await.map_err(Status::from)?.runs();
    let mut updates = client.watch_run(RunRef { run_id: run_id.to_owned() }).await?.into_inner();
    let mut latest = None;
    loop {
        if let Ok(update) = tokio::time::timeout(REDRAW, updates.message()).await {
            latest = Some(update?.ok_or_else(|| Status::unavailable("the stream ended"))?);
        }
        latest.iter().for_each(|status| progress.update(status));
        if let Some(finished) = latest.take_if(|status| status.phase() == RunPhase::Finished) {
            return Ok(finished);
        }
    }
}

/// Fails unless the run came to a valid result. A refuted hypothesis is such a result.
pub fn require_success(finished: &RunStatus) -> anyhow::Result<()> {
    let rows = row_counts(finished);
    if let Some(no_receipt) = finished.notes.first() {
        bail!("{no_receipt}");
    }
    ensure!(!finished.cancelled, "the run was cancelled");
    ensure!(rows.results() > 0, "every row ended in error");
    if let Some(errors) = too_many_errors(&rows) {
        bail!("{errors}");
    }
    ensure!(finished.result_state != ResultState::Invalid.name(), "the run is invalid");
    Ok(())
}
