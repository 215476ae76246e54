//! The object store: a shared volume, or a bucket that speaks S3.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::aws::AmazonS3ConfigKey::{Endpoint, S3Endpoint};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{BackoffConfig, ObjectStore, ObjectStoreExt, RetryConfig};
use rtin_core::text::{excerpt, root_cause};
use url::Url;

use crate::LedgerError;

/// Past this a coordinator steps down and says why, and then reads the ledger again.
const RETRY_FOR: Duration = Duration::from_secs(3);
/// And a second more for each MiB sent.
const ANSWER_WITHIN: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Objects(Arc<dyn ObjectStore>);

#[derive(Debug, thiserror::Error)]
#[error("--objects: {0}")]
pub struct ObjectsError(String);

fn bad(problem: impl ToString) -> ObjectsError {
    ObjectsError(problem.to_string())
}

fn unavailable(error: object_store::Error) -> LedgerError {
    // A server's own account of a refusal can quote the request's credentials.
    let cause = root_cause(&error);
    LedgerError::Unavailable(format!(
        "the object store fails: {}",
        excerpt(cause.split("<Message>").next().unwrap_or(""), 300)
    ))
}

/// A store that hangs would otherwise keep a leader from stepping down.
async fn in_time<T>(bytes: usize, call: impl Future<Output = T>) -> Result<T, LedgerError> {
    let answer = tokio::time::timeout(ANSWER_WITHIN + Duration::from_secs((bytes >> 20) as u64), call).await;
    answer.map_err(|_| LedgerError::Unavailable("the object store fails: it did not answer in time".into()))
}

fn folder(path: &std::path::Path) -> Result<Objects, ObjectsError> {
    fs_err::create_dir_all(path).map_err(bad)?;
    Ok(Objects(Arc::new(
        LocalFileSystem::new_with_prefix(path).map_err(bad)?.with_fsync(true).with_automatic_cleanup(true),
    )))
}

impl Objects {
    /// `s3://BUCKET/PREFIX`, with the standard `AWS_*` ones among `variables`, or a folder's path or `file:` URL.
    pub fn open(location: &str, variables: impl IntoIterator<Item = (String, String)>) -> Result<Self, ObjectsError> {
        let Ok(url) = Url::parse(location) else { return folder(location.as_ref()) };
        match url.scheme() {
            "file" => folder(&url.to_file_path().map_err(|()| bad("write a folder as file:///absolute/path"))?),
            "s3" if url.username().is_empty() && url.password().is_none() => Self::bucket(&url, variables),
            _ => Err(bad("write s3://BUCKET/PREFIX or a folder, and put any endpoint and keys in the AWS_* variables")),
        }
    }

    fn bucket(url: &Url, variables: impl IntoIterator<Item = (String, String)>) -> Result<Self, ObjectsError> {
        let of_aws = variables.into_iter().filter(|(name, _)| name.starts_with("AWS_"));
        let settings = of_aws.filter_map(|(name, value)| Some((name.to_lowercase().parse().ok()?, value)));
        let mut builder =
            settings.fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));
        if [Endpoint, S3Endpoint]
            .iter()
            .filter_map(|key| builder.get_config_value(key))
            .any(|endpoint| endpoint.starts_with("http://"))
        {
            builder = builder.with_allow_http(true);
        }
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(1), ..BackoffConfig::default() };
        let retry = RetryConfig { backoff, max_retries: 5, retry_timeout: RETRY_FOR };
        let bucket = builder.with_bucket_name(url.host_str().unwrap_or("")).with_retry(retry).build().map_err(bad)?;
        Ok(Self(Arc::new(PrefixStore::new(bucket, Path::from_url_path(url.path()).map_err(bad)?))))
    }

    pub(super) async fn get(&self, path: &str) -> Result<Option<Vec<u8>>, LedgerError> {
        match in_time(0, self.0.get(&path.into())).await? {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => {
                let found = found.map_err(unavailable)?;
                Ok(Some(in_time(found.meta.size as usize, found.bytes()).await?.map_err(unavailable)?.into()))
            }
        }
    }

    pub(super) async fn put(&self, path: &str, bytes: &[u8]) -> Result<(), LedgerError> {
        in_time(bytes.len(), self.0.put(&path.into(), bytes.to_vec().into())).await?.map(drop).map_err(unavailable)
    }

    pub(super) async fn remove(&self, path: &str) -> Result<(), LedgerError> {
        match in_time(0, self.0.delete(&path.into())).await? {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            removed => removed.map_err(unavailable),
        }
    }

    /// The paths below `folder` that sort after `offset`, in any order.
    pub(super) async fn paths(&self, folder: &str, offset: &str) -> Result<Vec<Path>, LedgerError> {
        let mut listed = self.0.list_with_offset(Some(&folder.into()), &format!("{folder}/{offset}").into());
        let mut paths = Vec::new();
        while let Some(object) = in_time(0, listed.try_next()).await?.map_err(unavailable)? {
            paths.push(object.location);
        }
        Ok(paths)
    }

    pub(super) async fn remove_folder(&self, folder: &str) -> Result<(), LedgerError> {
        let paths = self.0.list(Some(&folder.into())).map_ok(|object| object.location);
        let mut removed = self.0.delete_stream(paths.boxed());
        while in_time(0, removed.try_next()).await?.map_err(unavailable)?.is_some() {}
        Ok(())
    }

    pub(super) async fn folders(&self, folder: &str) -> Result<Vec<String>, LedgerError> {
        let listed = in_time(0, self.0.list_with_delimiter(Some(&folder.into()))).await?.map_err(unavailable)?;
        Ok(listed.common_prefixes.iter().filter_map(|prefix| Some(prefix.filename()?.to_owned())).collect())
    }
}
