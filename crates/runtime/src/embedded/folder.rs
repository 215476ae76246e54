//! A model's files, in the Hub's cache or a folder of the user's.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use candle_core::{DType, Device, Tensor};
use rtin_core::Digest;
use serde_json::Value;

use super::{LoadError, malformed};
use crate::hub::{Checksum, stored_name};

const INDEX: &str = "model.safetensors.index.json";

/// The small files that say what a model is.
pub fn is_description(name: &str) -> bool {
    ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja", INDEX]
        .contains(&name)
}

pub fn is_weights(name: &str) -> bool {
    name.starts_with("model") && name.ends_with(".safetensors") && !name.contains('/')
}

pub struct ModelFolder {
    path: PathBuf,
    commit: Option<String>,
}

impl ModelFolder {
    pub fn local(path: PathBuf) -> Self {
        Self { path, commit: None }
    }

    pub fn snapshot(path: PathBuf, commit: &str) -> Self {
        Self { path, commit: Some(commit.to_owned()) }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn commit(&self) -> Option<&str> {
        self.commit.as_deref()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.path.join(name).is_file()
    }

    /// A file in the Hub's cache is a link to its digest, and is checked against that at every read.
    pub(crate) fn read(&self, name: &str) -> Result<Vec<u8>, LoadError> {
        if !self.has(name) {
            return Err(LoadError::Missing { folder: self.path.clone(), name: name.to_owned() });
        }
        let (path, stored_as) = (fs_err::canonicalize(self.path.join(name))?, stored_name(&self.path.join(name)));
        let bytes = fs_err::read(&path)?;
        if let Some(mut checksum) = Checksum::for_name(&stored_as, bytes.len() as u64) {
            checksum.update(&bytes);
            if !checksum.matches(&stored_as) {
                return Err(LoadError::Corrupt(path));
            }
        }
        Ok(bytes)
    }

    /// Null when there is no such file.
    pub(crate) fn optional_json(&self, name: &'static str) -> Result<Value, LoadError> {
        if self.has(name) {
            serde_json::from_slice(&self.read(name)?).map_err(malformed(name))
        } else {
            Ok(Value::Null)
        }
    }

    /// Empty when there is no index.
    pub(crate) fn indexed_weight_files(&self) -> Result<BTreeSet<String>, LoadError> {
        let index = self.optional_json(INDEX)?;
        Ok(index["weight_map"]
            .as_object()
            .into_iter()
            .flat_map(|files| files.values())
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect())
    }

    pub(crate) fn weight_files(&self) -> Result<BTreeSet<String>, LoadError> {
        Ok(Some(self.indexed_weight_files()?)
            .filter(|names| !names.is_empty())
            .unwrap_or_else(|| ["model.safetensors".to_owned()].into()))
    }

    /// Every tensor as f32, with the digest of the weights.
    pub(super) fn weights(&self) -> Result<(HashMap<String, Tensor>, Digest), LoadError> {
        let (mut tensors, mut digests) = (HashMap::new(), Vec::new());
        for name in &self.weight_files()? {
            let bytes = self.read(name)?;
            digests.push(Digest::of(&bytes));
            for (name, tensor) in
                candle_core::safetensors::load_buffer(&bytes, &Device::Cpu).map_err(malformed("weights"))?
            {
                tensors.insert(name, tensor.to_dtype(DType::F32).map_err(malformed("weights"))?);
            }
        }
        Ok((tensors, joint_digest(&digests)))
    }
}

/// The digest of one file, or of the digests of several.
pub(crate) fn joint_digest(digests: &[Digest]) -> Digest {
    if let [only] = digests { *only } else { Digest::of_parts(digests.iter().map(|digest| digest.0)) }
}
