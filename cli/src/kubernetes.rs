//! The one call that the chart's Job makes to the API of the cluster that it runs in.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, bail};
use reqwest::{Certificate, StatusCode};
use serde_json::json;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// False if the Secret exists. It is then left as it is, so the Job needs no right to read Secrets.
pub async fn create_secret(name: &str, files: Vec<(String, String)>) -> anyhow::Result<bool> {
    let variable = |name| std::env::var(name).context("--secret works only in a Kubernetes pod");
    let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?.parse()?, variable("KUBERNETES_SERVICE_PORT")?.parse()?);
    let api = std::net::SocketAddr::new(host, port);
    let read = |file| fs_err::read_to_string(Path::new(SERVICE_ACCOUNT).join(file));
    let authorities = Certificate::from_pem_bundle(read("ca.crt")?.as_bytes())?;
    let client = rtin_runtime::http::client().no_proxy().tls_certs_only(authorities).build()?;
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "labels": {"app.kubernetes.io/name": "rtin"}},
        "stringData": BTreeMap::from_iter(files),
    });
    let url = format!("https://{api}/api/v1/namespaces/{}/secrets", read("namespace")?.trim());
    let answer = client.post(url).bearer_auth(read("token")?.trim()).json(&secret).send().await?;
    match answer.status() {
        StatusCode::CONFLICT => Ok(false),
        status if status.is_success() => Ok(true),
        status => bail!("Kubernetes refused the Secret {name} with {status}: {}", answer.text().await?),
    }
}
