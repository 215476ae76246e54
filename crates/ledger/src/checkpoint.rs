//! A chain's folded state as of one segment, so that a takeover reads only what follows.
//!
//! A checkpoint is a cache. One that cannot be read, has another format or is not of this chain is passed over.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::chain::Index;
use crate::store::Archive;
use crate::{Chain, LedgerError};

const MAGIC_AND_FORMAT: &[u8] = b"RTINCKP\n2\n";

/// Taken on the thread that owns the state, and stored from any.
pub struct Checkpoint {
    chain: String,
    bytes: Vec<u8>,
}

impl Checkpoint {
    pub(crate) fn take(chain: &Chain, state: &impl Serialize) -> Option<Self> {
        Some(Self { chain: chain.id().to_owned(), bytes: postcard::to_stdvec(&(chain.index(), state)).ok()? })
    }

    pub fn store(self, archive: &dyn Archive) -> Result<(), LedgerError> {
        let mut encoder = zstd::Encoder::new(MAGIC_AND_FORMAT.to_vec(), 1)?;
        encoder.include_checksum(true)?;
        std::io::Write::write_all(&mut encoder, &self.bytes)?;
        archive.set_checkpoint(&self.chain, Some(&encoder.finish()?))
    }
}

/// The chain and its state as of the checkpoint, if there is a usable one.
pub(crate) fn restore<T: DeserializeOwned>(
    archive: &dyn Archive,
    name: &str,
) -> Result<Option<(Chain, T)>, LedgerError> {
    let unpack =
        |stored: Vec<u8>| postcard::from_bytes(&zstd::decode_all(stored.strip_prefix(MAGIC_AND_FORMAT)?).ok()?).ok();
    let Some((index, state)): Option<(Index, T)> = archive.checkpoint(name)?.and_then(unpack) else { return Ok(None) };
    let store = archive.store(name);
    let chain = Chain::restore(store.clone(), index);
    let Some(head) = chain.head() else { return Ok(None) };
    Ok((store.list_after(head.sequence - 1)?.first() == Some(&head)).then_some((chain, state)))
}

/// For a part of a state whose form needs a self-describing format.
pub(crate) mod as_json {
    use serde::de::DeserializeOwned;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(part: &impl Serialize, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&serde_json::to_string(part).map_err(serde::ser::Error::custom)?)
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
        serde_json::from_str(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
