//! Where a served model's files are, and their digests. No server reports those, so the worker hashes them.

use std::collections::HashMap;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};

use rayon::prelude::*;
use rtin_core::Digest;
use rtin_core::study::{ModelTable, RuntimeKind};
use sha2::{Digest as _, Sha256};

use crate::RuntimeError;
use crate::embedded::{LoadError, ModelFolder, joint_digest};
use crate::hub::{Hub, Progress, stored_name};

pub struct Files {
    pub folder: ModelFolder,
    /// For llama-server: the file's name in the folder, or its first part's.
    pub gguf: Option<String>,
}

/// All that vLLM or SGLang may read besides weights.
pub fn is_description(name: &str) -> bool {
    let endings = [".json", ".jinja", ".model", ".tiktoken", ".txt", ".py"];
    !name.contains('/') && !name.starts_with('.') && endings.iter().any(|ending| name.ends_with(ending))
}

pub fn is_safetensors(name: &str) -> bool {
    name.ends_with(".safetensors") && !name.contains('/')
}

/// `NAME-00001-of-00003.gguf` stands for its three parts.
pub fn gguf_parts(first: &str) -> Vec<String> {
    let split = first.strip_suffix(".gguf").and_then(|stem| stem.rsplit_once("-00001-of-"));
    match split.and_then(|(stem, count)| Some((stem, count.parse::<u16>().ok().filter(|count| *count > 0)?))) {
        Some((stem, count)) => (1..=count).map(|part| format!("{stem}-{part:05}-of-{count:05}.gguf")).collect(),
        None => vec![first.to_owned()],
    }
}

/// The GGUF file that a model on the Hub is served from, if its runtime takes one.
pub fn gguf_on_hub(table: &ModelTable) -> Result<Option<String>, RuntimeError> {
    let problem = "name the model's GGUF file on the Hub, such as \"model-Q8_0.gguf\", or set `path` to one here";
    let file = || table.runtime.file.clone().ok_or_else(|| RuntimeError::setting("runtime.file", problem));
    (table.runtime.kind == RuntimeKind::LlamaServer).then(file).transpose()
}

impl Files {
    /// At the table's `path`, if it has one.
    pub fn local(table: &ModelTable, base: &Path) -> Result<Option<Self>, RuntimeError> {
        let Some(path) = &table.runtime.path else { return Ok(None) };
        let mut path = std::path::absolute(base.join(path))?;
        path.extend(&table.runtime.file);
        let wrong = |wanted| Err(RuntimeError::setting("runtime.path", format!("{} is not {wanted}", path.display())));
        if table.runtime.kind != RuntimeKind::LlamaServer {
            let is_model = path.join("config.json").is_file();
            return if is_model {
                Ok(Some(Self { folder: ModelFolder::local(path), gguf: None }))
            } else {
                wrong("a folder with a config.json")
            };
        }
        match (path.parent(), path.file_name().and_then(|name| name.to_str())) {
            (Some(folder), Some(name)) if path.is_file() => {
                Ok(Some(Self { folder: ModelFolder::local(folder.to_owned()), gguf: Some(name.to_owned()) }))
            }
            _ => wrong("a GGUF file"),
        }
    }

    pub async fn download(table: &ModelTable, commit: Option<&str>, progress: &Progress) -> Result<Self, RuntimeError> {
        let (hub, gguf) = (Hub::from_environment()?, gguf_on_hub(table)?);
        let commit = hub.resolve(&table.id, commit.or(table.revision.as_deref())).await?;
        let names = match gguf.as_deref() {
            Some(first) => gguf_parts(first),
            None => {
                let described = ModelFolder::local(hub.fetch(&table.id, &commit, is_description, progress).await?);
                described.indexed_weight_files()?.into_iter().collect()
            }
        };
        let wanted = |name: &str| {
            if names.is_empty() { is_safetensors(name) } else { names.iter().any(|listed| listed == name) }
        };
        let folder = hub.fetch(&table.id, &commit, wanted, progress).await?;
        Ok(Self { folder: ModelFolder::snapshot(std::path::absolute(folder)?, &commit), gguf })
    }

    /// What the server is told to load.
    pub fn path(&self) -> PathBuf {
        self.gguf.as_ref().map_or_else(|| self.folder.path().to_owned(), |name| self.folder.path().join(name))
    }

    pub fn require(&self, name: &str) -> Result<PathBuf, LoadError> {
        let missing = || LoadError::Missing { folder: self.folder.path().to_owned(), name: name.to_owned() };
        self.folder.has(name).then(|| self.folder.path().join(name)).ok_or_else(missing)
    }

    /// The folder's own files that `wanted` accepts, in order.
    pub fn names(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<String>, LoadError> {
        let entries = fs_err::read_dir(self.folder.path())?.collect::<Result<Vec<_>, _>>()?;
        let names = entries.into_iter().filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<_> = names.filter(|name| wanted(name) && self.folder.has(name)).collect();
        names.sort_unstable();
        Ok(names)
    }

    /// Those that the index names or, with none, all that are there.
    pub fn weight_files(&self) -> Result<Vec<String>, LoadError> {
        let found = [self.folder.indexed_weight_files()?.into_iter().collect(), self.names(is_safetensors)?];
        Ok(found.into_iter().find(|names| !names.is_empty()).unwrap_or_else(|| vec!["model.safetensors".into()]))
    }

    pub fn digest(&self, names: &[String]) -> Result<Digest, LoadError> {
        let digests: Result<Vec<_>, _> = names.par_iter().map(|name| digest_of(&self.require(name)?)).collect();
        Ok(joint_digest(&digests?))
    }
}

/// Device, inode, size and the time of the last change, which no program can set back.
type Stamp = (u64, u64, u64, i64, i64);

/// A restart hashes again only what has been touched.
static HASHED: LazyLock<Mutex<HashMap<Stamp, Digest>>> = LazyLock::new(Mutex::default);

fn digest_of(path: &Path) -> Result<Digest, LoadError> {
    let (stored_as, path) = (Digest::from_hex(&stored_name(path)).ok(), fs_err::canonicalize(path)?);
    let mut file = fs_err::File::open(&path)?;
    let stamp =
        file.metadata().map(|about| (about.dev(), about.ino(), about.size(), about.ctime(), about.ctime_nsec()))?;
    let hashed = || HASHED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(digest) = hashed().get(&stamp) {
        return Ok(*digest);
    }
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 20]);
    while let count @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
    }
    let digest = Digest(hasher.finalize().into());
    // The Hub's cache names a large file by its digest.
    if stored_as.is_some_and(|stored_as| stored_as != digest) {
        return Err(LoadError::Corrupt(path));
    }
    hashed().insert(stamp, digest);
    Ok(digest)
}
