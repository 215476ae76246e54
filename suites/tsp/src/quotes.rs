//! Models quote, and this finds the offsets.

use std::ops::Range;

use super::task::Source;

/// A quote of one common word would otherwise be followed through a whole source.
const MOST_PLACES: usize = 256;

/// The id under which evidence quotes the input, unless a source has it.
pub const INPUT: &str = "task";

pub fn source_text<'a>(sources: &'a [Source], input: &'a str, id: &str) -> Option<&'a str> {
    let source = sources.iter().find(|source| source.id == id).map(|source| source.text.as_str());
    source.or((id == INPUT).then_some(input))
}

/// Each place where the text has the quote, in bytes. Any run of white space equals any other, since lines get wrapped.
pub fn locate<'a>(text: &'a str, quote: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    let starts = quote.split_whitespace().next().into_iter().flat_map(|first| text.match_indices(first));
    let whole = move |(start, first): (usize, &str)| {
        let rest = quote.split_whitespace().skip(1).try_fold(&text[start + first.len()..], |rest, word| {
            rest.strip_prefix(char::is_whitespace)?.trim_start().strip_prefix(word)
        })?;
        Some(start..text.len() - rest.len())
    };
    starts.filter_map(whole).take(MOST_PLACES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_every_place_however_lines_are_wrapped() {
        let places = |quote| locate("Öl ist\r\n  alle. Öl ist da.", quote).collect::<Vec<_>>();
        assert_eq!(places("Öl ist"), [0..7, 17..24]);
        assert_eq!(places(" ist alle.").pop(), Some(4..16));
        for absent in ["", " ", "öl ist", "Ö l", "ist da. Mehr"] {
            assert!(places(absent).is_empty(), "{absent:?}");
        }
    }
}
