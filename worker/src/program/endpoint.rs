//! One sample's HTTP listener on loopback. It checks the key, and queues each request.

use std::io;
use std::net::Ipv4Addr;

use axum::Router;
use axum::body::{Bytes, to_bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use rtin_core::keys::random_hex;
use rtin_core::{Digest, limits};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

pub struct Endpoint {
    pub port: u16,
    pub key: String,
    requests: mpsc::Receiver<(Request, oneshot::Sender<Response>)>,
    _serving: AbortOnDropHandle<io::Result<()>>,
}

pub struct IncomingRequest {
    /// Such as `POST /v1/chat/completions`.
    pub route: String,
    pub body: Bytes,
    pub reply: oneshot::Sender<Response>,
}

pub fn json_reply(body: Value) -> Response {
    ([(CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}

pub fn event_stream(events: String) -> Response {
    ([(CONTENT_TYPE, "text/event-stream")], events).into_response()
}

/// OpenAI's clients do not retry any status that is given here.
pub fn refusal(status: StatusCode, code: &str, message: &str) -> Response {
    let error = json!({"message": message, "type": "invalid_request_error", "param": null, "code": code});
    (status, json_reply(json!({"error": error}))).into_response()
}

impl Endpoint {
    pub async fn open() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (port, key) =
            (listener.local_addr()?.port(), format!("rtin-{}", random_hex(24).map_err(io::Error::other)?));
        // Comparing digests takes the same time however much of a guess is right.
        let expected = Digest::of(format!("Bearer {key}"));
        let (queue, requests) = mpsc::channel(1);
        let receive = move |request: Request| async move {
            if request.headers().get(AUTHORIZATION).map(Digest::of) != Some(expected) {
                return refusal(StatusCode::UNAUTHORIZED, "invalid_api_key", "send the key in OPENAI_API_KEY");
            }
            let (reply, replied) = oneshot::channel();
            let _ = queue.send((request, reply)).await;
            replied.await.unwrap_or_else(|_| refusal(StatusCode::GONE, "row_ended", "the row has ended"))
        };
        let serving = tokio::spawn(axum::serve(listener, Router::new().fallback(receive)).into_future());
        Ok(Self { port, key, requests, _serving: AbortOnDropHandle::new(serving) })
    }

    /// Bodies are read here, so that a program can make the worker hold only one.
    pub async fn next(&mut self) -> IncomingRequest {
        loop {
            let Some((request, reply)) = self.requests.recv().await else { return std::future::pending().await };
            let route = format!("{} {}", request.method(), request.uri().path());
            match to_bytes(request.into_body(), limits::PROGRAM_BYTES).await {
                // Its client gave up while it was queued.
                Ok(_) if reply.is_closed() => {}
                Ok(body) => return IncomingRequest { route, body, reply },
                Err(error) => drop(reply.send(refusal(StatusCode::PAYLOAD_TOO_LARGE, "too_large", &error.to_string()))),
            }
        }
    }
}
