//! Stands before the services. It checks a call's token, passes the call on if another coordinator leads, and ends
//! the call when either no longer holds.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http_body::Frame;
use rtin_core::text::root_cause;
use tokio::sync::watch;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::Bytes;
use tonic::codegen::http::{HeaderMap, HeaderValue, Request, Response, header};
use tonic::service::Routes;
use tower::ServiceExt;
use tracing::Instrument;

use crate::Tokens;
use crate::term::Role;

/// Marks a call that has been passed on once, which is never passed on again.
const PASSED_ON: &str = "rtin-passed-on";
const TOKEN_CHECK: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Gate {
    pub routes: Routes,
    pub role: watch::Receiver<Role>,
    pub tokens: Option<Arc<Tokens>>,
}

/// What one call was let in on.
#[derive(Clone)]
struct Admission {
    tokens: Option<Arc<Tokens>>,
    path: String,
    authorization: Option<HeaderValue>,
    /// For a call that was passed on, the role as it was then.
    following: Option<watch::Receiver<Role>>,
}

impl Admission {
    fn check(&self) -> Result<(), Status> {
        let authorization = self.authorization.as_ref().map(HeaderValue::as_bytes);
        self.tokens.iter().try_for_each(|tokens| tokens.admit(&self.path, authorization))
    }

    /// Both endings are UNAVAILABLE, so that the caller connects again: to the new leader, or with its new token.
    async fn lapsed(mut self) -> Status {
        let following = self.following.take();
        let token_is_removed = async {
            while self.check().is_ok() {
                tokio::time::sleep(TOKEN_CHECK).await;
            }
        };
        tokio::select! {
            () = token_is_removed => Status::unavailable("the call's token was removed"),
            Some(_) = async { Some(following?.changed().await) } => Status::unavailable("the leader has changed"),
        }
    }

    fn guard(&self, body: Body, is_response: bool) -> Body {
        if http_body::Body::is_end_stream(&body) || (self.tokens.is_none() && self.following.is_none()) {
            return body;
        }
        Body::new(Guarded { body, lapsed: Some(Box::pin(self.clone().lapsed())), is_response })
    }
}

/// A body that ends early when its call's admission lapses.
struct Guarded {
    body: Body,
    /// `None` once it has.
    lapsed: Option<Pin<Box<dyn Future<Output = Status> + Send>>>,
    is_response: bool,
}

impl http_body::Body for Guarded {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let Some(lapsed) = &mut self.lapsed else { return Poll::Ready(None) };
        let Poll::Ready(status) = lapsed.as_mut().poll(context) else {
            return Pin::new(&mut self.body).poll_frame(context);
        };
        (self.lapsed, self.body) = (None, Body::empty());
        let mut trailers = HeaderMap::new();
        let ending = if self.is_response { status.add_header(&mut trailers) } else { Err(status) };
        Poll::Ready(Some(ending.map(|()| Frame::trailers(trailers))))
    }
}

impl Gate {
    pub async fn handle(self, request: Request<Body>) -> Result<Response<Body>, Infallible> {
        let method = request.uri().path().trim_start_matches('/');
        let span = tracing::info_span!("rpc", otel.name = method, otel.kind = "server", rpc.system = "grpc");
        Ok(self.route(request).instrument(span).await.unwrap_or_else(Status::into_http))
    }

    async fn route(mut self, mut request: Request<Body>) -> Result<Response<Body>, Status> {
        let path = request.uri().path().to_owned();
        // Health and reflection tell nothing of any run.
        let is_public = path.starts_with("/grpc.health.") || path.starts_with("/grpc.reflection.");
        if is_public && !self.tokens.as_ref().is_some_and(|tokens| tokens.is_private()) {
            let Ok(response) = self.routes.oneshot(request).await;
            return Ok(response);
        }
        let authorization = request.headers().get(header::AUTHORIZATION).cloned();
        let mut admission = Admission { tokens: self.tokens, path, authorization, following: None };
        admission.check()?;
        let role = self.role.borrow_and_update().clone();
        let response = if let Role::Following(address, leader) = role
            && request.headers_mut().insert(PASSED_ON, HeaderValue::from_static("1")).is_none()
        {
            admission.following = Some(self.role);
            let silent = |error| {
                Status::unavailable(format!("the leader at {address} does not answer ({})", root_cause(&error)))
            };
            tokio::select! {
                answer = leader.oneshot(request.map(|body| admission.guard(body, false))) => answer.map_err(silent)?,
                status = admission.clone().lapsed() => return Err(status),
            }
        } else {
            let Ok(response) = self.routes.oneshot(request.map(|body| admission.guard(body, false))).await;
            response
        };
        Ok(response.map(|body| admission.guard(body, true)))
    }
}
