//! The settings file, and the folders that rtinctl keeps for itself. A flag overrides its `RTIN_*` variable, which
//! overrides the file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rtin_core::study::from_table;
use rtin_ledger::files::FolderLock;
use rtin_planner::TomlFile;
use rtin_proto::address::Coordinators;
use rtin_worker::sandbox::{LocalSandbox, SandboxSettings};
use serde::Deserialize;

use crate::args::Address;
use crate::exit::bad_input;

const DEFAULT_ADDRESS: &str = "127.0.0.1:7400";

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    coordinator: Option<String>,
    listen: Option<String>,
    state_dir: Option<PathBuf>,
    #[serde(default)]
    sandbox: SandboxSettings,
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn from_file() -> anyhow::Result<Settings> {
    let usual = || Some(dirs::config_dir()?.join("rtinctl/settings.toml")).filter(|path| path.exists());
    let Some(path) = variable("RTIN_SETTINGS").or_else(usual) else { return Ok(Settings::default()) };
    let file = TomlFile::read(&path)?;
    let mut settings: Settings = from_table(&file.table, "").map_err(|error| file.locate(error))?;
    for folder in settings.sandbox.read.iter_mut().chain(&mut settings.sandbox.path) {
        *folder = std::path::absolute(file.folder().join(&folder))?;
    }
    Ok(Settings { state_dir: settings.state_dir.map(|folder| file.folder().join(folder)), ..settings })
}

pub fn names_coordinator(address: &Address) -> anyhow::Result<bool> {
    Ok(address.coordinator.is_some() || from_file()?.coordinator.is_some())
}

pub fn coordinators(address: &Address) -> anyhow::Result<Coordinators> {
    address
        .coordinator
        .clone()
        .or(from_file()?.coordinator)
        .as_deref()
        .unwrap_or(DEFAULT_ADDRESS)
        .parse()
        .map_err(bad_input)
}

pub fn listen_address(flag: Option<String>) -> anyhow::Result<String> {
    Ok(flag.or(from_file()?.listen).unwrap_or_else(|| DEFAULT_ADDRESS.to_owned()))
}

/// Where `run` keeps private keys and spools, which must not enter a bundle.
pub fn state_folder() -> anyhow::Result<PathBuf> {
    let usual = || Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("rtinctl"));
    let folder = variable("RTIN_STATE_DIR").or(from_file()?.state_dir).or_else(usual);
    folder.ok_or_else(|| bad_input("there is no home folder to keep keys in; set RTIN_STATE_DIR"))
}

/// It keeps tests from the state folder, and from these.
pub fn sandbox(private: &[&Path]) -> anyhow::Result<Arc<LocalSandbox>> {
    let state = state_folder().ok();
    let private: Vec<_> = private.iter().copied().chain(state.as_deref()).collect();
    Ok(Arc::new(LocalSandbox::new(from_file()?.sandbox, &private)))
}

/// Creates the folder if need be, and holds it against other processes.
pub fn lock(folder: &Path) -> anyhow::Result<FolderLock> {
    FolderLock::acquire(folder).map_err(bad_input)
}
