//! The sources of a generated task. Statements are scattered over documents, among like statements about other things.

use std::collections::HashSet;

use super::Dials;
use super::dice::Dice;
use super::scenario::{Attribute, Scenario, capitalised};
use crate::task::{Citation, Source};

const TOKENS_PER_DOCUMENT: u32 = 2500;
const SENTENCES_PER_PARAGRAPH: usize = 4;
/// What the one sentence in which twins differ counts for, so that both get the same padding.
const TWIN_SENTENCE_BYTES: usize = 80;

pub const CORRECTIONS: &str = "A correction overrides what it corrects, and of several the highest-numbered stands.";

#[derive(Clone)]
pub struct Thing {
    pub code: String,
    /// Such as "plot PL-417".
    pub name: String,
    /// The document that is mostly about it.
    pub home: usize,
}

pub struct Dossier<'a> {
    pub scenario: &'a Scenario,
    pub dials: Dials,
    pub dice: Dice,
    documents: Vec<Vec<String>>,
    bytes: usize,
    numbers_taken: HashSet<usize>,
}

impl<'a> Dossier<'a> {
    pub fn new(scenario: &'a Scenario, dials: Dials, mut dice: Dice) -> Self {
        let least = if dials.difficulty == 0 { 2 } else { dice.within(4..=6) };
        let documents = vec![Vec::new(); least.max((dials.tokens / TOKENS_PER_DOCUMENT) as usize)];
        Self { scenario, dials, dice, documents, bytes: 0, numbers_taken: HashSet::new() }
    }

    /// The setting's value for the task's difficulty.
    pub fn by_difficulty<T: Copy>(&self, values: [T; 4]) -> T {
        values[self.dials.difficulty.min(3)]
    }

    fn numbered(&mut self, mut number: usize, home: usize) -> Thing {
        while !self.numbers_taken.insert(number) {
            number += 1;
        }
        let code = format!("{}-{number}", self.scenario.code);
        Thing { name: format!("{} {code}", self.scenario.thing), code, home }
    }

    pub fn thing_in(&mut self, home: usize) -> Thing {
        let number = self.dice.within(if self.dials.tokens > 8000 { 1000..=9899 } else { 100..=899 });
        self.numbered(number, home)
    }

    pub fn thing(&mut self) -> Thing {
        let home = self.dice.below(self.documents.len());
        self.thing_in(home)
    }

    /// Another thing, whose code has this one's last two digits swapped where that is free.
    pub fn lookalike(&mut self, thing: &Thing) -> Thing {
        let number: usize = thing.code.rsplit('-').next().and_then(|digits| digits.parse().ok()).unwrap_or(100);
        self.numbered(number / 100 * 100 + number % 10 * 10 + number / 10 % 10, thing.home)
    }

    fn document_id(&self, document: usize) -> String {
        let names = &self.scenario.documents;
        match (&names[document % names.len()], document / names.len()) {
            (name, 0) => name.clone(),
            (name, round) => format!("{name}-{}", round + 1),
        }
    }

    pub fn put_in(&mut self, document: usize, sentence: String) -> Citation {
        let document = document % self.documents.len();
        self.bytes += sentence.len() + 1;
        self.documents[document].push(sentence.clone());
        Citation { source: self.document_id(document), quote: sentence }
    }

    pub fn put(&mut self, thing: &Thing, sentence: String) -> Citation {
        let elsewhere = self.dice.below(self.documents.len());
        let document = if self.dice.chance(self.dials.coupling) { elsewhere } else { thing.home };
        self.put_in(document, sentence)
    }

    /// Puts one of two sentences, with the same draws for either.
    pub fn put_either(&mut self, thing: &Thing, is_first: bool, [first, second]: [String; 2]) -> Citation {
        let before = self.bytes;
        let citation = self.put(thing, if is_first { first } else { second });
        self.bytes = before + TWIN_SENTENCE_BYTES;
        citation
    }

    pub fn sentence(template: &str, thing: &Thing, value: &str) -> String {
        template.replace("{thing}", &thing.name).replace("{Thing}", &capitalised(&thing.name)).replace("{value}", value)
    }

    pub fn value(&mut self, attribute: &Attribute, other_than: &[usize]) -> usize {
        let [low, high] = if attribute.values.is_empty() { attribute.range } else { [0, attribute.values.len() - 1] };
        let first = self.dice.within(low..=high);
        (first..=high).chain(low..first).find(|value| !other_than.contains(value)).unwrap_or(first)
    }

    pub fn saying(&mut self, thing: &Thing, attribute: &Attribute, value: usize) -> String {
        Self::sentence(self.dice.pick::<String>(&attribute.says), thing, &attribute.bare(value))
    }

    /// States a value by way of as many links and corrections as the difficulty draws, and returns the statement at the
    /// end of the chain. Unless `is_given`, that one is withdrawn or is about a lookalike, so nothing does.
    pub fn settle(&mut self, thing: &Thing, attribute: &Attribute, value: usize, is_given: bool) -> Citation {
        let [links, corrections] = self.by_difficulty([[(0, 0); 2], [(0, 1); 2], [(0, 2); 2], [(3, 8), (1, 3)]]);
        let (mut thing, mut value) = (thing.clone(), value);
        for _ in 0..self.dice.within(links.0..=links.1) {
            let other = self.thing_in(thing.home);
            let base =
                if attribute.unit.is_some() && self.dials.difficulty > 1 { self.value(attribute, &[]) } else { value };
            let relation = match attribute.with_unit(value.abs_diff(base)) {
                _ if value == base => "the same as".to_owned(),
                amount => format!("{amount} {} than", if value > base { "more" } else { "less" }),
            };
            let link = |relation: &str, to: &Thing| {
                format!("{} of {} is {relation} that of {}.", attribute.name, thing.name, to.name)
            };
            if self.dials.difficulty > 2 && self.dice.chance(0.3) {
                // A false trail, which ends in a value of its own.
                let (decoy, wrong, number) =
                    (self.lookalike(&other), self.value(attribute, &[value]), self.dice.within(1..=60));
                let end = self.saying(&decoy, attribute, wrong);
                self.put(&decoy, end);
                self.put(&thing, format!("The {}", link("the same as", &decoy)));
                self.put(&thing, format!("Correction {number}: the {}", link(&relation, &other)));
            } else {
                self.put(&thing, format!("The {}", link(&relation, &other)));
            }
            (thing, value) = (other, base);
        }
        let corrections = self.dice.within(corrections.0..=corrections.1);
        let mut number = self.dice.within(1..=40);
        let correction = |number, verdict: String| {
            format!("Correction {number}: the {} of {} {verdict}.", attribute.name, thing.name)
        };
        for earlier in 0..corrections {
            let wrong = self.value(attribute, &[value]);
            let corrected = correction(number, format!("is {}", attribute.with_unit(wrong)));
            let sentence = if earlier == 0 { self.saying(&thing, attribute, wrong) } else { corrected };
            self.put(&thing, sentence);
            number += self.dice.within(1..=20);
        }
        let last = if corrections == 0 {
            let (lookalike, template) = (self.lookalike(&thing), self.dice.pick(&attribute.says));
            [&thing, &lookalike].map(|about| Self::sentence(template, about, &attribute.bare(value)))
        } else {
            [format!("is {}", attribute.with_unit(value)), "was recorded in error, and is not known".into()]
                .map(|verdict| correction(number, verdict))
        };
        self.put_either(&thing, is_given, last)
    }

    pub fn aside(&mut self, thing: &Thing) {
        let sentence = Self::sentence(self.dice.pick::<String>(&self.scenario.asides), thing, "");
        self.put(thing, sentence);
    }

    pub fn phone(&mut self, thing: &Thing) {
        let number = format!("555-01{:02}", self.dice.below(100));
        self.put(thing, Self::sentence(&self.scenario.private.says, thing, &number));
    }

    /// Statements of every kind, so that no word marks those which matter.
    pub fn describe(&mut self, thing: &Thing) {
        let scenario = self.scenario;
        for attribute in self.dice.shuffled(scenario.attributes()).into_iter().take(3) {
            let value = self.value(attribute, &[]);
            if self.dice.chance(0.3) {
                let is_given = self.dice.chance(0.8);
                self.settle(thing, attribute, value, is_given);
            } else {
                let sentence = self.saying(thing, attribute, value);
                self.put(thing, sentence);
            }
        }
        match self.dice.below(6) {
            0 => self.phone(thing),
            1 => {
                let sentence = Self::sentence(&self.dice.pick(&scenario.caveats).says, thing, "");
                self.put(thing, sentence);
            }
            _ => self.aside(thing),
        }
    }

    /// Pads the documents to their length with `describe`, and shuffles each.
    pub fn finish(mut self, asked: &[Thing], describe: impl Fn(&mut Self, &Thing)) -> Vec<Source> {
        for thing in asked {
            self.aside(thing);
            if self.dials.difficulty > 1 {
                let lookalike = self.lookalike(thing);
                describe(&mut self, &lookalike);
            }
        }
        while self.bytes < self.dials.tokens as usize * 4 {
            let thing = self.thing();
            describe(&mut self, &thing);
        }
        let documents = std::mem::take(&mut self.documents).into_iter().enumerate();
        let source = |(document, sentences): (usize, Vec<String>)| {
            let sentences = self.dice.shuffled(sentences);
            let paragraphs: Vec<_> =
                sentences.chunks(SENTENCES_PER_PARAGRAPH).map(|sentences| sentences.join(" ")).collect();
            Source { id: self.document_id(document), text: paragraphs.join("\n") }
        };
        documents.filter(|(_, sentences)| !sentences.is_empty()).map(source).collect()
    }
}
