//! Reads a written case's sources. `== id` starts a document, and `{name|words}` marks a passage of evidence.
//! `{name|words||other words}` is the passage in which twins differ.

use std::collections::HashMap;

use super::CorpusError;
use crate::task::{Citation, Link, Source};

#[derive(Default)]
pub struct Marked {
    pub sources: Vec<Source>,
    passages: HashMap<String, Citation>,
}

impl Marked {
    /// `is_planted` chooses the twin's other words.
    pub fn read(text: &str, is_planted: bool) -> Result<Self, CorpusError> {
        let mut marked = Self::default();
        for document in format!("\n{text}").split("\n== ").skip(1) {
            let (id, mut rest) = document.trim_end().split_once('\n').unwrap_or((document, ""));
            let mut text = String::new();
            while let Some((before, after)) = rest.split_once('{') {
                let malformed = || CorpusError::Mark(after.chars().take(20).collect());
                let (mark, after) = after.split_once('}').ok_or_else(malformed)?;
                let (name, words) = mark.split_once('|').ok_or_else(malformed)?;
                let (met, unmet) = words.split_once("||").unwrap_or((words, words));
                let words = if is_planted { unmet } else { met };
                marked.passages.insert(name.to_owned(), Citation { source: id.to_owned(), quote: words.to_owned() });
                text.extend([before, words]);
                rest = after;
            }
            marked.sources.push(Source { id: id.to_owned(), text: text + rest });
        }
        Ok(marked)
    }

    /// `"a/b c"` is two links: the passage a or b, and the passage c.
    pub fn links(&self, names: &str) -> Result<Vec<Link>, CorpusError> {
        let passage = |name: &str| self.passages.get(name).cloned().ok_or_else(|| CorpusError::Mark(name.to_owned()));
        names.split_whitespace().map(|link| link.split('/').map(passage).collect()).collect()
    }
}
