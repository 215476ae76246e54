//! Divides what a task gives to read among children, and measures how cleanly it parts.

use std::collections::HashMap;

use super::brief::Brief;
use super::quotes::INPUT;
use super::task::Source;

/// A source shorter than this goes to one child whole.
const LEAST_CUT_BYTES: usize = 2000;
/// Where to cut within a text, best kind first: after a paragraph, a line, a sentence, a clause or a word.
pub const SEAMS: [&[&str]; 5] = [
    &["\n\n", "\n\r\n"],
    &["\n"],
    &[". ", "? ", "! ", "。", "？", "！", "।", "؟", "۔", "։", "።", "។", "။", "།"],
    &["; ", ", ", "；", "，", "、", "،"],
    &[" ", "\t", "\u{3000}", "\u{200b}"],
];
/// Stands in the input where a document was taken out.
const DOCUMENT_MARK: &str = "\n[a long text stands here: see Source task]\n";

/// A stretch of one source, or of the input.
#[derive(Clone, Copy, Debug)]
pub struct Piece<'a> {
    pub id: &'a str,
    /// Its offset in the whole, in bytes.
    pub start: usize,
    pub text: &'a str,
}

/// What one child reads.
pub type Part<'a> = Vec<Piece<'a>>;

/// A task, parted into what every cell sees and what children share out.
pub struct Divisible<'a> {
    /// The task without its sources, and without any long document in its input.
    pub question: Brief,
    pub pieces: Vec<Piece<'a>>,
}

impl<'a> Divisible<'a> {
    pub fn of(brief: &'a Brief) -> Self {
        let whole = |source: &'a Source| Piece { id: &source.id, start: 0, text: &source.text };
        let mut pieces: Vec<_> = brief.sources.iter().map(whole).collect();
        // A quote of a document cites the input, which it cannot if a source has the input's id.
        let is_citable = pieces.iter().all(|piece| piece.id != INPUT);
        let (mut input, mut copied) = (String::new(), 0);
        for place in brief.documents.iter().filter(|_| is_citable) {
            pieces.push(Piece { id: INPUT, start: place.start, text: &brief.input[place.clone()] });
            input.extend([&brief.input[copied..place.start], DOCUMENT_MARK]);
            copied = place.end;
        }
        input += &brief.input[copied..];
        Self { question: Brief { input, documents: Vec::new(), ..brief.with_sources(Vec::new()) }, pieces }
    }

    /// The task as the child that reads this part sees it.
    pub fn showing(&self, part: &[Piece<'_>]) -> Brief {
        let source = |piece: &Piece<'_>| Source { id: piece.id.to_owned(), text: piece.text.to_owned() };
        self.question.with_sources(part.iter().map(source).collect())
    }

    /// With each piece's size in place of its text.
    pub fn outline(&self) -> Brief {
        self.showing(&self.pieces).outline()
    }
}

pub fn bytes_in(part: &[Piece<'_>]) -> usize {
    part.iter().map(|piece| piece.text.len()).sum()
}

/// The end of the best kind of seam within `reach` of `ideal`. With none, the text is cut between two characters.
fn seam_near(text: &str, ideal: usize, reach: usize) -> usize {
    let [from, ideal, to] = [ideal.saturating_sub(reach), ideal, ideal + reach].map(|at| text.floor_char_boundary(at));
    for kind in SEAMS {
        let mut cuts = Vec::new();
        for seam in kind {
            cuts.extend(text[from..ideal].rfind(seam).map(|at| from + at + seam.len()));
            cuts.extend(text[ideal..to].find(seam).map(|at| ideal + at + seam.len()));
        }
        if let Some(cut) = cuts.into_iter().min_by_key(|cut| cut.abs_diff(ideal)) {
            return cut;
        }
    }
    ideal
}

/// The place to cut that is nearest to `ideal`. Both count through all the pieces.
fn cut_near(pieces: &[Piece<'_>], ideal: usize, reach: usize) -> usize {
    let mut start = 0;
    for Piece { text, .. } in pieces {
        let end = start + text.len();
        if ideal < end {
            let edge = if ideal - start <= end - ideal { start } else { end };
            let stays_whole = edge.abs_diff(ideal) <= reach || text.len() < LEAST_CUT_BYTES;
            return if stays_whole { edge } else { start + seam_near(text, ideal - start, reach) };
        }
        start = end;
    }
    start
}

/// What lies between two cuts.
fn between<'a>(pieces: &[Piece<'a>], from: usize, to: usize) -> Part<'a> {
    let (mut part, mut passed) = (Vec::new(), 0);
    for piece in pieces {
        let [start, end] = [from, to].map(|cut| cut.saturating_sub(passed).min(piece.text.len()));
        if start < end {
            part.push(Piece { id: piece.id, start: piece.start + start, text: &piece.text[start..end] });
        }
        passed += piece.text.len();
    }
    part
}

/// At most `count` parts of about one size, which together hold every byte once and in order.
pub fn divide<'a>(pieces: &[Piece<'a>], count: usize) -> Vec<Part<'a>> {
    let total = bytes_in(pieces);
    let reach = total / count.max(1) / 4;
    let mut cuts: Vec<usize> = (1..count).map(|n| cut_near(pieces, total * n / count, reach)).collect();
    cuts.extend([0, total]);
    cuts.sort_unstable();
    cuts.dedup();
    cuts.windows(2).map(|cuts| between(pieces, cuts[0], cuts[1])).collect()
}

/// Codes, identifiers, and capitalised words within a sentence.
fn names(text: &str) -> impl Iterator<Item = &str> {
    let is_name = |(position, word): &(usize, &str)| {
        let is_code = word.contains(char::is_alphabetic) && word.contains(|c: char| c.is_numeric() || c == '_');
        is_code || (*position > 0 && word.len() > 2 && word.starts_with(char::is_uppercase))
    };
    let sentences = text.split(['.', '!', '?', ':', '\n']);
    let words = sentences.flat_map(|sentence| {
        sentence.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).filter(|word| !word.is_empty()).enumerate()
    });
    words.filter(is_name).map(|(_, word)| word)
}

/// Of the names that stand more than once, the share that stand in one part only.
pub fn decomposability(parts: &[Part<'_>]) -> f64 {
    let mut places = HashMap::<&str, Vec<usize>>::new();
    for (position, part) in parts.iter().enumerate() {
        part.iter().flat_map(|piece| names(piece.text)).for_each(|name| places.entry(name).or_default().push(position));
    }
    places.retain(|_, parts| parts.len() > 1);
    match (parts.len(), places.len()) {
        (0 | 1, _) => 0.0,
        (_, 0) => 1.0,
        (_, repeated) => places.values().filter(|parts| parts.first() == parts.last()).count() as f64 / repeated as f64,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn pieces(text: &str) -> Part<'_> {
        vec![Piece { id: "a", start: 0, text }]
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn parts_hold_every_byte_once(
            runs in prop::collection::vec(("(é|語|。|a b|\\. |\n){1,4}", 0..1500_usize), 0..5),
            count in 1..12_usize,
        ) {
            let texts: Vec<_> = runs.iter().map(|(run, times)| run.repeat(*times)).collect();
            let whole: Vec<_> =
                ["a", "b", "c", "d"].into_iter().zip(&texts).map(|(id, text)| Piece { id, start: 0, text }).collect();
            let parts = divide(&whole, count);
            prop_assert!(parts.len() <= count && parts.iter().all(|part| !part.is_empty()));
            for source in &whole {
                let mut read = String::new();
                for piece in parts.iter().flatten().filter(|piece| piece.id == source.id) {
                    prop_assert_eq!(piece.start, read.len());
                    read += piece.text;
                }
                prop_assert_eq!(read, source.text);
            }
        }
    }

    #[test]
    fn one_long_source_is_cut_between_sentences_in_any_script() {
        for sentence in
            ["The pump ran, all night. ", "水泵，整夜运转。", "पंप रात भर चला।", "هل عملت المضخة؟", "ปั๊มทำงาน "]
        {
            let text = sentence.repeat(500);
            let parts = divide(&pieces(&text), 3);
            assert_eq!(parts.len(), 3);
            for part in parts {
                assert!(part[0].text.starts_with(sentence), "{sentence}");
                assert!(bytes_in(&part).abs_diff(text.len() / 3) <= sentence.len());
            }
        }
    }

    #[test]
    fn decomposability_is_the_share_of_repeated_names_kept_in_one_part() {
        // K-1 and Ida cross, K-2 and max_load do not, and K-3 stands once.
        let texts = ["See K-1, K-2 and K-2. Ask Ida.", "See K-1 and K-3. Ask Ida. max_load = max_load"];
        assert_eq!(decomposability(&texts.map(pieces)), 0.5);
    }
}
