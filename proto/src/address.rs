//! Coordinator addresses, and connections to them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use tonic::transport::{Channel, Endpoint};
use url::{Host, Url};

#[derive(Debug, thiserror::Error)]
pub enum AddressError {
    #[error("`{0}` is not a coordinator's address; write one like http://127.0.0.1:7400")]
    Malformed(String),
    #[error("`{0}` is not on loopback, and plain text without a token is allowed only there; use an SSH tunnel")]
    NotLoopback(String),
}

#[derive(Debug, thiserror::Error)]
#[error("no coordinator answers at {addresses} ({cause}); start one with `rtinctl coordinator`")]
pub struct Unreachable {
    addresses: String,
    cause: String,
}

/// One or more addresses, written with commas between them.
#[derive(Clone, Debug)]
pub struct Coordinators(Vec<Endpoint>);

fn endpoint(text: &str) -> Result<Endpoint, AddressError> {
    let malformed = || AddressError::Malformed(text.to_owned());
    let full = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let url = Url::parse(&full).ok().filter(|url| url.scheme() == "http").ok_or_else(malformed)?;
    let on_loopback = match url.host().ok_or_else(malformed)? {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    };
    if !on_loopback {
        return Err(AddressError::NotLoopback(text.to_owned()));
    }
    let endpoint = Endpoint::from_shared(url.origin().ascii_serialization()).map_err(|_| malformed())?;
    Ok(endpoint.connect_timeout(Duration::from_secs(5)).http2_keep_alive_interval(Duration::from_secs(10)))
}

impl FromStr for Coordinators {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        text.split(',').map(|address| endpoint(address.trim())).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Coordinators {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses: Vec<_> = self.0.iter().map(|endpoint| endpoint.uri().to_string()).collect();
        let addresses: Vec<_> = addresses.iter().map(|address| address.trim_end_matches('/')).collect();
        f.write_str(&addresses.join(","))
    }
}

impl Coordinators {
    /// Connects to the first that answers.
    pub async fn connect(&self) -> Result<Channel, Unreachable> {
        let mut cause = String::new();
        for endpoint in &self.0 {
            match endpoint.connect().await {
                Ok(channel) => return Ok(channel),
                Err(error) => cause = rtin_core::text::root_cause(&error),
            }
        }
        Err(Unreachable { addresses: self.to_string(), cause })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_loopback_only() {
        let addresses: Coordinators = "127.0.0.1:1, http://localhost:2,[::1]:3".parse().unwrap();
        assert_eq!(addresses.to_string(), "http://127.0.0.1:1,http://localhost:2,http://[::1]:3");
        assert!(matches!("coordinator.invalid:1".parse::<Coordinators>(), Err(AddressError::NotLoopback(_))));
        assert!(matches!("".parse::<Coordinators>(), Err(AddressError::Malformed(_))));
    }
}
