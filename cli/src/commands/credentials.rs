//! `credentials` and `login`: what a cluster proves itself with, and what a user remembers of it.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rtin_coordinator::Caller;
use rtin_core::keys::{SecretKey, random_hex};
use rtin_planner::TomlFile;
use rtin_proto::address::Coordinators;
use rtin_proto::connection::ConnectError;

use crate::args::{Credentials, Login};
use crate::{kubernetes, remote, settings};
use rtin_suite::command::bad_input;
use rtin_suite::console::{print, say};

const VALID_YEARS: i32 = 10;
const TUNNEL_SECONDS: u32 = 8;

/// Files that only work together, each with its name.
type Set = Vec<(String, String)>;

fn parameters(name: &str, hosts: Vec<String>) -> anyhow::Result<CertificateParams> {
    let mut parameters = CertificateParams::new(hosts).map_err(|error| bad_input(format!("--host: {error}")))?;
    parameters.distinguished_name.push(DnType::CommonName, name);
    let year = jiff::Timestamp::now().strftime("%Y").to_string().parse::<i32>()?;
    (parameters.not_before, parameters.not_after) =
        (rcgen::date_time_ymd(year - 1, 1, 1), rcgen::date_time_ymd(year + VALID_YEARS, 12, 31));
    Ok(parameters)
}

/// An authority and the one certificate that it ever signs, since its key is not kept.
fn certificates(prefix: &str, hosts: &[String]) -> anyhow::Result<Set> {
    let mut authority = parameters(&format!("rtin {prefix}authority"), Vec::new())?;
    (authority.is_ca, authority.key_usages) =
        (IsCa::Ca(BasicConstraints::Constrained(0)), vec![KeyUsagePurpose::KeyCertSign]);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let mut leaf = parameters(
        "rtin",
        ["localhost", "127.0.0.1", "::1"].map(str::to_owned).into_iter().chain(hosts.to_vec()).collect(),
    )?;
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    leaf.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    let files = [
        ("ca.crt", authority.pem()),
        ("tls.crt", leaf.signed_by(&key, &authority)?.pem()),
        ("tls.key", key.serialize_pem()),
    ];
    Ok(files.map(|(name, pem)| (format!("{prefix}{name}"), pem)).into())
}

fn signer() -> anyhow::Result<Set> {
    let signer = SecretKey::generate()?;
    Ok(vec![("signer.key".into(), signer.to_pem()?), ("signer.pub".into(), signer.public().to_pem()?)])
}

fn tokens() -> anyhow::Result<Set> {
    Caller::ALL.into_iter().map(|caller| Ok((caller.file_name(), random_hex(24)? + "\n"))).collect()
}

async fn make_secret(wanted: &str, hosts: &[String]) -> anyhow::Result<()> {
    let (name, files) = match wanted.split_once('=') {
        Some(("tls" | "etcd-tls", name)) => (name, certificates("", hosts)?),
        Some(("signer", name)) => (name, signer()?),
        Some(("tokens", name)) => (name, tokens()?),
        _ => return Err(bad_input(format!("--secret {wanted}: write tls, etcd-tls, signer or tokens, then =NAME"))),
    };
    let is_new = kubernetes::create_secret(name, files).await?;
    say(format_args!("{} the Secret {name}.", if is_new { "Made" } else { "Kept" }));
    Ok(())
}

/// Only its owner can read it, unless it is a certificate or a public key.
fn write(path: &Path, content: &[u8]) -> anyhow::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs_err::create_dir_all(folder)?;
    let mode = if path.extension().is_some_and(|ending| ending == "crt" || ending == "pub") { 0o644 } else { 0o600 };
    let mut file = tempfile::Builder::new().permissions(PermissionsExt::from_mode(mode)).tempfile_in(folder)?;
    file.write_all(content)?;
    file.persist(path)?;
    Ok(())
}

pub async fn credentials(Credentials { folder, secrets, hosts }: Credentials) -> anyhow::Result<()> {
    for secret in secrets {
        make_secret(&secret, &hosts).await?;
    }
    let Some(folder) = folder else { return Ok(()) };
    let tokens = tokens()?.into_iter().map(|token| vec![token]);
    for set in [certificates("", &hosts)?, certificates("etcd-", &hosts)?, signer()?].into_iter().chain(tokens) {
        if let Some((name, _)) = set.iter().find(|(name, _)| folder.join(name).exists()) {
            say(format_args!("Kept {} and what goes with it.", folder.join(name).display()));
            continue;
        }
        for (name, content) in set {
            write(&folder.join(&name), content.as_bytes())?;
            print(folder.join(name).display())?;
        }
    }
    Ok(())
}

pub async fn login(args: Login) -> anyhow::Result<()> {
    let (token, trust) = (settings::token(args.token_file.as_deref())?, settings::trust(&args.trusting)?);
    let coordinators = Coordinators::new(&args.addresses, token.as_deref(), &trust).map_err(bad_input)?;
    // A tunnel that was opened just before may not listen yet.
    for _ in 0..TUNNEL_SECONDS {
        if !matches!(coordinators.connect().await, Err(ConnectError::Unreachable { .. })) {
            break;
        }
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    }
    let cluster = remote::reach(&coordinators).await?.cluster;

    let path =
        settings::path().ok_or_else(|| bad_input("there is no home folder to keep settings in; set RTIN_SETTINGS"))?;
    if path.exists() && !path.is_file() {
        return Err(bad_input(format!("{} is not a file; set RTIN_SETTINGS to one", path.display())));
    }
    let mut text: toml_edit::DocumentMut =
        if path.exists() { TomlFile::read(&path)?.text.parse()? } else { Default::default() };
    let kept = |ending: &str, content: Option<Vec<u8>>| -> anyhow::Result<Option<String>> {
        let Some(content) = content else { return Ok(None) };
        write(&path.with_extension(ending), &content)?;
        Ok(path.with_extension(ending).file_name().map(|name| name.to_string_lossy().into_owned()))
    };
    let values = [
        ("coordinator", Some(coordinators.to_string())),
        ("token_file", kept("token", token.map(String::into_bytes))?),
        ("ca", kept("ca.crt", trust.authority)?),
        ("server_name", trust.server_name),
    ];
    for (key, value) in values {
        text[key] = value.map_or(toml_edit::Item::None, toml_edit::value);
    }
    write(&path, text.to_string().as_bytes())?;
    say(format_args!("Saved in {}. The cluster signs its receipts as:", path.display()));
    Ok(print(cluster.signer)?)
}
