//! Judges a result's claims by the key, and gives the four evidence metrics.

use std::collections::HashSet;

use rtin_core::metric::Metric;
use rtin_core::transcript::Packet;
use rtin_eval::reading::number::{numbers_in, parse_number};
use serde_json::Value;

use super::chain::{Chain, Passage, spelling, states};
use super::text_of;
use super::trace::Sources;
use crate::evidence::{ClaimTrace, End};
use crate::metrics::{CONTRADICTION, FIDELITY, RECOVERABILITY, UNSUPPORTED};
use crate::task::{Fact, Requirement, Source, Task};

/// A form that is equal for equal values: a number's own, or the text without its case and spacing.
pub fn canonical(value: &str) -> String {
    parse_number(value.trim()).map_or_else(|| spelling(value), |number| number.0)
}

/// The canonical form of the one number in a text such as "40 metres".
pub fn quantity(value: &str) -> Option<String> {
    <[_; 1]>::try_from(numbers_in(value)).ok().map(|[number]| number.0)
}

fn subject_of<'a>(task: &'a Task, claim: &Value) -> Option<&'a Requirement> {
    let subject = spelling(&text_of(&claim["subject"]));
    task.requirements.iter().find(|requirement| spelling(&requirement.id) == subject)
}

/// A result's root claims.
#[derive(Default)]
pub struct Judged<'a> {
    /// Each with the fact that it states, in a synthesis task.
    claims: Vec<(Option<&'a Fact>, ClaimTrace)>,
    /// Claims that the key cannot judge. Only their quotes are checked.
    unkeyed: Vec<ClaimTrace>,
    /// Whether the key says what supports a claim.
    is_keyed: bool,
}

impl<'a> Judged<'a> {
    /// Each claim of a synthesis stands alone. `is_named` says whether the result lists a requirement as unmet.
    pub fn of_synthesis(task: &'a Task, claims: &[Value], packets: &[Packet], is_named: impl Fn(&str) -> bool) -> Self {
        let sources = Sources { text: |id: &str| task.source_text(id), packets };
        let (mut found, mut disputed) = (Vec::new(), HashSet::new());
        for claim in claims {
            let requirement = subject_of(task, claim);
            // Beside a requirement that is rightly named as unmet, a claim only explains.
            if requirement.is_some_and(|requirement| !requirement.satisfiable && is_named(&requirement.id)) {
                continue;
            }
            let facts = requirement.map_or(&[][..], |requirement| &requirement.facts);
            let fact = facts.iter().find(|fact| states(&text_of(&claim["value"]), fact));
            let subject = requirement.map(|requirement| &requirement.id);
            disputed.extend(subject.filter(|_| fact.is_none()));
            let chain = fact.map(|fact| Chain::of_fact(task, fact));
            found.push((subject, fact, sources.follow(&[claim], chain.as_ref())));
        }
        let mut judged = Self { is_keyed: true, ..Self::default() };
        for (subject, fact, mut trace) in found {
            trace.contradicted = subject.is_some_and(|subject| disputed.contains(subject));
            judged.claims.push((fact, trace));
        }
        judged
    }

    /// Beside an artifact, all claims on one requirement count as one: that the artifact meets it, on this evidence.
    /// A requirement whose key names evidence has that claim even if the result makes none. `changed` is the code that
    /// a patch replaces, which is the evidence where the key names none.
    pub fn of_artifact(
        task: &'a Task,
        claims: &[Value],
        packets: &[Packet],
        changed: Option<Vec<Passage>>,
        is_met: impl Fn(&Requirement) -> bool,
    ) -> Self {
        let files: Vec<Source> = task.repository.iter().flat_map(|repository| repository.shown()).collect();
        let file = |id: &str| files.iter().find(|file| file.id == id).map(|file| file.text.as_str());
        let sources = Sources { text: |id: &str| file(id).or_else(|| task.source_text(id)), packets };
        let names_evidence = task.requirements.iter().any(|requirement| !requirement.evidence.is_empty());
        let mut judged = Self { is_keyed: names_evidence || changed.is_some(), ..Self::default() };
        for requirement in &task.requirements {
            let is_on_it = |claim: &&Value| subject_of(task, claim).is_some_and(|subject| subject.id == requirement.id);
            let on_it: Vec<_> = claims.iter().filter(is_on_it).collect();
            let of_patch = || changed.clone().filter(|_| !on_it.is_empty()).map(Chain::any_of);
            let chain = Chain::of_requirement(task, requirement).or_else(of_patch).filter(|_| requirement.satisfiable);
            let mut trace = ClaimTrace { subject: requirement.id.clone(), ..sources.follow(&on_it, chain.as_ref()) };
            if chain.is_none() {
                judged.unkeyed.push(trace);
                continue;
            }
            if !is_met(requirement) {
                (trace.contradicted, trace.supported, trace.recovered) = (true, false, false);
            }
            judged.claims.push((None, trace));
        }
        for stray in claims.iter().filter(|claim| subject_of(task, claim).is_none()) {
            let trace = sources.follow(&[stray], None);
            if judged.is_keyed { judged.claims.push((None, trace)) } else { judged.unkeyed.push(trace) }
        }
        judged
    }

    fn traces(&self) -> impl Iterator<Item = &ClaimTrace> {
        self.claims.iter().map(|(_, trace)| trace)
    }

    fn stating(&self, fact: &Fact) -> impl Iterator<Item = &ClaimTrace> {
        let stating_it =
            self.claims.iter().filter(move |(stated, _)| stated.is_some_and(|claimed| std::ptr::eq(claimed, fact)));
        stating_it.map(|(_, trace)| trace).filter(|trace| !trace.contradicted)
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

    /// `None` unless the key judges the claims.
    pub fn trace(&self) -> Option<Value> {
        self.is_keyed.then(|| serde_json::json!(self.traces().collect::<Vec<_>>()))
    }

    /// With no claim or no citation, each takes its worst value. Only fidelity needs no key.
    pub fn metrics(&self) -> Vec<(&'static str, Metric)> {
        let claims = self.claims.len();
        let count = |test: fn(&ClaimTrace) -> bool| self.traces().filter(|trace| test(trace)).count();
        let bad = |count| if claims == 0 { Metric::share(1, 1) } else { Metric::share(count, claims) };
        let ends = || self.traces().chain(&self.unkeyed).flat_map(|trace| &trace.paths).map(|path| &path.end);
        let standing = ends().filter(|end| matches!(end, End::Span { .. })).count();
        let invented = ends().filter(|end| matches!(end, End::NotInSource { .. })).count();
        let mut metrics = vec![(FIDELITY, Metric::share(standing, (standing + invented).max(1)))];
        if self.is_keyed {
            metrics.extend([
                (UNSUPPORTED, bad(count(|trace| !trace.supported))),
                (CONTRADICTION, bad(count(|trace| trace.contradicted))),
                (RECOVERABILITY, Metric::share(count(|trace| trace.recovered), claims.max(1))),
            ]);
        }
        metrics
    }
}
