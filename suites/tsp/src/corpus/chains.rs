//! States a value in a dossier by way of other things and of corrections, and keeps the sentences that lead to it.

use super::dossier::{Dossier, Thing};
use super::scenario::{Attribute, capitalised};
use crate::task::Link;

pub const CORRECTIONS: &str = "A correction overrides what it corrects, and of several the highest-numbered stands.";

impl Dossier<'_> {
    /// A sentence by which `thing` has `value` if `other` has `base`.
    fn comparison(
        &mut self,
        attribute: &Attribute,
        (thing, value): (&Thing, usize),
        (other, base): (&Thing, usize),
    ) -> String {
        let (name, this, that) = (&attribute.name, &thing.name, &other.name);
        let amount = attribute.with_unit(value.abs_diff(base));
        let (more, exceeds) = if value > base { ("more", "exceeds") } else { ("less", "falls short of") };
        match (value == base, self.dice.below(3)) {
            (true, 0) => format!("the {name} of {this} is the same as that of {that}."),
            (true, 1) => format!("for its {name}, {this} is entered just as {that} is."),
            (true, _) => format!("whatever {name} stands for {that} goes for {this} too."),
            (false, 0) => format!("the {name} of {this} is {amount} {more} than that of {that}."),
            (false, 1) => format!("in its {name}, {this} {exceeds} {that} by {amount}."),
            (false, _) => format!("set beside {that}, {this} comes out at {amount} {more} in its {name}."),
        }
    }

    /// Makes the thing's value depend on a new thing's. Returns the sentence, the new thing and its value.
    fn link(&mut self, attribute: &Attribute, thing: &Thing, value: usize) -> (Link, Thing, usize) {
        let other = self.thing_in(thing.home);
        let has_sums = attribute.unit.is_some() && self.dials.difficulty > 1;
        let base = if has_sums { self.value(attribute, &[]) } else { value };
        let comparison = self.comparison(attribute, (thing, value), (&other, base));
        if self.dials.difficulty < 3 || !self.dice.chance(0.3) {
            return (vec![self.put(thing, capitalised(&comparison))], other, base);
        }
        // A false trail, which ends in a value of its own.
        let (decoy, wrong) = (self.lookalike(&other), self.value(attribute, &[value]));
        self.state(&decoy, attribute, wrong);
        let false_link = self.comparison(attribute, (thing, wrong), (&decoy, wrong));
        self.put(thing, capitalised(&false_link));
        let number = self.dice.within(1..=60);
        (vec![self.put_apart(thing, format!("Correction {number}: {comparison}"))], other, base)
    }

    /// States a value outright, or wrongly and then in corrections. Unless `is_given`, the last correction withdraws
    /// it, or the statement is about a lookalike.
    fn end_of_chain(&mut self, attribute: &Attribute, thing: &Thing, value: usize, is_given: bool) -> Link {
        let (least, most) = self.by_difficulty([(0, 0), (0, 1), (0, 2), (0, 3)]);
        let corrections = self.dice.within(least..=most);
        if corrections == 0 {
            let (lookalike, template) = (self.lookalike(thing), self.dice.pick(&attribute.says));
            let sentences = [thing, &lookalike].map(|about| Self::sentence(template, about, &attribute.bare(value)));
            // One of the two things has the value.
            self.count(attribute, value);
            return vec![self.put_either(thing, is_given, sentences)];
        }
        let correction = |number, verdict: String| {
            format!("Correction {number}: the {} of {} {verdict}.", attribute.name, thing.name)
        };
        let first = self.value(attribute, &[value]);
        let sentence = self.saying(thing, attribute, first);
        self.put(thing, sentence);
        let mut number = self.dice.within(1..=40);
        for _ in 1..corrections {
            let wrong = self.value(attribute, &[value]);
            self.put_apart(thing, correction(number, format!("is {}", attribute.with_unit(wrong))));
            number += self.dice.within(1..=20);
        }
        if is_given {
            self.count(attribute, value);
        }
        let verdicts = [format!("is {}", attribute.with_unit(value)), "was recorded in error, and is not known".into()];
        vec![self.put_either(thing, is_given, verdicts.map(|verdict| correction(number, verdict)))]
    }

    /// States a value by way of as many links and corrections as the difficulty draws, and returns the sentences from
    /// which it follows. Unless `is_given`, the last of them does not give it, so nothing does.
    pub fn settle(&mut self, thing: &Thing, attribute: &Attribute, value: usize, is_given: bool) -> Vec<Link> {
        let (least, most) = self.by_difficulty([(0, 0), (0, 1), (0, 2), (2, 5)]);
        let (mut thing, mut value, mut chain) = (thing.clone(), value, Vec::new());
        for _ in 0..self.dice.within(least..=most) {
            if is_given {
                self.count(attribute, value);
            }
            let (link, other, base) = self.link(attribute, &thing, value);
            chain.push(link);
            (thing, value) = (other, base);
        }
        chain.push(self.end_of_chain(attribute, &thing, value, is_given));
        chain
    }
}
