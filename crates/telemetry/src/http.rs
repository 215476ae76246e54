//! `/metrics`, and the two probes that Kubernetes asks for. Neither probe depends on another process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Serves until it is dropped.
#[derive(Default)]
pub struct Monitoring {
    is_ready: Arc<AtomicBool>,
    serving: JoinSet<std::io::Result<()>>,
}

impl Monitoring {
    pub fn serve(listener: TcpListener, registry: Registry) -> Self {
        let (mut monitoring, registry) = (Self::default(), Arc::new(registry));
        let is_ready = Arc::clone(&monitoring.is_ready);
        let metrics = async move || {
            let mut text = String::new();
            encode(&mut text, &registry)
                .map(|()| ([(CONTENT_TYPE, OPEN_METRICS)], text))
                .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
        };
        let ready = async move || {
            if is_ready.load(Ordering::Relaxed) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
        };
        let routes = Router::new()
            .route("/metrics", get(metrics))
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(ready));
        monitoring.serving.spawn(axum::serve(listener, routes).into_future());
        monitoring
    }

    pub fn set_ready(&self) {
        self.is_ready.store(true, Ordering::Relaxed);
    }
}
