//! `fetch`: a run's bundle, from its coordinator.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use rtin_analysis::Bundle;
use rtin_analysis::bundle::LEDGER;
use rtin_analysis::receipt::RECEIPT_FILES;
use rtin_analysis::verify::verify;
use rtin_core::limits;
use rtin_ledger::files::write_durably;
use rtin_ledger::{SegmentRef, Store};
use rtin_proto::address::Coordinators;
use rtin_proto::pieces::Joiner;
use rtin_proto::v1::{ArchiveRunRequest, BundlePiece, RunPhase, RunRef, RunStatus};
use tonic::Status;

use crate::args::Fetch;
use crate::suites;
use crate::{remote, settings};
use rtin_suite::command::bad_input;
use rtin_suite::console::{print, say};

fn usual_folder(run_id: &str) -> PathBuf {
    Path::new("runs").join(Path::new(run_id).file_name().unwrap_or_default())
}

/// Has the coordinator delete a finished run, once a verified copy is on this disk.
pub async fn archive(coordinators: &Coordinators, run_id: &str, out: Option<PathBuf>) -> anyhow::Result<RunStatus> {
    let status = remote::find_run(&mut remote::connect(coordinators).await?, Some(run_id.to_owned())).await?;
    if status.phase() != RunPhase::Finished {
        return Err(bad_input("only a finished run can be archived; wait for it, or `rtinctl cancel` it"));
    }
    let bundle = Bundle::at(out.unwrap_or_else(|| usual_folder(run_id)), suites::analysers());
    super::run::holding(bundle.folder(), async {
        // An earlier try may have got as far as deleting it. The coordinator checks that the copy is whole.
        match download(coordinators, run_id, &bundle).await {
            Err(_) if verify(&bundle, &[]).is_ok_and(|copy| copy.run_id == run_id) => {}
            downloaded => downloaded?,
        }
        let ledger_head = bundle.store().list()?.pop().map(|head| head.digest.to_string()).unwrap_or_default();
        let request = ArchiveRunRequest { run_id: run_id.to_owned(), ledger_head };
        let archived =
            remote::persist(coordinators, async |mut client| client.archive_run(request.clone()).await).await?;
        say(format_args!("The run's only copy is now in {}.", bundle.folder().display()));
        Ok(archived.into_inner())
    })
    .await
}

pub async fn fetch(args: Fetch) -> anyhow::Result<()> {
    let coordinators = settings::coordinators(&args.address)?;
    let run_id = remote::find_run(&mut remote::connect(&coordinators).await?, args.run).await?.run_id;
    let folder = args.out.unwrap_or_else(|| usual_folder(&run_id));
    let _lock = settings::lock(&folder)?;
    let bundle = Bundle::at(&folder, suites::analysers());
    download(&coordinators, &run_id, &bundle).await?;
    if !bundle.has_receipt() {
        say("The run is not finished, so the bundle has no receipt yet. The same command brings it up to date.");
    }
    Ok(print(folder.display())?)
}

/// Adds to what the folder already has of this run, and verifies a finished one. The caller holds the folder's lock.
pub async fn download(coordinators: &Coordinators, run_id: &str, bundle: &Bundle) -> anyhow::Result<()> {
    let receive = async |client| match receive(client, run_id, bundle).await {
        Ok(()) => Ok(Ok(())),
        Err(error) => error.downcast::<Status>().map_or_else(|other| Ok(Err(other)), Err),
    };
    remote::persist(coordinators, receive).await??;
    if bundle.has_receipt() {
        verify(bundle, &[]).map_err(|error| anyhow!("the fetched bundle does not verify: {error}"))?;
    }
    Ok(())
}

async fn receive(mut client: remote::Client, run_id: &str, bundle: &Bundle) -> anyhow::Result<()> {
    let (store, mut previous) = (bundle.store(), None);
    let mut held = if bundle.has_ledger() { store.list()? } else { Vec::new() }.into_iter();
    let mut pieces = client.fetch_bundle(RunRef { run_id: run_id.to_owned() }).await?.into_inner();
    let mut joiner = Joiner::new(2 * limits::BLOB_BYTES);
    while let Some(BundlePiece { path, piece }) = pieces.message().await? {
        let Some(bytes) = joiner.push(piece.unwrap_or_default())? else { continue };
        let segment = path.strip_prefix(LEDGER).and_then(|rest| SegmentRef::from_file_name(rest.strip_prefix('/')?));
        if segment.is_none() && !RECEIPT_FILES.contains(&path.as_str()) {
            bail!("the coordinator sent `{path}`, which no bundle has");
        }
        let follows = std::mem::replace(&mut previous, segment);
        match held.next() {
            Some(stored) if Some(stored) == segment => continue,
            Some(_) => {
                return Err(bad_input(format!(
                    "{} holds another run; choose another --out",
                    bundle.folder().display()
                )));
            }
            None => fs_err::create_dir_all(bundle.path(LEDGER))?,
        }
        // A run that has grown past its receipt was retried, and that receipt is now in its ledger.
        if segment.is_some() && bundle.has_receipt() {
            RECEIPT_FILES.iter().rev().try_for_each(|file| fs_err::remove_file(bundle.path(file)))?;
        }
        match segment {
            Some(segment) => store.append(follows, segment, &bytes)?,
            None => write_durably(&bundle.path(&path), &bytes)?,
        }
    }
    Ok(())
}
