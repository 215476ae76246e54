//! The settings file, and the folders that rtinctl keeps for itself. A flag overrides its `RTIN_*` variable, which
//! overrides the file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use figment::Figment;
use figment::providers::Serialized;
use rtin_core::study::from_table;
use rtin_core::text::{decode, listed_lines};
use rtin_ledger::files::FolderLock;
use rtin_planner::TomlFile;
use rtin_proto::address::{Coordinators, Trust};
use rtin_worker::sandbox::{LocalSandbox, SandboxSettings};
use serde::{Deserialize, Serialize};

use crate::args::{Address, Trusting};
use rtin_suite::command::bad_input;

const DEFAULT_ADDRESS: &str = "127.0.0.1:7400";

/// One layer of settings. What it leaves unset falls to the layer below.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    #[serde(skip_serializing_if = "Option::is_none")]
    coordinator: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    token_file: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ca: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    server_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    listen: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    state_dir: Option<PathBuf>,
    #[serde(default, skip_serializing)]
    sandbox: SandboxSettings,
}

/// The defaults, then the file, then the variables, then the flags, each over those before it.
fn layered(file: Settings, flags: Settings) -> anyhow::Result<Settings> {
    let address = Some(DEFAULT_ADDRESS.to_owned());
    let state_dir = dirs::state_dir().or_else(dirs::data_local_dir).map(|folder| folder.join("rtinctl"));
    let defaults = Settings { coordinator: address.clone(), listen: address, state_dir, ..Settings::default() };
    // The other variables stand in for flags, and come with them.
    let variables = Settings { state_dir: variable("RTIN_STATE_DIR"), ..Settings::default() };
    let mut settings = Figment::new();
    for layer in [defaults, file, variables, flags] {
        settings = settings.merge(Serialized::defaults(layer));
    }
    settings.extract().map_err(bad_input)
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub fn path() -> Option<PathBuf> {
    variable("RTIN_SETTINGS").or_else(|| Some(dirs::config_dir()?.join("rtinctl/settings.toml")))
}

fn from_file() -> anyhow::Result<Settings> {
    let Some(path) = path().filter(|path| path.exists() || variable("RTIN_SETTINGS").is_some()) else {
        return Ok(Settings::default());
    };
    let file = TomlFile::read(&path)?;
    let mut settings: Settings = from_table(&file.table, "").map_err(|error| file.locate(error))?;
    for folder in settings.sandbox.read.iter_mut().chain(&mut settings.sandbox.path) {
        *folder = std::path::absolute(file.folder().join(&folder))?;
    }
    for path in [&mut settings.state_dir, &mut settings.token_file, &mut settings.ca].into_iter().flatten() {
        *path = file.folder().join(&path);
    }
    Ok(settings)
}

pub fn names_coordinator(address: &Address) -> anyhow::Result<bool> {
    Ok(address.coordinator.is_some() || from_file()?.coordinator.is_some())
}

pub fn read_pem(path: &Path) -> anyhow::Result<Vec<u8>> {
    let text = decode(&fs_err::read(path).map_err(bad_input)?).into_owned();
    if !text.contains("-----BEGIN ") {
        return Err(bad_input(format!(
            "{} is not PEM, which has a line such as -----BEGIN CERTIFICATE-----",
            path.display()
        )));
    }
    Ok(text.into_bytes())
}

pub fn trust(Trusting { ca, server_name }: &Trusting) -> anyhow::Result<Trust> {
    Ok(Trust { authority: ca.as_deref().map(read_pem).transpose()?, server_name: server_name.clone() })
}

/// From the file or, with none, from `RTIN_TOKEN`.
pub fn token(file: Option<&Path>) -> anyhow::Result<Option<String>> {
    let Some(file) = file else {
        return Ok(variable("RTIN_TOKEN").map(|token| token.to_string_lossy().trim().to_owned()));
    };
    let bytes = fs_err::read(file).map_err(bad_input)?;
    let first = listed_lines(&decode(&bytes)).next().map(|(_, token)| token.to_owned());
    first.map(Some).ok_or_else(|| bad_input(format!("{} holds no token", file.display())))
}

pub fn coordinators(address: &Address) -> anyhow::Result<Coordinators> {
    let mut stored = from_file()?;
    // A remembered token is for the remembered cluster, and is not shown to another.
    if address
        .coordinator
        .as_ref()
        .zip(stored.coordinator.as_ref())
        .is_some_and(|(given, remembered)| !rtin_proto::address::are_same(given, remembered))
    {
        stored = Settings::default();
    }
    stored.token_file.take_if(|_| variable("RTIN_TOKEN").is_some());
    let Trusting { ca, server_name } = &address.trusting;
    let flags = Settings {
        coordinator: address.coordinator.clone(),
        token_file: address.token_file.clone(),
        ca: ca.clone(),
        server_name: server_name.clone(),
        ..Settings::default()
    };
    let Settings { coordinator, token_file: file, ca, server_name, .. } = layered(stored, flags)?;
    let (first, trust) = (token(file.as_deref())?, trust(&Trusting { ca, server_name })?);
    let coordinators =
        Coordinators::new(&coordinator.unwrap_or_default(), first.as_deref(), &trust).map_err(bad_input)?;
    // A pipe can be read only once.
    Ok(coordinators.with_token_source(move || token(Some(file.as_deref().filter(|file| file.is_file())?)).ok()?))
}

pub fn listen_address(flag: Option<String>) -> anyhow::Result<String> {
    Ok(layered(from_file()?, Settings { listen: flag, ..Settings::default() })?.listen.unwrap_or_default())
}

/// Where `run` keeps private keys and spools, which must not enter a bundle.
pub fn state_folder() -> anyhow::Result<PathBuf> {
    let folder = layered(from_file()?, Settings::default())?.state_dir;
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
    if rtin_ledger::folder::belongs_to_coordinator(folder) {
        return Err(bad_input(format!(
            "{} is among a coordinator's ledgers, which only it may change; use another folder, or `rtinctl fetch` a copy",
            folder.display()
        )));
    }
    FolderLock::acquire(folder).map_err(bad_input)
}

/// The key that signs this machine's receipts and reviews.
pub fn signer() -> anyhow::Result<rtin_core::keys::SecretKey> {
    Ok(rtin_ledger::files::load_or_create_key(&state_folder()?.join("signer.key"))?)
}

/// The values of those of these variables that are set.
pub fn secrets(names: Vec<String>) -> std::collections::BTreeMap<String, String> {
    let value_of = |name: &String| std::env::var(name).ok().filter(|value| !value.is_empty());
    names.into_iter().filter_map(|name| value_of(&name).map(|value| (name, value))).collect()
}
