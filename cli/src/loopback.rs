//! Serves a page to this machine's own browser.

use std::net::Ipv4Addr;

use axum::Router;
use axum::body::Bytes;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::response::{IntoResponse, Response};
use rtin_core::keys::random_hex;
use rtin_suite::command::bad_input;
use rtin_suite::console::print;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub const HTML: &str = "text/html; charset=utf-8";
pub const JSON: &str = "application/json";

pub fn respond(kind: &'static str, body: impl Into<Bytes>) -> Response {
    let headers = [
        (CONTENT_TYPE, kind),
        (CONTENT_SECURITY_POLICY, "frame-ancestors 'none'"),
        (CACHE_CONTROL, "no-store"),
        (REFERRER_POLICY, "no-referrer"),
    ];
    (headers, body.into()).into_response()
}

/// Listens on loopback alone. Its address holds a token, which other users and other sites cannot guess.
pub struct Site {
    listener: TcpListener,
    token: String,
}

impl Site {
    /// Port 0 is any free one.
    pub async fn bind(port: u16) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.map_err(|error| bad_input(format!("cannot listen on port {port}: {error}")))?;
        Ok(Self { listener, token: random_hex(16)? })
    }

    /// The page itself has the empty name.
    pub fn path(&self, name: &str) -> String {
        format!("/{}/{name}", self.token)
    }

    pub fn print_address(&self) -> std::io::Result<()> {
        print(format_args!("http://{}{}", self.listener.local_addr()?, self.path("")))
    }

    pub async fn serve(self, routes: Router, stop: CancellationToken) -> std::io::Result<()> {
        axum::serve(self.listener, routes).with_graceful_shutdown(stop.cancelled_owned()).await
    }
}
