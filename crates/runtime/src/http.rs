//! The HTTP client that every part of the program starts from.

use std::time::Duration;

/// Every TLS client and server in the process uses it.
pub fn install_tls_provider() {
    // An error means that a provider is installed already.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds quickly with only a C compiler")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// A client that pools connections and trusts the platform's root certificates.
pub fn client() -> reqwest::ClientBuilder {
    install_tls_provider();
    reqwest::Client::builder()
        .user_agent(concat!("rtinctl/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
}
