//! Stands before the services. It checks a call's token, and passes the call on if another coordinator leads.

use std::convert::Infallible;
use std::sync::Arc;

use rtin_core::text::root_cause;
use tokio::sync::watch;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::{HeaderValue, Request, Response, header};
use tonic::service::Routes;
use tower::ServiceExt;

use crate::Tokens;
use crate::term::Role;

/// Marks a call that has been passed on once, which is never passed on again.
const PASSED_ON: &str = "rtin-passed-on";

#[derive(Clone)]
pub struct Gate {
    pub routes: Routes,
    pub role: watch::Receiver<Role>,
    pub tokens: Option<Arc<Tokens>>,
}

impl Gate {
    pub async fn handle(self, request: Request<Body>) -> Result<Response<Body>, Infallible> {
        Ok(self.route(request).await.unwrap_or_else(Status::into_http))
    }

    async fn route(self, mut request: Request<Body>) -> Result<Response<Body>, Status> {
        let path = request.uri().path();
        // Health and reflection tell nothing of any run.
        if !path.starts_with("/grpc.health.") && !path.starts_with("/grpc.reflection.") {
            let authorization = request.headers().get(header::AUTHORIZATION).map(HeaderValue::as_bytes);
            self.tokens.iter().try_for_each(|tokens| tokens.admit(path, authorization))?;
            let role = self.role.borrow().clone();
            if let Role::Following(address, leader) = role
                && request.headers_mut().insert(PASSED_ON, HeaderValue::from_static("1")).is_none()
            {
                let silent = |error| {
                    Status::unavailable(format!("the leader at {address} does not answer ({})", root_cause(&error)))
                };
                return leader.oneshot(request).await.map_err(silent);
            }
        }
        let Ok(response) = self.routes.oneshot(request).await;
        Ok(response)
    }
}
