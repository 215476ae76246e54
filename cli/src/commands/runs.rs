//! `status`, `watch`, `cancel`, `retry`, `revoke`, `runs` and `workers`.

use rtin_analysis::Bundle;
use rtin_analysis::figures::plain_table;
use rtin_core::text::{counted, grouped};
use rtin_ledger::FolderArchive;
use rtin_proto::address::Coordinators;
use rtin_proto::connection::ConnectError;
use rtin_proto::v1::{
    ListRunsRequest, ListWorkersRequest, RevokeKeyRequest, RunPhase, RunRef, RunStatus, WorkerStatus,
};
use serde_json::{Value, json};

use crate::args::{Cancel, OneRun, Query, Retry, Revoke, Runs};
use crate::exit::Interrupted;
use crate::progress::row_counts;
use crate::remote::{self, Client, explain};
use crate::suites;
use crate::{settings, signals};
use rtin_suite::console::{print, print_json, say};

async fn connect(query: &Query) -> anyhow::Result<Client> {
    remote::connect(&settings::coordinators(&query.address)?).await
}

fn phase(status: &RunStatus) -> &'static str {
    match status.phase() {
        RunPhase::Finished if status.archived => "archived",
        RunPhase::Finished if status.cancelled => "cancelled",
        RunPhase::Finished => "finished",
        RunPhase::Sealing => "sealing",
        RunPhase::Running | RunPhase::Unspecified => "running",
    }
}

pub fn status_json(status: &RunStatus) -> Value {
    json!({
        "run_id": status.run_id,
        "name": status.name,
        "phase": phase(status),
        "result_state": status.result_state,
        "started_at": status.started_at,
        "priority": status.priority,
        "rows": row_counts(status),
        "leased_rows": status.leased_rows,
        "workers": status.workers,
        "notes": status.notes,
    })
}

fn print_status(status: &RunStatus, query: &Query) -> anyhow::Result<()> {
    if query.json.wanted {
        return Ok(print_json(&status_json(status))?);
    }
    let rows = row_counts(status);
    let mut lines = vec![
        format!("{} (run {}): {}, {}", status.name, status.run_id, phase(status), status.result_state),
        format!("{}: {rows}", counted(rows.planned(), "row")),
    ];
    if status.phase() == RunPhase::Running {
        lines.push(format!("{} with {}", counted(status.leased_rows, "row"), counted(status.workers.into(), "worker")));
    }
    Ok(print([lines.as_slice(), &status.notes].concat().join("\n"))?)
}

pub async fn status(args: OneRun) -> anyhow::Result<()> {
    print_status(&remote::find_run(&mut connect(&args.query).await?, args.run).await?, &args.query)
}

pub async fn follow_until_stopped(coordinators: &Coordinators, run_id: &str) -> anyhow::Result<RunStatus> {
    let followed = signals::stop_token()?.run_until_cancelled(remote::follow(coordinators, run_id)).await;
    let target = format!("{run_id} --coordinator {coordinators}");
    followed.ok_or_else(|| {
        Interrupted(format!(
            "The run goes on. Resume with `rtinctl watch {target}`, or end it with `rtinctl cancel {target}`."
        ))
    })?
}

pub async fn watch(args: OneRun) -> anyhow::Result<()> {
    let coordinators = settings::coordinators(&args.query.address)?;
    let run_id = remote::find_run(&mut remote::connect(&coordinators).await?, args.run).await?.run_id;
    let finished = follow_until_stopped(&coordinators, &run_id).await?;
    print_status(&finished, &args.query)?;
    say(format_args!("Get its bundle with `rtinctl fetch {run_id} --coordinator {coordinators}`."));
    remote::require_success(&finished)
}

pub async fn cancel(args: Cancel) -> anyhow::Result<()> {
    let mut client = connect(&args.query).await?;
    let run = RunRef { run_id: args.run };
    let mut status = client.cancel_run(run.clone()).await.map_err(explain)?.into_inner();
    // Waiting for the receipt lets a `fetch` that follows get the whole bundle.
    let mut updates = client.watch_run(run).await.map_err(explain)?.into_inner();
    while let Some(update) = updates.message().await.map_err(explain)? {
        status = update;
    }
    if !status.cancelled {
        say("The run had already finished, and is unchanged.");
    }
    print_status(&status, &args.query)
}

fn retry_bundle(bundle: &Bundle, query: &Query) -> anyhow::Result<()> {
    let _lock = settings::lock(bundle.folder())?;
    let archive = FolderArchive::Bundle(bundle.folder().to_owned());
    let mut run = rtin_ledger::run::resume(&archive, "")?;
    rtin_analysis::sealing::retry(&archive, &mut run)?;
    let rows = run.state.counts();
    if query.json.wanted {
        return Ok(print_json(&json!({"run_id": run.state.run_id(), "rows": rows}))?);
    }
    Ok(print(format_args!(
        "Reopened {}. The `rtinctl run` that made {} now runs them.",
        counted(rows.missing, "row"),
        bundle.folder().display()
    ))?)
}

pub async fn retry(args: Retry) -> anyhow::Result<()> {
    // `fetch` names a folder after its run, and that run is the coordinator's to retry.
    let is_path = args.run.contains('/') || !args.run.starts_with(|first: char| first.is_ascii_digit());
    if let Some(bundle) = Bundle::open(args.run.as_ref(), suites::analysers()).ok().filter(|_| is_path) {
        return retry_bundle(&bundle, &args.query);
    }
    let status =
        connect(&args.query).await?.retry_run(RunRef { run_id: args.run }).await.map_err(explain)?.into_inner();
    say(format_args!("Reopened. Follow it with `rtinctl watch {}`.", status.run_id));
    print_status(&status, &args.query)
}

pub async fn revoke(args: Revoke) -> anyhow::Result<()> {
    let revoked = connect(&args.query)
        .await?
        .revoke_key(RevokeKeyRequest { worker: args.worker })
        .await
        .map_err(explain)?
        .into_inner();
    say("A worker's token can enrol a new key. If it has leaked, replace it too.");
    Ok(match args.query.json.wanted {
        true => print_json(&json!({"name": revoked.name, "key": revoked.key})),
        false => print(format_args!("Revoked {}, the key of {}.", revoked.key, revoked.name)),
    }?)
}

pub async fn runs(Runs { local, archive, out, query }: Runs) -> anyhow::Result<()> {
    if let Some(run_id) = archive {
        let coordinators = settings::coordinators(&query.address)?;
        return print_status(&super::fetch::archive(&coordinators, &run_id, out).await?, &query);
    }
    let is_absent = async || {
        let unnamed = !settings::names_coordinator(&query.address)?;
        anyhow::Ok(
            unnamed
                && matches!(
                    settings::coordinators(&query.address)?.connect().await,
                    Err(ConnectError::Unreachable { .. })
                ),
        )
    };
    if local || is_absent().await? {
        return super::studies::local_runs(query.json.wanted);
    }
    let runs = connect(&query).await?.list_runs(ListRunsRequest {}).await.map_err(explain)?.into_inner().runs;
    if query.json.wanted {
        return Ok(print_json(&runs.iter().map(status_json).collect::<Vec<_>>())?);
    }
    let row = |run: &RunStatus| {
        let rows = format!("{}/{}", grouped(row_counts(run).ended()), grouped(row_counts(run).planned()));
        vec![run.run_id.clone(), run.name.clone(), phase(run).to_owned(), rows, run.result_state.clone()]
    };
    Ok(print(plain_table(&["run", "name", "phase", "rows", "state"], runs.iter().map(row)))?)
}

pub fn worker_state(worker: &WorkerStatus) -> &'static str {
    if worker.benched {
        "benched"
    } else if worker.connected {
        "connected"
    } else {
        "out of touch"
    }
}

fn worker_json(worker: &WorkerStatus) -> Value {
    let pins = worker.models.iter().filter_map(|pin| rtin_core::pin::Pin::try_from(pin.clone()).ok());
    json!({
        "name": worker.name,
        "key": worker.key,
        "connected": worker.connected,
        "benched": worker.benched,
        "models": pins.collect::<Vec<_>>(),
        "slots": worker.slots,
        "leased_rows": worker.leased_rows,
        "reported_rows": worker.reported_rows,
    })
}

pub async fn workers(query: Query) -> anyhow::Result<()> {
    let mut workers =
        connect(&query).await?.list_workers(ListWorkersRequest {}).await.map_err(explain)?.into_inner().workers;
    workers.sort_by(|a, b| a.name.cmp(&b.name));
    if query.json.wanted {
        return Ok(print_json(&workers.iter().map(worker_json).collect::<Vec<_>>())?);
    }
    let row = |worker: &WorkerStatus| {
        let models: Vec<_> = worker.models.iter().map(|pin| format!("{} ({})", pin.model_id, pin.runtime)).collect();
        let counts = [worker.slots.into(), worker.leased_rows, worker.reported_rows].map(grouped);
        [worker.name.clone(), worker_state(worker).to_owned(), models.join(", ")].into_iter().chain(counts).collect()
    };
    Ok(print(plain_table(&["worker", "link", "models", "slots", "holds", "reported"], workers.iter().map(row)))?)
}
