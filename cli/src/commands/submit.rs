//! `submit`: freezes a study here, and sends it to a coordinator.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use rtin_analysis::Bundle;
use rtin_analysis::report::{Report, Terms};
use rtin_core::Digest;
use rtin_core::keys::random_hex;
use rtin_core::study::worker_models;
use rtin_planner::{Draft, Frozen, Purpose};
use rtin_proto::address::Coordinators;
use rtin_proto::pieces;
use rtin_proto::v1::SubmitRequest;
use rtin_runtime::hub::Hub;

use super::bundle::print_report;
use super::fetch::download;
use super::runs::{follow_until_stopped, status_json};
use crate::args::Submit;
use crate::suites;
use crate::{embedder, remote, settings};
use rtin_suite::command::bad_input;
use rtin_suite::console::{print, print_json, say, warn_of};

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

/// The id of a submission whose reply has not come. It is kept on disk, so that the same command after a lost reply
/// finds the run that was made.
struct Ticket {
    id: String,
    path: PathBuf,
    _lock: File,
}

impl Ticket {
    /// `None` without a state folder, or while another `submit` of the same study is under way.
    fn take(study: Digest, coordinators: &Coordinators) -> Option<Self> {
        let folder = settings::state_folder().ok()?.join("submitting");
        std::fs::create_dir_all(&folder).ok()?;
        let path = folder.join(Digest::of_parts([study.hex(), coordinators.to_string()]).short());
        let mut file = File::options().create(true).append(true).open(&path).ok()?;
        file.try_lock().ok()?;
        if file.metadata().ok()?.len() == 0 {
            file.write_all(random_hex(16).ok()?.as_bytes()).ok()?;
        } else {
            say("An earlier submit of this study got no reply. If it made a run, this is that run.");
        }
        Some(Self { id: std::fs::read_to_string(&path).ok()?, path, _lock: file })
    }
}

pub async fn submit(args: Submit) -> anyhow::Result<()> {
    let draft = Draft::read(&args.study, Purpose::Submit, suites::planners())?;
    warn_of(&draft.warnings);
    args.gate.admit(&draft)?;
    let coordinators = settings::coordinators(&args.query.address)?;
    if let Some(taken) = args.out.as_ref().filter(|folder| Bundle::open(folder, suites::analysers()).is_ok()) {
        return Err(bad_input(format!("{} holds another run; choose another --out", taken.display())));
    }
    remote::connect(&coordinators).await?;
    match args.out.clone() {
        Some(folder) => super::run::holding(&folder, send(args, draft, coordinators)).await,
        None => send(args, draft, coordinators).await,
    }
}

async fn send(args: Submit, mut draft: Draft, coordinators: Coordinators) -> anyhow::Result<()> {
    let commits = resolve_commits(&draft).await?;
    embedder::complete(&mut draft).await?;
    args.reuse.iter().try_for_each(|folder| crate::reuse::add_to(&mut draft, folder))?;
    let frozen = draft.layout().manifest();
    let study = Digest::of_parts([frozen.study_digest.0, frozen.corpus.digest.0]);
    let terms = Terms::of(frozen, suites::analysers());
    let Frozen { manifest, blobs } = draft.freeze(&commits)?;

    let ticket = if args.id.is_none() { Ticket::take(study, &coordinators) } else { None };
    let own_id = args.id.or_else(|| Some(ticket.as_ref()?.id.clone())).map_or_else(|| random_hex(16), Ok)?;
    let (submission_id, priority) = (Digest::of_parts([study.hex(), own_id]).hex(), args.priority);
    let strings = Arc::new([vec![manifest], blobs].concat());
    let send = async |mut client: remote::Client| {
        let (strings, submission_id) = (Arc::clone(&strings), submission_id.clone());
        let pieces = (0..strings.len()).flat_map(move |position| pieces::split(strings[position].clone()));
        let requests = pieces.map(move |piece| SubmitRequest {
            submission_id: submission_id.clone(),
            piece: Some(piece),
            priority,
        });
        client.submit(tokio_stream::iter(requests)).await
    };
    let submitted = remote::persist(&coordinators, send).await?.into_inner();
    ticket.into_iter().try_for_each(|ticket| fs_err::remove_file(ticket.path))?;
    let run_id = &submitted.run_id;
    if !args.wait && !args.gate.is_on && args.out.is_none() {
        say(format_args!("Submitted. Follow it with `rtinctl watch {run_id} --coordinator {coordinators}`."));
        return Ok(if args.query.json.wanted { print_json(&status_json(&submitted)) } else { print(run_id) }?);
    }

    say(format_args!("Submitted as run {run_id}."));
    let finished = follow_until_stopped(&coordinators, run_id).await?;
    let scratch = tempfile::tempdir()?;
    let bundle = Bundle::at(args.out.as_deref().unwrap_or(scratch.path()), suites::analysers());
    download(&coordinators, run_id, &bundle).await?;
    let report = Report::of_checked(&bundle, terms)?;
    let printed = print_report(&report, args.query.json.wanted);
    remote::require_success(&finished)?;
    args.gate.check(&report)?;
    Ok(printed?)
}
