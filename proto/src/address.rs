//! Coordinator addresses, and what it takes to be let in.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tonic::metadata::{Ascii, MetadataValue};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use url::{Host, Url};

/// A peer that is silent for both of these together is taken for gone, in about the time that a leader's lease lasts.
const PING_EVERY: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(2);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Debug, thiserror::Error)]
pub enum AddressError {
    #[error("`{0}` is not a coordinator's address; write one like http://127.0.0.1:7400")]
    Malformed(String),
    #[error("a coordinator's address takes no user or password; put the token in RTIN_TOKEN")]
    Credentials,
    #[error(
        "`{0}` is not on loopback, and plain text without a token is allowed only there; use https://, or set RTIN_TOKEN"
    )]
    NotLoopback(String),
    #[error("the token has characters that no token has; it is one line of letters, digits and punctuation")]
    Token,
    #[error("TLS cannot be set up: {0}")]
    Tls(String),
}

/// Whom to trust at an `https` address.
#[derive(Clone, Default)]
pub struct Trust {
    /// Certificates in PEM. With none, the platform's roots are trusted.
    pub authority: Option<Vec<u8>>,
    /// The name that the certificate must have, if not the address's own.
    pub server_name: Option<String>,
}

/// One or more addresses of the same cluster.
#[derive(Clone)]
pub struct Coordinators {
    pub(crate) endpoints: Vec<Endpoint>,
    authorization: Option<MetadataValue<Ascii>>,
    /// Gives the token as it now is, which may have been rotated.
    token_source: Option<Arc<dyn Fn() -> Option<String> + Send + Sync>>,
}

fn bearer(token: &str) -> Result<MetadataValue<Ascii>, AddressError> {
    let header = format!("Bearer {token}").parse().ok().filter(|_| token.bytes().all(|byte| byte.is_ascii_graphic()));
    let mut header: MetadataValue<Ascii> = header.ok_or(AddressError::Token)?;
    header.set_sensitive(true);
    Ok(header)
}

/// Whether two lists of addresses differ only in spelling.
pub fn are_same(one: &str, other: &str) -> bool {
    let origins = |text: &str| {
        text.split(',').map(|address| Some(parse(address.trim()).ok()?.origin())).collect::<Option<Vec<_>>>()
    };
    origins(one).is_some_and(|listed| Some(listed) == origins(other))
}

fn parse(text: &str) -> Result<Url, AddressError> {
    if text.contains('@') {
        return Err(AddressError::Credentials);
    }
    let full = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let url = Url::parse(&full).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| AddressError::Malformed(text.to_owned()))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        other => other == Some(Host::Domain("localhost")),
    }
}

pub fn endpoint(text: &str, trust: &Trust) -> Result<Endpoint, AddressError> {
    let url = parse(text)?;
    let endpoint =
        Endpoint::from_shared(url.origin().ascii_serialization()).map_err(|_| AddressError::Malformed(text.into()))?;
    let endpoint = endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_EVERY)
        .keep_alive_timeout(PING_TIMEOUT);
    if url.scheme() == "http" {
        return Ok(endpoint);
    }
    let mut tls = match &trust.authority {
        Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    if let Some(name) = trust.server_name.as_deref().or(url.host_str()) {
        tls = tls.domain_name(name.trim_matches(['[', ']']));
    }
    endpoint.tls_config(tls).map_err(|error| AddressError::Tls(rtin_core::text::root_cause(&error)))
}

impl Coordinators {
    /// `addresses` have commas between them.
    pub fn new(addresses: &str, token: Option<&str>, trust: &Trust) -> Result<Self, AddressError> {
        let authorization = token.map(bearer).transpose()?;
        let checked = |text: &str| match parse(text)? {
            url if url.scheme() == "http" && token.is_none() && !is_loopback(&url) => {
                Err(AddressError::NotLoopback(text.to_owned()))
            }
            _ => endpoint(text, trust),
        };
        Ok(Self {
            endpoints: addresses.split(',').map(str::trim).map(checked).collect::<Result<_, _>>()?,
            authorization,
            token_source: None,
        })
    }

    /// `source` is asked at each connection. Where it has no answer, the first token stands.
    pub fn with_token_source(self, source: impl Fn() -> Option<String> + Send + Sync + 'static) -> Self {
        Self { token_source: Some(Arc::new(source)), ..self }
    }

    pub(crate) fn authorization(&self) -> Option<MetadataValue<Ascii>> {
        let latest = self.token_source.as_ref().and_then(|source| bearer(&source()?).ok());
        latest.or_else(|| self.authorization.clone())
    }
}

impl fmt::Display for Coordinators {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses: Vec<_> = self.endpoints.iter().map(|endpoint| endpoint.uri().to_string()).collect();
        let addresses: Vec<_> = addresses.iter().map(|address| address.trim_end_matches('/')).collect();
        f.write_str(&addresses.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_without_a_token_is_for_loopback_only() {
        let open = |addresses, token| Coordinators::new(addresses, token, &Trust::default());
        let addresses = open("127.0.0.1:1, http://localhost:2,[::1]:3", None).unwrap();
        assert_eq!(addresses.to_string(), "http://127.0.0.1:1,http://localhost:2,http://[::1]:3");
        assert!(matches!(open("coordinator.invalid:1", None), Err(AddressError::NotLoopback(_))));
        assert!(open("coordinator.invalid:1", Some("token")).is_ok());
        assert!(matches!(open("", None), Err(AddressError::Malformed(_))));
        assert!(matches!(open("http://me:secret@localhost:1", None), Err(AddressError::Credentials)));
        assert!(matches!(open("localhost:1", Some("two words")), Err(AddressError::Token)));
    }
}
