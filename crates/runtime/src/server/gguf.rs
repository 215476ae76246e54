//! The header of a GGUF file. Only its metadata is read, so a tensor type from a later llama.cpp does no harm.

use std::io::{self, BufReader, Read};
use std::path::Path;

use rtin_core::Digest;
use serde_json::{Map, Value};
use sha2::{Digest as _, Sha256};

const MAX_HEADER_BYTES: u64 = 256 << 20;
/// A longer list is a vocabulary, which is hashed and not kept.
const LONGEST_LIST_KEPT: u64 = 4096;
const STRING: u64 = 8;
const ARRAY: u64 = 9;

pub struct Header {
    pub metadata: Map<String, Value>,
    /// Of the `tokenizer.ggml.*` entries.
    pub tokenizer: Digest,
    /// The bytes before the tensors' own descriptions.
    pub bytes: u64,
}

struct Reader<R> {
    source: io::Take<R>,
    tokenizer: Sha256,
    is_in_tokenizer: bool,
}

fn invalid(problem: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}

impl<R: Read> Reader<R> {
    fn bytes(&mut self, count: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if self.source.by_ref().take(count).read_to_end(&mut bytes)? as u64 != count {
            return Err(invalid("its header is cut short"));
        }
        if self.is_in_tokenizer {
            self.tokenizer.update(&bytes);
        }
        Ok(bytes)
    }

    fn unsigned(&mut self, width: u64) -> io::Result<u64> {
        Ok(self.bytes(width)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    fn text(&mut self) -> io::Result<String> {
        let length = self.unsigned(8)?;
        Ok(String::from_utf8_lossy(&self.bytes(length)?).into_owned())
    }

    /// No figure that is used here is negative or a fraction, so those types are read as their bits.
    fn scalar(&mut self, kind: u64) -> io::Result<Value> {
        Ok(match kind {
            0 | 1 | 7 => self.unsigned(1)?.into(),
            2 | 3 => self.unsigned(2)?.into(),
            4..=6 => self.unsigned(4)?.into(),
            10..=12 => self.unsigned(8)?.into(),
            STRING => self.text()?.into(),
            _ => return Err(invalid("its header has a value of an unknown type")),
        })
    }

    fn value(&mut self) -> io::Result<Value> {
        let kind = self.unsigned(4)?;
        if kind != ARRAY {
            return self.scalar(kind);
        }
        let (kind, count) = (self.unsigned(4)?, self.unsigned(8)?);
        if count <= LONGEST_LIST_KEPT {
            return (0..count).map(|_| self.scalar(kind)).collect();
        }
        (0..count).try_for_each(|_| self.scalar(kind).map(drop))?;
        Ok(Value::Null)
    }
}

impl Header {
    pub fn read(path: &Path) -> io::Result<Self> {
        Self::parse(BufReader::new(fs_err::File::open(path)?))
    }

    fn parse(source: impl Read) -> io::Result<Self> {
        let mut reader =
            Reader { source: source.take(MAX_HEADER_BYTES), tokenizer: Sha256::new(), is_in_tokenizer: false };
        if reader.bytes(4)? != b"GGUF" || !matches!(reader.unsigned(4)?, 2 | 3) {
            return Err(invalid("it is not a GGUF file of version 2 or 3"));
        }
        let (_tensors, entries) = (reader.unsigned(8)?, reader.unsigned(8)?);
        if entries > LONGEST_LIST_KEPT {
            return Err(invalid("its header has too many entries"));
        }
        let mut metadata = Map::new();
        for _ in 0..entries {
            let key = reader.text()?;
            reader.is_in_tokenizer = key.starts_with("tokenizer.ggml.");
            metadata.insert(key, reader.value()?);
            reader.is_in_tokenizer = false;
        }
        let bytes = MAX_HEADER_BYTES - reader.source.limit();
        Ok(Self { metadata, tokenizer: Digest(reader.tokenizer.finalize().into()), bytes })
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.metadata.get(key)?.as_str()
    }

    pub fn architecture(&self) -> &str {
        self.text("general.architecture").unwrap_or("unnamed")
    }

    /// An entry under the architecture's name, such as `block_count`.
    pub fn own(&self, key: &str) -> &Value {
        self.metadata.get(&format!("{}.{key}", self.architecture())).unwrap_or(&Value::Null)
    }

    /// By llama.cpp's numbers for its common file types.
    pub fn quantization(&self) -> Option<String> {
        const NAMES: [&str; 19] = [
            "F32", "F16", "Q4_0", "Q4_1", "", "", "", "Q8_0", "Q5_0", "Q5_1", "Q2_K", "Q3_K_S", "Q3_K_M", "Q3_K_L",
            "Q4_K_S", "Q4_K_M", "Q5_K_S", "Q5_K_M", "Q6_K",
        ];
        let number = self.metadata.get("general.file_type")?.as_u64()?;
        let name =
            NAMES.get(number as usize).copied().filter(|name| !name.is_empty()).or((number == 32).then_some("BF16"));
        Some(name.map_or_else(|| format!("GGUF type {number}"), str::to_owned))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(text: &str) -> Vec<u8> {
        [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
    }

    fn file(name: &str, token: &str) -> Vec<u8> {
        let word = |number: u32| number.to_le_bytes().to_vec();
        let long = |number: u64| number.to_le_bytes().to_vec();
        let entries = [
            [text("general.architecture"), word(8), text(name)].concat(),
            [text("llama.block_count"), word(4), word(30)].concat(),
            [text("tokenizer.ggml.tokens"), word(9), word(8), long(1), text(token)].concat(),
        ];
        [b"GGUF".to_vec(), word(3), long(0), long(3), entries.concat()].concat()
    }

    #[test]
    fn hashes_the_tokenizer_apart_and_survives_any_cut() {
        let read = |name, token| Header::parse(&*file(name, token)).unwrap();
        assert_eq!(read("llama", "a").own("block_count"), 30);
        assert_eq!(read("llama", "a").tokenizer, read("other", "a").tokenizer);
        assert_ne!(read("llama", "a").tokenizer, read("llama", "b").tokenizer);
        let whole = file("llama", "a");
        assert!((0..whole.len()).all(|length| Header::parse(&whole[..length]).is_err()));
    }
}
