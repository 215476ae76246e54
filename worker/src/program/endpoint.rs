//! A program's HTTP listener on loopback. It checks the key, and queues each request.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use axum::Router;
use axum::body::{Bytes, to_bytes};
use axum::extract::{ConnectInfo, Request};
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
    requests: mpsc::Receiver<IncomingRequest>,
    _serving: AbortOnDropHandle<io::Result<()>>,
}

pub struct IncomingRequest {
    /// Such as `POST /v1/chat/completions`.
    pub route: String,
    pub body: Bytes,
    /// Tells one connection from another.
    pub peer: SocketAddr,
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
    (status, json_reply(json!({"type": "error", "error": error}))).into_response()
}

impl Endpoint {
    pub async fn open() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (port, key) =
            (listener.local_addr()?.port(), format!("rtin-{}", random_hex(24).map_err(io::Error::other)?));
        // Comparing digests takes the same time however much of a guess is right.
        let expected = [(AUTHORIZATION.as_str(), Digest::of(format!("Bearer {key}"))), ("x-api-key", Digest::of(&key))];
        let (queue, requests) = mpsc::channel(1);
        let receive = move |ConnectInfo(peer), request: Request| async move {
            if expected.iter().all(|(name, key)| request.headers().get(*name).map(Digest::of) != Some(*key)) {
                return refusal(StatusCode::UNAUTHORIZED, "invalid_api_key", "send the key in OPENAI_API_KEY");
            }
            // A body is read only once the queue has room, so that a program cannot make the worker hold many.
            let (room, route) = (queue.reserve().await, format!("{} {}", request.method(), request.uri().path()));
            let (reply, replied) = oneshot::channel();
            match (room, to_bytes(request.into_body(), limits::PROGRAM_BYTES).await) {
                (Ok(room), Ok(body)) => room.send(IncomingRequest { route, body, peer, reply }),
                (_, Err(error)) => return refusal(StatusCode::PAYLOAD_TOO_LARGE, "too_large", &error.to_string()),
                (Err(_), _) => drop(reply),
            }
            replied.await.unwrap_or_else(|_| refusal(StatusCode::GONE, "row_ended", "the row has ended"))
        };
        let serving = tokio::spawn(
            axum::serve(listener, Router::new().fallback(receive).into_make_service_with_connect_info::<SocketAddr>())
                .into_future(),
        );
        Ok(Self { port, key, requests, _serving: AbortOnDropHandle::new(serving) })
    }

    pub async fn next(&mut self) -> IncomingRequest {
        loop {
            match self.requests.recv().await {
                None => return std::future::pending().await,
                // Its client gave up while it was queued.
                Some(request) if request.reply.is_closed() => {}
                Some(request) => return request,
            }
        }
    }
}
