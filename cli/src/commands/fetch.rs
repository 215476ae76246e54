//! `fetch`: a run's bundle, from its coordinator.

use std::path::Path;

use anyhow::{anyhow, bail};
use rtin_analysis::Bundle;
use rtin_analysis::bundle::{LEDGER, RECEIPT_FILES};
use rtin_core::limits;
use rtin_ledger::files::write_durably;
use rtin_ledger::{SegmentRef, Store};
use rtin_proto::address::Coordinators;
use rtin_proto::pieces::Joiner;
use rtin_proto::v1::{BundlePiece, RunRef};
use tonic::Status;

use crate::args::Fetch;
use crate::console::{print, say};
use crate::exit::bad_input;
use crate::{remote, settings};

pub async fn fetch(args: Fetch) -> anyhow::Result<()> {
    let coordinators = settings::coordinators(&args.address)?;
    let run_id = remote::find_run(&mut remote::connect(&coordinators).await?, args.run).await?.run_id;
    let folder = args.out.unwrap_or_else(|| Path::new("runs").join(Path::new(&run_id).file_name().unwrap_or_default()));
    let _lock = settings::lock(&folder)?;
    let bundle = Bundle::at(&folder);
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
        Err(error) => error.downcast::<Status>().map_or_else(|own| Ok(Err(own)), Err),
    };
    remote::persist(coordinators, receive).await??;
    if bundle.has_receipt() {
        rtin_analysis::verify::verify(bundle, &[])
            .map_err(|error| anyhow!("the fetched bundle does not verify: {error}"))?;
    }
    Ok(())
}

async fn receive(mut client: remote::Client, run_id: &str, bundle: &Bundle) -> anyhow::Result<()> {
    let mut held = if bundle.has_ledger() { bundle.store().list()? } else { Vec::new() }.into_iter();
    let mut pieces = client.fetch_bundle(RunRef { run_id: run_id.to_owned() }).await?.into_inner();
    let mut joiner = Joiner::new(2 * limits::BLOB_BYTES);
    while let Some(BundlePiece { path, piece }) = pieces.message().await? {
        let Some(bytes) = joiner.push(piece.unwrap_or_default())? else { continue };
        let segment = path.strip_prefix(LEDGER).and_then(|rest| SegmentRef::from_file_name(rest.strip_prefix('/')?));
        if segment.is_none() && !RECEIPT_FILES.contains(&path.as_str()) {
            bail!("the coordinator sent `{path}`, which no bundle has");
        }
        match held.next() {
            Some(own) if Some(own) == segment => continue,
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
        write_durably(&bundle.path(&path), &bytes)?;
    }
    Ok(())
}
