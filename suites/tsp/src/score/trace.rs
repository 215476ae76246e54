//! Follows a claim down to the sources, through any earlier claims that it cites.

use std::collections::BTreeSet;
use std::ops::Range;

use rtin_core::text::excerpt;
use rtin_core::transcript::Packet;
use serde_json::Value;

use super::chain::{Chain, Passage};
use super::text_of;
use crate::evidence::{ClaimTrace, End, Path};
use crate::packets::claims_of;
use crate::quotes::locate;

/// Of one claim. More is not read.
pub const MOST_EVIDENCE: usize = 12;
/// Claims that cite claims multiply their paths, and a row stores them all.
const MOST_PATHS: usize = 256;
const SHOWN_CHARS: usize = 300;

/// Where a root claim's paths end.
pub struct Sources<'a, F> {
    /// Looks up a source by its id.
    pub text: F,
    pub packets: &'a [Packet],
}

/// One root claim, while it is followed.
struct Walk<'a> {
    chain: Option<&'a Chain>,
    trace: ClaimTrace,
    /// For each of the trace's paths, the links of the chain that it shows.
    shown: Vec<Vec<usize>>,
    quotes_read: Vec<Passage>,
}

/// Where a quote stands. A clause that is quoted as a sentence, with a capital and a full stop, is still that clause.
fn places(text: &str, quote: &str) -> Vec<Range<usize>> {
    let clause = quote.trim().trim_end_matches(['.', ',', ';']);
    let (first, rest) = clause.split_at(clause.ceil_char_boundary(1));
    let forms = [quote.to_owned(), clause.to_owned(), first.to_lowercase() + rest, first.to_uppercase() + rest];
    let mut found = forms.iter().map(|form| locate(text, form).collect::<Vec<_>>());
    found.find(|places| !places.is_empty()).unwrap_or_default()
}

impl Walk<'_> {
    fn end(&mut self, via: &[String], end: End, shown: Vec<usize>) {
        self.trace.paths.push(Path { via: via.to_vec(), end });
        self.shown.push(shown);
    }

    fn end_at_quote(&mut self, via: &[String], source: &str, text: &str, quote: &str) {
        let places = places(text, quote);
        let quote = excerpt(quote, SHOWN_CHARS);
        let Some(first) = places.first() else {
            return self.end(via, End::NotInSource { source: excerpt(source, SHOWN_CHARS), quote }, Vec::new());
        };
        let passage = |bytes: &Range<usize>| Passage { source: source.to_owned(), bytes: bytes.clone() };
        let (mut place, mut shown) = (first, Vec::new());
        if let Some(chain) = self.chain {
            if self.quotes_read.len() < chain.most_quotes() && !self.quotes_read.contains(&passage(first)) {
                self.quotes_read.push(passage(first));
            }
            if self.quotes_read.contains(&passage(first)) {
                let mut judged = places.iter().map(|place| (place, chain.links_shown_by(text, &passage(place))));
                (place, shown) = judged.find(|(_, shown)| !shown.is_empty()).unwrap_or((first, Vec::new()));
            }
        }
        self.trace.bytes_fetched += place.len() as u64;
        let (source, span) = (excerpt(source, SHOWN_CHARS), [place.start, place.end]);
        self.end(via, End::Span { source, span, quote, supports: !shown.is_empty() }, shown);
    }

    fn links_shown_since(&self, first_path: usize) -> BTreeSet<usize> {
        self.shown[first_path..].iter().flatten().copied().collect()
    }

    /// The paths from `first_path` on go through this claim. If it misstates their quotes, they support nothing.
    fn check_step(&mut self, claim: &Value, first_path: usize) {
        let shown = self.links_shown_since(first_path);
        let Some(chain) = self.chain.filter(|_| !shown.is_empty()) else { return };
        let mut quotes = Vec::new();
        for path in &self.trace.paths[first_path..] {
            if let End::Span { quote, .. } = &path.end {
                quotes.push(quote.as_str());
            }
        }
        if !chain.is_misstated(&text_of(&claim["value"]), &quotes, shown.len() == chain.links.len()) {
            return;
        }
        self.trace.misstated_by.push(excerpt(&text_of(&claim["id"]), SHOWN_CHARS));
        self.shown[first_path..].iter_mut().for_each(Vec::clear);
        for path in &mut self.trace.paths[first_path..] {
            if let End::Span { supports, .. } = &mut path.end {
                *supports = false;
            }
        }
    }
}

impl<'a, F: Fn(&str) -> Option<&'a str>> Sources<'a, F> {
    /// Follows claims that count as one. `chain` is what the key asks of them, if it has what they state.
    pub fn follow(&self, claims: &[&Value], chain: Option<&Chain>) -> ClaimTrace {
        let all = |key: &str| {
            let texts: Vec<_> = claims.iter().map(|claim| text_of(&claim[key])).collect();
            excerpt(&texts.join("; "), SHOWN_CHARS)
        };
        let trace = ClaimTrace { id: all("id"), subject: all("subject"), value: all("value"), ..ClaimTrace::default() };
        let mut walk = Walk { chain, trace, shown: Vec::new(), quotes_read: Vec::new() };
        for claim in claims {
            self.descend(claim, self.packets, &[], &mut walk);
        }
        let shown = walk.links_shown_since(0);
        let mut trace = walk.trace;
        let links = chain.map_or(0, |chain| chain.links.len());
        trace.links_unquoted = links - shown.len();
        trace.supported = links > 0 && shown.len() == links;
        trace.recovered = trace.supported && trace.paths.iter().all(|path| matches!(path.end, End::Span { .. }));
        trace
    }

    /// A claim can cite only the packets that came before its own, so no path goes round.
    fn descend(&self, claim: &Value, earlier: &[Packet], via: &[String], walk: &mut Walk<'_>) {
        let first_path = walk.shown.len();
        let evidence = claim["evidence"].as_array().map_or(&[][..], Vec::as_slice);
        if evidence.is_empty() && first_path < MOST_PATHS {
            walk.end(via, End::Broken, Vec::new());
        }
        for item in evidence.iter().take(MOST_EVIDENCE) {
            if walk.shown.len() >= MOST_PATHS {
                break;
            }
            let Some(reference) = item["claim"].as_str() else {
                let source = text_of(&item["source"]);
                walk.end_at_quote(via, &source, (self.text)(&source).unwrap_or(""), &text_of(&item["quote"]));
                continue;
            };
            let via = [via, &[excerpt(reference, SHOWN_CHARS)]].concat();
            let found = earlier.iter().enumerate().find_map(|(position, Packet { cell, body })| match body {
                Value::String(_) => (cell == reference).then_some((position, body)),
                _ => Some((position, claims_of(body).iter().find(|claim| claim["id"] == reference)?)),
            });
            walk.trace.escalations += 1;
            walk.trace.bytes_fetched += found.map_or(0, |(_, found)| text_of(found).len() as u64);
            match found {
                None => walk.end(&via, End::Broken, Vec::new()),
                Some((_, Value::String(_))) => walk.end(&via, End::Summary, Vec::new()),
                Some((position, cited)) => self.descend(cited, &earlier[..position], &via, walk),
            }
        }
        walk.check_step(claim, first_path);
    }
}
