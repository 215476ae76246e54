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

#[derive(Clone)]
pub struct Thing {
    pub code: String,
    /// Such as "plot PL-417".
    pub name: String,
    /// The document that is mostly about it.
    pub home: usize,
}

/// Sentences that stand together in a document.
#[derive(Clone)]
struct Remark {
    /// The code of the thing that they are about.
    topic: Option<String>,
    sentences: Vec<String>,
}

pub struct Dossier<'a> {
    pub scenario: &'a Scenario,
    pub dials: Dials,
    pub dice: Dice,
    /// How many things have each value of the scenario's counted attribute.
    pub census: Vec<usize>,
    /// The scenario's first number, added up over all things.
    pub grand_total: usize,
    documents: Vec<Vec<Remark>>,
    bytes: usize,
    numbers_taken: HashSet<usize>,
}

impl<'a> Dossier<'a> {
    pub fn new(scenario: &'a Scenario, dials: Dials, mut dice: Dice) -> Self {
        let least = if dials.difficulty == 0 { 2 } else { dice.within(4..=6) };
        let documents = vec![Vec::new(); least.max((dials.tokens / TOKENS_PER_DOCUMENT) as usize)];
        let census = vec![0; scenario.counted().values.len()];
        Self { scenario, dials, dice, census, grand_total: 0, documents, bytes: 0, numbers_taken: HashSet::new() }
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
        let number = self.dice.within(match self.dials.tokens {
            0..=8000 => 100..=899,
            8001..=64_000 => 1000..=9899,
            _ => 10_000..=98_999,
        });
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

    /// Adds the sentence to the document's latest remark on the same topic, or starts a remark.
    fn write(&mut self, document: usize, topic: Option<&str>, sentence: String) -> Citation {
        let document = document % self.documents.len();
        self.bytes += sentence.len() + 1;
        let remarks = &mut self.documents[document];
        match remarks.iter_mut().rfind(|remark| topic.is_some() && remark.topic.as_deref() == topic) {
            Some(remark) => remark.sentences.push(sentence.clone()),
            None => remarks.push(Remark { topic: topic.map(str::to_owned), sentences: vec![sentence.clone()] }),
        }
        Citation { source: self.document_id(document), quote: sentence }
    }

    fn document_for(&mut self, thing: &Thing) -> usize {
        let elsewhere = self.dice.below(self.documents.len());
        if self.dice.chance(self.dials.coupling) { elsewhere } else { thing.home }
    }

    pub fn put_in(&mut self, document: usize, sentence: String) -> Citation {
        self.write(document, None, sentence)
    }

    /// Beside what the document already says of the thing.
    pub fn put(&mut self, thing: &Thing, sentence: String) -> Citation {
        let document = self.document_for(thing);
        self.write(document, Some(&thing.code), sentence)
    }

    /// Away from the rest, as a correction is.
    pub fn put_apart(&mut self, thing: &Thing, sentence: String) -> Citation {
        let document = self.document_for(thing);
        self.write(document, None, sentence)
    }

    /// Puts one of two sentences, with the same draws for either.
    pub fn put_either(&mut self, thing: &Thing, is_first: bool, [first, second]: [String; 2]) -> Citation {
        let before = self.bytes;
        let citation = self.put_apart(thing, if is_first { first } else { second });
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

    /// Notes that one more thing has this value, once all corrections are read.
    pub fn count(&mut self, attribute: &Attribute, value: usize) {
        if attribute.field == self.scenario.counted().field {
            self.census[value] += 1;
        } else if attribute.field == self.scenario.numbers[0].field {
            self.grand_total += value;
        }
    }

    pub fn state(&mut self, thing: &Thing, attribute: &Attribute, value: usize) {
        let sentence = self.saying(thing, attribute, value);
        self.put(thing, sentence);
        self.count(attribute, value);
    }

    pub fn aside(&mut self, thing: &Thing) {
        let sentence = Self::sentence(self.dice.pick::<String>(&self.scenario.asides), thing, "");
        self.put(thing, sentence);
    }

    pub fn phone(&mut self, thing: &Thing) {
        let number = format!("555-01{:02}", self.dice.below(100));
        self.put(thing, Self::sentence(&self.scenario.private.says, thing, &number));
    }

    fn describe_attribute(&mut self, thing: &Thing, attribute: &Attribute) {
        let value = self.value(attribute, &[]);
        if self.dice.chance(0.3) {
            let is_given = self.dice.chance(0.8);
            self.settle(thing, attribute, value, is_given);
        } else {
            self.state(thing, attribute, value);
        }
    }

    pub fn describe_one_attribute(&mut self, thing: &Thing) {
        let attribute = *self.dice.pick(&self.scenario.attributes());
        let value = self.value(attribute, &[]);
        self.state(thing, attribute, value);
    }

    /// Statements of every kind, so that no word marks those which matter.
    pub fn describe(&mut self, thing: &Thing) {
        let scenario = self.scenario;
        for attribute in self.dice.shuffled(scenario.attributes()).into_iter().take(3) {
            self.describe_attribute(thing, attribute);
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

    /// Pads the documents to their length with `describe`, and shuffles the remarks of each.
    pub fn finish(&mut self, asked: &[Thing], describe: impl Fn(&mut Self, &Thing)) -> Vec<Source> {
        for thing in asked {
            self.aside(thing);
            if self.dials.difficulty > 1 {
                let lookalike = self.lookalike(thing);
                describe(self, &lookalike);
            }
        }
        while self.bytes < self.dials.tokens as usize * 4 {
            let thing = self.thing();
            describe(self, &thing);
        }
        let mut sources = Vec::new();
        for (document, remarks) in std::mem::take(&mut self.documents).into_iter().enumerate() {
            let (mut text, mut in_paragraph) = (String::new(), 0);
            for remark in self.dice.shuffled(remarks) {
                if in_paragraph >= SENTENCES_PER_PARAGRAPH {
                    (text, in_paragraph) = (text + "\n", 0);
                } else if in_paragraph > 0 {
                    text += " ";
                }
                text += &remark.sentences.join(" ");
                in_paragraph += remark.sentences.len();
            }
            sources.extend((!text.is_empty()).then(|| Source { id: self.document_id(document), text }));
        }
        sources
    }
}
