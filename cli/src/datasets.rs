//! Downloads task files for the planner, which opens no socket itself.

use std::path::PathBuf;

use rtin_runtime::hub::{Hub, download_file};

use crate::{progress, settings};

pub fn download(address: &str) -> Result<(String, Vec<PathBuf>), String> {
    let downloading = async {
        anyhow::Ok(match address.starts_with("hf://") {
            true => Hub::from_environment()?.dataset(address, &progress::downloads()).await?,
            false => download_file(address, &settings::state_folder()?.join("downloads")).await?,
        })
    };
    tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(downloading))
        .map_err(|error| error.to_string())
}
