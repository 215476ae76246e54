//! The page's packed blocks: JSON, compressed, in Base64. The browser unpacks each when it is first needed.

use std::io::{self, BufWriter, Write};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use serde::Serialize;

use crate::AnalysisError;

/// Higher levels save a few percent, at three times the time.
const LEVEL: u32 = 3;

fn encoder() -> BufWriter<ZlibEncoder<Vec<u8>>> {
    BufWriter::new(ZlibEncoder::new(Vec::new(), Compression::new(LEVEL)))
}

fn element(name: &str, packed: BufWriter<ZlibEncoder<Vec<u8>>>) -> io::Result<String> {
    let packed = BASE64_STANDARD.encode(packed.into_inner()?.finish()?);
    Ok(format!("<script type=\"text/plain\" data-block=\"{name}\">{packed}</script>\n"))
}

/// The element that holds a block.
pub fn packed(name: &str, value: &impl Serialize) -> Result<String, AnalysisError> {
    let mut out = encoder();
    serde_json::to_writer(&mut out, value)?;
    Ok(element(name, out)?)
}

/// A block that is a list, packed as it grows, so that a large run's rows are never all in memory.
pub struct Column {
    name: String,
    out: BufWriter<ZlibEncoder<Vec<u8>>>,
    is_empty: bool,
}

impl Column {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), out: encoder(), is_empty: true }
    }

    pub fn push(&mut self, value: impl Serialize) -> Result<(), AnalysisError> {
        self.out.write_all(if std::mem::take(&mut self.is_empty) { b"[" } else { b"," })?;
        Ok(serde_json::to_writer(&mut self.out, &value)?)
    }

    pub fn write(mut self, page: &mut impl Write) -> io::Result<()> {
        self.out.write_all(if self.is_empty { b"[]" } else { b"]" })?;
        page.write_all(element(&self.name, self.out)?.as_bytes())
    }
}
