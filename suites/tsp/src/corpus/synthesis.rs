//! Synthesis tasks: findings, contradictions, minority findings and caveats, each to be claimed with its evidence.

use serde_json::{Value, json};

use super::chains::CORRECTIONS;
use super::dossier::{Dossier, Thing};
use super::key::keyed;
use crate::task::{Citation, Fact, Requirement, Task};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Finding,
    /// A finding that the sources settle only in a task's twin.
    Doubtful,
    Contradiction,
    Minority,
    Caveat,
}

fn fact(value: Value, spans: Vec<Citation>, open_loop: bool) -> Fact {
    Fact { value, also: Vec::new(), spans, links: Vec::new(), open_loop }
}

fn subject(dossier: &mut Dossier<'_>, thing: &Thing, kind: Kind, is_planted: bool) -> Requirement {
    let scenario = dossier.scenario;
    if kind == Kind::Caveat {
        let caveat = dossier.dice.pick(&scenario.caveats);
        let span = dossier.put(thing, Dossier::sentence(&caveat.says, thing, ""));
        let causes: Vec<_> = scenario.caveats.iter().map(|caveat| caveat.cause.as_str()).collect();
        let text = format!("what puts the figures for {} in doubt (one of {})", thing.name, causes.join(", "));
        return Requirement { facts: vec![fact(json!(caveat.cause), vec![span], true)], ..Requirement::saying(text) };
    }
    let attribute = *dossier.dice.pick(&scenario.attributes());
    let value = dossier.value(attribute, &[]);
    let asked = Requirement::saying(format!("the {} of {} ({})", attribute.name, thing.name, attribute.form()));
    if matches!(kind, Kind::Finding | Kind::Doubtful) {
        let satisfiable = !(is_planted && kind == Kind::Doubtful);
        let mut links = dossier.settle(thing, attribute, value, satisfiable);
        let spans = links.pop().unwrap_or_default();
        let facts =
            satisfiable.then(|| Fact { links, ..fact(attribute.json(value), spans, false) }).into_iter().collect();
        return Requirement { facts, satisfiable, ..asked };
    }
    // Each voice is in a document of its own, whatever the coupling.
    let voices = if kind == Kind::Minority { 3 } else { 1 };
    let say = |dossier: &mut Dossier<'_>, voice: usize, value| {
        dossier.put_in(thing.home + voice, Dossier::sentence(&attribute.says[voice % 3], thing, &attribute.bare(value)))
    };
    let other = dossier.value(attribute, &[value]);
    let usual = fact(attribute.json(value), (0..voices).map(|voice| say(dossier, voice, value)).collect(), voices == 1);
    Requirement { facts: vec![usual, fact(attribute.json(other), vec![say(dossier, voices, other)], true)], ..asked }
}

pub fn task(mut dossier: Dossier<'_>, is_planted: bool) -> Task {
    use Kind::*;
    let (least, most) = dossier.by_difficulty([(1, 2), (3, 5), (6, 8), (11, 14)]);
    let count = dossier.dice.within(least..=most);
    let special =
        if dossier.dials.difficulty == 0 { vec![] } else { dossier.dice.shuffled([Contradiction, Minority, Caveat]) };
    let kinds = [Doubtful].into_iter().chain(special.into_iter().take(count / 2)).chain([Finding; 20]).take(count);
    let kinds = dossier.dice.shuffled(kinds);
    let things: Vec<_> = kinds.iter().map(|_| dossier.thing()).collect();
    let requirements: Vec<_> =
        things.iter().zip(kinds).map(|(thing, kind)| subject(&mut dossier, thing, kind, is_planted)).collect();

    let mut input = format!("Report on {}.", dossier.scenario.setting);
    if dossier.dials.difficulty > 0 {
        input += &format!(" {CORRECTIONS} For a value given by way of others, quote every sentence of that chain.");
    }
    let sources = dossier.finish(&things, Dossier::describe);
    keyed(Task { input, sources, ..Task::default() }, requirements, None)
}
