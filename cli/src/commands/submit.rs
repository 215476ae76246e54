//! `submit`: freezes a study here, and sends it to a coordinator.

use std::collections::BTreeMap;

use rtin_analysis::Bundle;
use rtin_core::keys::random_hex;
use rtin_core::study::worker_models;
use rtin_planner::{Draft, Frozen, Purpose};
use rtin_proto::pieces;
use rtin_proto::v1::SubmitRequest;
use rtin_runtime::hub::Hub;

use super::bundle::print_report;
use super::fetch::download;
use super::runs::{follow_until_stopped, status_json};
use crate::args::Submit;
use crate::console::{print, print_json, say, warn_of};
use crate::exit::bad_input;
use crate::{embedder, remote, settings};

/// The commit of each model that the study would fetch from the Hub. Without one, the first worker's pin decides.
async fn resolve_commits(draft: &Draft) -> anyhow::Result<BTreeMap<String, String>> {
    let mut commits = BTreeMap::new();
    let as_served = worker_models(&draft.file.table).unwrap_or_default();
    for model in as_served.into_iter().filter(|model| rtin_runtime::is_on_hub(&model.table)) {
        match Hub::from_environment()?.resolve(&model.table.id, model.table.revision.as_deref()).await {
            Ok(commit) => drop(commits.insert(model.name, commit)),
            Err(error) => {
                warn_of(&[format!("the first worker that serves {} will decide its commit: {error}", model.name)])
            }
        }
    }
    Ok(commits)
}

pub async fn submit(args: Submit) -> anyhow::Result<()> {
    let draft = Draft::read(&args.study, Purpose::Submit)?;
    warn_of(&draft.warnings);
    let coordinators = settings::coordinators(&args.query.address)?;
    if let Some(taken) = args.out.as_ref().filter(|folder| Bundle::open(folder).is_ok()) {
        return Err(bad_input(format!("{} holds another run; choose another --out", taken.display())));
    }
    let mut client = remote::connect(&coordinators).await?;
    let _lock = args.out.as_deref().map(settings::lock).transpose()?;
    let commits = resolve_commits(&draft).await?;
    let retrieved = embedder::candidate_sets(&draft).await?;
    let Frozen { manifest, blobs } = draft.freeze(&commits, retrieved)?;

    let submission_id = random_hex(16)?;
    let pieces = [manifest].into_iter().chain(blobs).flat_map(pieces::split);
    let requests = pieces.map(move |piece| SubmitRequest { submission_id: submission_id.clone(), piece: Some(piece) });
    let submitted = client.submit(tokio_stream::iter(requests)).await.map_err(remote::explain)?.into_inner();
    let run_id = &submitted.run_id;
    if !args.wait && args.out.is_none() {
        say(format_args!("Submitted. Follow it with `rtinctl watch {run_id} --coordinator {coordinators}`."));
        return Ok(if args.query.json.wanted { print_json(&status_json(&submitted)) } else { print(run_id) }?);
    }

    say(format_args!("Submitted as run {run_id}."));
    let finished = follow_until_stopped(&coordinators, run_id).await?;
    let scratch = tempfile::tempdir()?;
    let bundle = Bundle::at(args.out.as_deref().unwrap_or(scratch.path()));
    download(&mut remote::connect(&coordinators).await?, run_id, &bundle).await?;
    print_report(&bundle, args.query.json.wanted)?;
    remote::require_success(&finished)
}
