//! Finds the leader among a cluster's coordinators.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rtin_core::limits;
use rtin_core::text::root_cause;
use tonic::metadata::{Ascii, MetadataValue};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};

use crate::address::Coordinators;
use crate::v1::run_service_client::RunServiceClient;
use crate::v1::work_service_client::WorkServiceClient;
use crate::v1::{Cluster, GetClusterRequest};

/// A paused coordinator takes connections and never answers.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long the other addresses still get once one has said that there is no leader.
const STRAGGLERS: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub struct Bearer(Option<MetadataValue<Ascii>>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(header) = &self.0 {
            request.metadata_mut().insert("authorization", header.clone());
        }
        Ok(request)
    }
}

pub type Link = InterceptedService<Channel, Bearer>;

#[derive(Clone)]
pub struct Connection {
    link: Link,
    pub cluster: Cluster,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("no coordinator answers at {addresses} ({cause}); {fix}")]
    Unreachable { addresses: String, cause: String, fix: &'static str },
    /// A coordinator answers, and gives this reason.
    #[error("{0}")]
    NoLeader(String),
    #[error("{}", .0.message())]
    Refused(Status),
}

impl From<ConnectError> for Status {
    fn from(error: ConnectError) -> Self {
        match error {
            ConnectError::Refused(status) => status,
            other => Self::unavailable(other.to_string()),
        }
    }
}

impl Connection {
    pub fn runs(&self) -> RunServiceClient<Link> {
        RunServiceClient::new(self.link.clone()).max_decoding_message_size(4 * limits::MESSAGE_BYTES)
    }

    pub fn work(&self) -> WorkServiceClient<Link> {
        WorkServiceClient::new(self.link.clone()).max_decoding_message_size(limits::MESSAGE_BYTES)
    }
}

impl Coordinators {
    fn unreachable(&self, cause: String) -> ConnectError {
        let fix = match cause.to_lowercase() {
            words if words.contains("certificate") => {
                "check --ca, and that the certificate has this name or that of --server-name"
            }
            words if words.contains("refused") || words.contains("in time") => {
                "start one with `rtinctl coordinator`, or correct the address"
            }
            _ => "check the address, and that it has https:// if and only if the coordinator has TLS",
        };
        ConnectError::Unreachable { addresses: self.to_string(), cause, fix }
    }

    async fn try_one(&self, endpoint: &Endpoint) -> Result<Connection, ConnectError> {
        let channel = endpoint.connect().await.map_err(|error| self.unreachable(root_cause(&error)))?;
        let link = InterceptedService::new(channel, Bearer(self.authorization()));
        match RunServiceClient::new(link.clone()).get_cluster(GetClusterRequest {}).await {
            Ok(cluster) => Ok(Connection { link, cluster: cluster.into_inner() }),
            Err(status) if std::error::Error::source(&status).is_some() => Err(self.unreachable(root_cause(&status))),
            Err(status) if matches!(status.code(), Code::Unauthenticated | Code::PermissionDenied) => {
                Err(ConnectError::Refused(status))
            }
            Err(status) if status.code() == Code::Unavailable => {
                Err(ConnectError::NoLeader(status.message().to_owned()))
            }
            Err(status) => Err(self.unreachable(status.message().to_owned())),
        }
    }

    /// Asks every address at once, and keeps the first connection on which the leader answers.
    pub async fn connect(&self) -> Result<Connection, ConnectError> {
        let mut tries: FuturesUnordered<_> = self.endpoints.iter().map(|endpoint| self.try_one(endpoint)).collect();
        let mut deadline = tokio::time::Instant::now() + PATIENCE;
        let mut failure = self.unreachable("it did not answer in time".into());
        while let Ok(Some(tried)) = tokio::time::timeout_at(deadline, tries.next()).await {
            match tried {
                // A follower may not have the newest tokens yet.
                Err(error @ (ConnectError::NoLeader(_) | ConnectError::Refused(_))) => {
                    (failure, deadline) = (error, deadline.min(tokio::time::Instant::now() + STRAGGLERS));
                }
                Err(ConnectError::Unreachable { .. }) if !matches!(failure, ConnectError::Unreachable { .. }) => {}
                Err(error @ ConnectError::Unreachable { .. }) => failure = error,
                settled => return settled,
            }
        }
        Err(failure)
    }
}
