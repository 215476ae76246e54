//! Divides a task's sources among children, and measures how cleanly they part.

use std::collections::HashMap;

use super::task::Source;

/// A source shorter than this goes to one child whole.
const LEAST_CUT_BYTES: usize = 2000;
/// Where to cut within a source, best first.
const SEAMS: [&str; 4] = ["\n\n", "\n", ". ", " "];

/// At most `count` parts of about one size, which together hold every byte once and in order.
pub fn divide(sources: &[Source], count: usize) -> Vec<Vec<Source>> {
    let ends = sources.iter().scan(0, |end, source| {
        *end += source.text.len();
        Some(*end)
    });
    let ends: Vec<usize> = ends.collect();
    let total = ends.last().copied().unwrap_or(0);
    let reach = total / count.max(1) / 4;
    let cut_near = |ideal: usize| {
        let within = ends.partition_point(|end| *end <= ideal);
        let Some(Source { text, .. }) = sources.get(within) else { return total };
        let start = ends[within] - text.len();
        let edge = if ideal - start <= ends[within] - ideal { start } else { ends[within] };
        if edge.abs_diff(ideal) <= reach || text.len() < LEAST_CUT_BYTES {
            return edge;
        }
        let offset = text.floor_char_boundary(ideal - start);
        let nearest = |seam: &str| {
            let places = [text[..offset].rfind(seam), text[offset..].find(seam).map(|place| offset + place)];
            let cuts = places.into_iter().flatten().map(|place| place + seam.len());
            cuts.min_by_key(|cut| cut.abs_diff(offset)).filter(|cut| cut.abs_diff(offset) <= reach)
        };
        start + SEAMS.into_iter().find_map(nearest).unwrap_or(offset)
    };
    let mut cuts: Vec<usize> = (1..count).map(|n| cut_near(total * n / count)).chain([0, total]).collect();
    cuts.sort_unstable();
    cuts.dedup();
    let part = |cuts: &[usize]| {
        let piece = |(source, end): (&Source, &usize)| {
            let start = end - source.text.len();
            let text = source.text.get(cuts[0].max(start) - start..cuts[1].min(*end).checked_sub(start)?)?;
            (!text.is_empty()).then(|| Source { id: source.id.clone(), text: text.to_owned() })
        };
        sources.iter().zip(&ends).filter_map(piece).collect()
    };
    cuts.windows(2).map(part).collect()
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
pub fn decomposability(parts: &[Vec<Source>]) -> f64 {
    let mut places = HashMap::<&str, Vec<usize>>::new();
    for (position, part) in parts.iter().enumerate() {
        part.iter()
            .flat_map(|piece| names(&piece.text))
            .for_each(|name| places.entry(name).or_default().push(position));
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

    fn sources(texts: &[String]) -> Vec<Source> {
        texts.iter().enumerate().map(|(n, text)| Source { id: n.to_string(), text: text.clone() }).collect()
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn parts_hold_every_byte_once(
            runs in prop::collection::vec(("(é|語|a b|\\. |\n){1,4}", 0..1500_usize), 0..5),
            count in 1..12_usize,
        ) {
            let sources = sources(&runs.iter().map(|(run, times)| run.repeat(*times)).collect::<Vec<_>>());
            let parts = divide(&sources, count);
            prop_assert!(parts.len() <= count && parts.iter().all(|part| !part.is_empty()));
            for source in &sources {
                let pieces = parts.iter().flatten().filter(|piece| piece.id == source.id);
                prop_assert_eq!(&pieces.map(|piece| piece.text.as_str()).collect::<String>(), &source.text);
            }
        }
    }

    #[test]
    fn one_long_source_is_cut_between_sentences() {
        let parts = divide(&sources(&["The pump ran all night. ".repeat(500)]), 3);
        assert_eq!(parts.len(), 3);
        assert!(parts.iter().all(|part| part[0].text.starts_with("The") && part[0].text.len().abs_diff(4000) < 24));
    }

    #[test]
    fn decomposability_is_the_share_of_repeated_names_kept_in_one_part() {
        // K-1 and Ida cross, K-2 and max_load do not, and K-3 stands once.
        let texts = ["See K-1, K-2 and K-2. Ask Ida.", "See K-1 and K-3. Ask Ida. max_load = max_load"];
        assert_eq!(decomposability(&texts.map(|text| sources(&[text.to_owned()]))), 0.5);
    }
}
