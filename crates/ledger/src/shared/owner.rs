//! Ties a store to one etcd, since two that each elected a leader would fork its ledgers.
//!
//! Both hold the same random name, which `rebuild` replaces. A leader also keeps changing one object, so that a
//! `rebuild` with another etcd can see that the store is in use.

use std::convert::Infallible;
use std::time::Duration;

use rtin_core::keys::random_hex;

use super::SharedArchive;
use crate::LedgerError;

const OWNER: &str = "owner";
const ALIVE: &str = "alive";
const SIGN_OF_LIFE: Duration = Duration::from_secs(3);

fn fresh_name() -> Result<String, LedgerError> {
    random_hex(16).map_err(|error| LedgerError::Unavailable(error.to_string()))
}

impl SharedArchive {
    /// Fails if the store names an owner that is not this etcd.
    pub async fn check_owner(&self) -> Result<(), LedgerError> {
        match self.objects.get(OWNER).await? {
            Some(named) if self.heads.owner().await?.as_ref() != Some(&named) => Err(LedgerError::OtherOwner),
            _ => Ok(()),
        }
    }

    /// Takes a store that has no owner.
    pub async fn claim(&self) -> Result<(), LedgerError> {
        if self.objects.get(OWNER).await?.is_none() { self.take_over().await } else { Ok(()) }
    }

    /// etcd comes first, so that a crash between the two leaves the store as it was.
    pub(super) async fn take_over(&self) -> Result<(), LedgerError> {
        let name = fresh_name()?;
        self.heads.set_owner(&name).await?;
        self.objects.put(OWNER, name.as_bytes()).await
    }

    /// A failed write is left for the next commit to report.
    pub async fn show_life(&self) -> Infallible {
        loop {
            let _ = async { self.objects.put(ALIVE, fresh_name()?.as_bytes()).await }.await;
            tokio::time::sleep(SIGN_OF_LIFE).await;
        }
    }

    pub(super) async fn require_no_other_leader(&self) -> Result<(), LedgerError> {
        // A leader on this same etcd would hold its election.
        let is_ours = match self.check_owner().await {
            Err(LedgerError::OtherOwner) => false,
            checked => checked.map(|()| true)?,
        };
        let Some(before) = self.objects.get(ALIVE).await?.filter(|_| !is_ours) else { return Ok(()) };
        tokio::time::sleep(SIGN_OF_LIFE * 5 / 2).await;
        if self.objects.get(ALIVE).await? == Some(before) { Ok(()) } else { Err(LedgerError::InUse) }
    }
}
