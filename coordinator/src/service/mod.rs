//! The gRPC services. Whatever can be checked without state is checked here, off the commit thread.

mod runs;
mod work;

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tokio::sync::{mpsc, oneshot};
use tokio_stream::Stream;
use tonic::Status;

use crate::Home;
use crate::engine::Input;

type Replies<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

#[derive(Clone)]
pub struct Service {
    inputs: mpsc::Sender<Input>,
    home: Home,
    sessions_begun: Arc<AtomicU64>,
}

fn stopping<E>(_: E) -> Status {
    Status::unavailable("the coordinator is stopping")
}

impl Service {
    pub fn new(inputs: mpsc::Sender<Input>, home: Home) -> Self {
        Self { inputs, home, sessions_begun: Arc::default() }
    }

    pub async fn send(&self, input: Input) -> Result<(), Status> {
        self.inputs.send(input).await.map_err(stopping)
    }

    async fn ask<T>(&self, input: impl FnOnce(oneshot::Sender<T>) -> Input) -> Result<T, Status> {
        let (reply, answer) = oneshot::channel();
        self.send(input(reply)).await?;
        answer.await.map_err(stopping)
    }
}

/// Runs file work off the async threads.
async fn blocking<T: Send + 'static, E: ToString>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, Status> {
    let work = move || work().map_err(|error| Status::internal(error.to_string()));
    tokio::task::spawn_blocking(work).await.map_err(stopping)?
}
