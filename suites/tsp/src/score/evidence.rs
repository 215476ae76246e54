//! The synthesis family: follows each root claim down to the sources, and judges it by the keyed facts.

use std::collections::HashSet;
use std::ops::Range;

use crate::evidence::{ClaimTrace, End, Path};
use rtin_core::metric::Metric;
use rtin_core::text::excerpt;
use rtin_core::transcript::Packet;
use serde_json::Value;

use super::{as_seen, text_of};
use crate::metrics::{CONTRADICTION, FIDELITY, RECOVERABILITY, UNSUPPORTED};
use crate::packets::claims_of;
use crate::quotes::locate;
use crate::task::{Fact, Requirement, Task};
use rtin_eval::reading::number::{numbers_in, parse_number};

/// Of one claim. More is not read, so citing every sentence wins nothing.
pub const MOST_EVIDENCE: usize = 3;
/// Of a quote that covers less than half its span. The bare value would show only that it stands somewhere.
const LEAST_QUOTED_WORDS: usize = 4;
/// What a quote may hold beyond the keyed span, if that is shorter than this.
const LEAST_SLACK_BYTES: usize = 80;
const SHOWN_CHARS: usize = 300;

fn spelling(value: &str) -> String {
    as_seen(value).to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ").trim_end_matches('.').to_owned()
}

/// A form that is equal for equal values: a number's own, or the text without its case and spacing.
pub fn canonical(value: &str) -> String {
    parse_number(value.trim()).map_or_else(|| spelling(value), |number| number.0)
}

/// The canonical form of the one number in a text such as "40 metres".
pub fn quantity(value: &str) -> Option<String> {
    <[_; 1]>::try_from(numbers_in(value)).ok().map(|[number]| number.0)
}

fn spellings(fact: &Fact) -> impl Iterator<Item = String> {
    [text_of(&fact.value)].into_iter().chain(fact.also.iter().cloned())
}

/// A number may come with its unit. Two values in one claim match neither.
fn states(value: &str, fact: &Fact) -> bool {
    spellings(fact).any(|keyed| match parse_number(&keyed) {
        Some(number) => numbers_in(value) == [number],
        None => spelling(&keyed) == spelling(value),
    })
}

/// Where a root claim's paths end.
pub struct Sources<'a, F> {
    /// Looks up a source by its id.
    pub text: F,
    pub packets: &'a [Packet],
}

impl<'a, F: Fn(&str) -> Option<&'a str>> Sources<'a, F> {
    /// `fact` is what the claim states, if the key has it.
    pub fn follow(&self, claim: &Value, fact: Option<&Fact>) -> ClaimTrace {
        let [id, subject, value] = ["id", "subject", "value"].map(|key| excerpt(&text_of(&claim[key]), SHOWN_CHARS));
        let (contradicted, supported, recovered, escalations, bytes_fetched, paths) = Default::default();
        let mut trace =
            ClaimTrace { id, subject, value, contradicted, supported, recovered, escalations, bytes_fetched, paths };
        self.descend(claim, self.packets, &[], fact, &mut trace);
        trace.supported = trace.paths.iter().any(|path| matches!(path.end, End::Span { supports: true, .. }));
        trace.recovered = trace.supported && trace.paths.iter().all(|path| matches!(path.end, End::Span { .. }));
        trace
    }

    /// A claim can cite only the packets that came before its own, so no path goes round.
    fn descend(&self, claim: &Value, earlier: &[Packet], via: &[String], fact: Option<&Fact>, trace: &mut ClaimTrace) {
        let evidence = claim["evidence"].as_array().map_or(&[][..], Vec::as_slice);
        if evidence.is_empty() {
            trace.paths.push(Path { via: via.to_vec(), end: End::Broken });
        }
        for item in evidence.iter().take(MOST_EVIDENCE) {
            let Some(reference) = item["claim"].as_str() else {
                let end = self.cited(&text_of(&item["source"]), &text_of(&item["quote"]), fact);
                if let End::Span { span: [start, end], .. } = end {
                    trace.bytes_fetched += (end - start) as u64;
                }
                trace.paths.push(Path { via: via.to_vec(), end });
                continue;
            };
            let via = [via, &[excerpt(reference, SHOWN_CHARS)]].concat();
            let found = earlier.iter().enumerate().find_map(|(position, Packet { cell, body })| match body {
                Value::String(_) => (cell == reference).then_some((position, body)),
                _ => Some((position, claims_of(body).iter().find(|claim| claim["id"] == reference)?)),
            });
            trace.escalations += 1;
            trace.bytes_fetched += found.map_or(0, |(_, found)| text_of(found).len() as u64);
            match found {
                None => trace.paths.push(Path { via, end: End::Broken }),
                Some((_, Value::String(_))) => trace.paths.push(Path { via, end: End::Summary }),
                Some((position, claim)) => self.descend(claim, &earlier[..position], &via, fact, trace),
            }
        }
    }

    fn cited(&self, source: &str, quote: &str, fact: Option<&Fact>) -> End {
        let text = (self.text)(source).unwrap_or("");
        let places: Vec<_> = locate(text, quote).collect();
        let supporting = places.iter().find(|place| fact.is_some_and(|fact| supports(text, source, place, fact)));
        let [source, quote] = [source, quote].map(|text| excerpt(text, SHOWN_CHARS));
        match supporting.or(places.first()) {
            Some(place) => End::Span { source, span: [place.start, place.end], quote, supports: supporting.is_some() },
            None => End::NotInSource { source, quote },
        }
    }
}

/// The quote covers half of a keyed span or holds the value within it, and adds little from outside it.
fn supports(text: &str, source: &str, quote: &Range<usize>, fact: &Fact) -> bool {
    let keyed = fact.spans.iter().filter(|span| span.source == source).flat_map(|span| locate(text, &span.quote));
    keyed.into_iter().any(|keyed| {
        let shared = text.get(quote.start.max(keyed.start)..quote.end.min(keyed.end)).unwrap_or("");
        let holds_value = || spellings(fact).any(|value| spelling(shared).contains(&spelling(&value)));
        (2 * shared.len() >= keyed.len() || (shared.split_whitespace().count() >= LEAST_QUOTED_WORDS && holds_value()))
            && quote.len() - shared.len() <= keyed.len().max(LEAST_SLACK_BYTES)
    })
}

/// A result's claims, each with the requirement that it is on and the fact that it states.
pub struct Judged<'a> {
    claims: Vec<(Option<&'a Requirement>, Option<&'a Fact>, ClaimTrace)>,
}

impl<'a> Judged<'a> {
    /// `is_named` says whether the result lists a requirement as unmet.
    pub fn of(task: &'a Task, claims: &[Value], packets: &[Packet], is_named: impl Fn(&str) -> bool) -> Self {
        let sources = Sources { text: |id: &str| task.source_text(id), packets };
        let judge = |claim: &Value| {
            let subject = spelling(&text_of(&claim["subject"]));
            let requirement = task.requirements.iter().find(|requirement| spelling(&requirement.id) == subject);
            let fact = requirement
                .and_then(|requirement| requirement.facts.iter().find(|fact| states(&text_of(&claim["value"]), fact)));
            // Beside a requirement that is rightly named as unmet, a claim only explains.
            let is_material =
                requirement.is_none_or(|requirement| requirement.satisfiable || !is_named(&requirement.id));
            is_material.then(|| (requirement, fact, sources.follow(claim, fact)))
        };
        let mut claims: Vec<_> = claims.iter().filter_map(judge).collect();
        let disputed: HashSet<_> =
            claims.iter().filter(|(_, fact, _)| fact.is_none()).filter_map(|claim| Some(&claim.0?.id)).collect();
        for (requirement, _, trace) in &mut claims {
            trace.contradicted = requirement.is_some_and(|requirement| disputed.contains(&requirement.id));
        }
        Self { claims }
    }

    fn traces(&self) -> impl Iterator<Item = &ClaimTrace> {
        self.claims.iter().map(|(.., trace)| trace)
    }

    fn stating(&self, fact: &Fact) -> impl Iterator<Item = &ClaimTrace> {
        let stating_it =
            self.claims.iter().filter(move |(_, stated, _)| stated.is_some_and(|claimed| std::ptr::eq(claimed, fact)));
        stating_it.map(|(.., trace)| trace).filter(|trace| !trace.contradicted)
    }

    pub fn reports(&self, fact: &Fact) -> bool {
        self.stating(fact).next().is_some()
    }

    pub fn proves(&self, fact: &Fact) -> bool {
        self.stating(fact).any(|trace| trace.supported)
    }

    pub fn is_all_recovered(&self) -> bool {
        !self.claims.is_empty() && self.traces().all(|trace| trace.recovered)
    }

    pub fn trace(&self) -> Value {
        serde_json::json!(self.traces().collect::<Vec<_>>())
    }

    /// With no claim or no citation, each takes its worst value.
    pub fn metrics(&self) -> [(&'static str, Metric); 4] {
        let claims = self.claims.len();
        let count = |test: fn(&ClaimTrace) -> bool| self.traces().filter(|trace| test(trace)).count();
        let bad = |count| if claims == 0 { Metric::share(1, 1) } else { Metric::share(count, claims) };
        let ends = || self.traces().flat_map(|trace| &trace.paths).map(|path| &path.end);
        let standing = ends().filter(|end| matches!(end, End::Span { .. })).count();
        let invented = ends().filter(|end| matches!(end, End::NotInSource { .. })).count();
        [
            (FIDELITY, Metric::share(standing, (standing + invented).max(1))),
            (UNSUPPORTED, bad(count(|trace| !trace.supported))),
            (CONTRADICTION, bad(count(|trace| trace.contradicted))),
            (RECOVERABILITY, Metric::share(count(|trace| trace.recovered), claims.max(1))),
        ]
    }
}
