//! Each chain's head, as one etcd key that only the leader can move.

use std::time::Duration;

use etcd_client::{Compare, CompareOp, KvClient, Txn, TxnOp};
use rtin_core::text::root_cause;

use crate::{LedgerError, SegmentRef};

const DEADLINE: Duration = Duration::from_secs(3);

/// Proof of one term of leadership: the leader's key, and the revision at which this term created it.
#[derive(Clone)]
pub struct Fence {
    pub key: String,
    pub revision: i64,
}

#[derive(Clone)]
pub struct Heads {
    pub client: KvClient,
    /// Of every key, such as `/rtin`.
    pub prefix: String,
    pub fence: Fence,
}

/// Gives a call to etcd a deadline.
pub async fn ask_etcd<T>(call: impl Future<Output = Result<T, etcd_client::Error>>) -> Result<T, LedgerError> {
    let cause = match tokio::time::timeout(DEADLINE, call).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(etcd_client::Error::GRpcStatus(status))) if std::error::Error::source(&status).is_none() => {
            status.message().to_owned()
        }
        Ok(Err(etcd_client::Error::GRpcStatus(status))) => root_cause(&status),
        Ok(Err(error)) => root_cause(&error),
        Err(_) => "it did not answer in time".to_owned(),
    };
    Err(LedgerError::Unavailable(format!("etcd fails: {cause}")))
}

impl Heads {
    fn key(&self, chain: &str) -> String {
        format!("{}/heads/{chain}", self.prefix)
    }

    pub(super) async fn get(&self, chain: &str) -> Result<Option<SegmentRef>, LedgerError> {
        let found = ask_etcd(self.client.clone().get(self.key(chain), None)).await?;
        let name = found.kvs().first().map(|head| String::from_utf8_lossy(head.value()).into_owned());
        name.map(|name| SegmentRef::from_file_name(&name).ok_or(LedgerError::BadHead(name))).transpose()
    }

    pub(super) async fn remove(&self, chain: &str) -> Result<(), LedgerError> {
        ask_etcd(self.client.clone().delete(self.key(chain), None)).await.map(drop)
    }

    pub(super) async fn owner(&self) -> Result<Option<Vec<u8>>, LedgerError> {
        let found = ask_etcd(self.client.clone().get(format!("{}/owner", self.prefix), None)).await?;
        Ok(found.kvs().first().map(|owner| owner.value().to_vec()))
    }

    pub(super) async fn set_owner(&self, name: &str) -> Result<(), LedgerError> {
        ask_etcd(self.client.clone().put(format!("{}/owner", self.prefix), name, None)).await.map(drop)
    }

    /// One transaction checks the leadership and the previous head, and moves the head.
    pub(super) async fn advance(
        &self,
        chain: &str,
        previous: Option<SegmentRef>,
        head: SegmentRef,
    ) -> Result<(), LedgerError> {
        let key = self.key(chain);
        let follows = match previous {
            Some(previous) => Compare::value(key.as_str(), CompareOp::Equal, previous.to_string()),
            None => Compare::create_revision(key.as_str(), CompareOp::Equal, 0),
        };
        let leads = Compare::create_revision(self.fence.key.as_str(), CompareOp::Equal, self.fence.revision);
        let transaction = Txn::new().when([leads, follows]).and_then([TxnOp::put(key, head.to_string(), None)]);
        match ask_etcd(self.client.clone().txn(transaction)).await {
            Ok(answer) if answer.succeeded() => Ok(()),
            Ok(_) => Err(LedgerError::Fenced),
            // A write that timed out may have committed.
            Err(_) if self.get(chain).await? == Some(head) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
