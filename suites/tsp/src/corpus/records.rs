//! Artifact and closure tasks: a record whose sections copy, add up, rank, filter, group and count the sources' values.

use serde_json::{Map, Value, json};

use super::chains::CORRECTIONS;
use super::dossier::{Dossier, Thing};
use super::key::{keyed, wrong_records};
use super::scenario::Attribute;
use crate::task::{Check, Link, Requirement, Task};

pub const MISSING_VALUES: &str = "A value that the sources do not give is null, and its requirement is unmet.";

#[derive(Clone, Copy)]
enum Section {
    Total,
    Ranking,
    Filter,
    Groups,
}

struct Record<'a> {
    dossier: Dossier<'a>,
    things: Vec<Thing>,
    schema: Map<String, Value>,
    artifact: Map<String, Value>,
    requirements: Vec<Requirement>,
}

pub fn object_of(properties: Map<String, Value>) -> Value {
    json!({"type": "object", "required": properties.keys().collect::<Vec<_>>(), "properties": properties})
}

/// Every value may be null, so that the schema does not show which is missing.
fn type_of(attribute: &Attribute) -> Value {
    json!({"type": [if attribute.unit.is_some() { "integer" } else { "string" }, "null"]})
}

pub fn equals(path: String, value: Value) -> Check {
    Check { path, equals: Some(value), schema: None }
}

/// A list of exactly these texts, in any order.
pub fn holds_only(path: String, codes: &[&str]) -> Check {
    let schema = json!({"type": "array", "items": {"enum": codes}, "uniqueItems": true, "minItems": codes.len()});
    Check { path, equals: None, schema: Some(schema) }
}

impl Record<'_> {
    /// Settles the attribute for every thing. No two numbers are equal, so a ranking has one order. Returns each
    /// thing's value and its chain.
    fn column(&mut self, attribute: &Attribute) -> (Vec<usize>, Vec<Vec<Link>>) {
        let (mut values, mut chains) = (Vec::new(), Vec::new());
        for thing in &self.things {
            let value = self.dossier.value(attribute, if attribute.unit.is_some() { &values } else { &[] });
            chains.push(self.dossier.settle(thing, attribute, value, true));
            values.push(value);
        }
        (values, chains)
    }

    fn add(&mut self, key: &str, schema: Value, value: Value, text: String, checks: Vec<Check>) {
        self.schema.insert(key.to_owned(), schema);
        self.artifact.insert(key.to_owned(), value);
        self.requirements.push(Requirement { checks, ..Requirement::saying(format!("{key} {text}")) });
    }

    fn section(&mut self, section: Section) {
        let scenario = self.dossier.scenario;
        let attribute = scenario.attributes()[section as usize];
        let Attribute { field, name, .. } = attribute;
        let things = &scenario.things;
        let (values, mut chains) = self.column(attribute);
        let codes: Vec<String> = self.things.iter().map(|thing| thing.code.clone()).collect();
        let mut rows: Vec<(usize, &str)> = values.iter().copied().zip(codes.iter().map(String::as_str)).collect();
        rows.sort_unstable_by(|a, b| b.cmp(a));
        let list = json!({"type": "array", "items": {"type": "string"}});
        match section {
            Section::Total => {
                let (key, total) = (format!("total_{field}"), json!(values.iter().sum::<usize>()));
                let text = format!("is the {name} of these {things}, added up");
                self.add(&key, type_of(attribute), total.clone(), text, vec![equals(format!("/{key}"), total)]);
            }
            Section::Ranking => {
                let row =
                    Map::from_iter([("code".into(), json!({"type": "string"})), (field.clone(), type_of(attribute))]);
                let schema = json!({"type": "array", "items": object_of(row), "maxItems": rows.len()});
                let cells = |(place, (value, code)): (usize, &(usize, &str))| {
                    [("code", json!(code)), (field, json!(value))]
                        .map(|(key, expected)| equals(format!("/ranking/{place}/{key}"), expected))
                };
                let ranked = rows.iter().map(|(value, code)| json!({"code": code, field: value})).collect();
                let text = format!("lists these {things} by {name}, largest first");
                self.add("ranking", schema, ranked, text, rows.iter().enumerate().flat_map(cells).collect());
            }
            Section::Filter => {
                let kept = self.dossier.dice.within(1..=rows.len() - 1);
                let above: Vec<_> = rows[..kept].iter().map(|(_, code)| *code).collect();
                let text = format!(
                    "has the codes of those {things} whose {name} is more than {}",
                    attribute.with_unit(rows[kept].0)
                );
                // The evidence is that of the things which are listed.
                let listed = chains.into_iter().zip(&values).filter(|(_, value)| **value > rows[kept].0);
                chains = listed.map(|(chain, _)| chain).collect();
                self.add("flagged", list, json!(above), text, vec![holds_only("/flagged".into(), &above)]);
            }
            Section::Groups => {
                let key = format!("by_{field}");
                let groups = rows.chunk_by(|a, b| a.0 == b.0);
                let groups: Vec<(String, Vec<&str>)> =
                    groups.map(|group| (attribute.bare(group[0].0), group.iter().map(|row| row.1).collect())).collect();
                let mut checks: Vec<_> =
                    groups.iter().map(|(word, codes)| holds_only(format!("/{key}/{word}"), codes)).collect();
                checks.push(Check {
                    path: format!("/{key}"),
                    equals: None,
                    schema: Some(json!({"maxProperties": groups.len()})),
                });
                let text = format!(
                    "has a key for each {name} among these {things}, spelled as in the sources, with the codes that have it"
                );
                let value = groups.iter().map(|(word, codes)| (word.as_str(), json!(codes))).collect();
                self.add(&key, json!({"type": "object", "additionalProperties": list}), value, text, checks);
            }
        }
        if let Some(added) = self.requirements.last_mut() {
            added.evidence = chains.concat();
        }
    }

    /// Counts and adds over all that the sources say, so it comes after their padding. Its evidence would not fit in a reply.
    fn census(&mut self) {
        let scenario = self.dossier.scenario;
        let Attribute { name, values, .. } = scenario.counted();
        let (mut schema, mut counts, mut checks) = (Map::new(), Map::new(), Vec::new());
        for (word, count) in values.iter().zip(&self.dossier.census) {
            schema.insert(word.clone(), json!({"type": "integer"}));
            counts.insert(word.clone(), json!(count));
            checks.push(equals(format!("/census/{word}"), json!(count)));
        }
        let text = format!(
            "has, for each {name}, how many {} anywhere in the sources have it, directly or by way of others \
             (leave out those for which it is not known; make no claim for this)",
            scenario.things
        );
        self.add("census", object_of(schema), counts.into(), text, checks);

        let (added, total) = (&scenario.numbers[0], json!(self.dossier.grand_total));
        let text = format!(
            "is the {} of all {} anywhere in the sources, added up (likewise; make no claim for this)",
            added.name, scenario.things
        );
        self.add("grand_total", type_of(added), total.clone(), text, vec![equals("/grand_total".into(), total)]);
    }

    /// Copies values as they are: at the top for one thing, and otherwise under each thing's code.
    fn cells(&mut self, attributes: &[&Attribute], is_planted: bool) {
        let things: Vec<_> = self.things.iter().take(self.dossier.by_difficulty([1, 2, 3, 2])).cloned().collect();
        let gap = (self.dossier.dice.below(things.len()), self.dossier.dice.below(attributes.len()));
        for (row, thing) in things.iter().enumerate() {
            let (mut schema, mut values) = (Map::new(), Map::new());
            let parent = if self.things.len() == 1 { String::new() } else { format!("{}/", thing.code) };
            for (column, attribute) in attributes.iter().enumerate() {
                let (value, satisfiable) = (self.dossier.value(attribute, &[]), !(is_planted && gap == (row, column)));
                let chain = self.dossier.settle(thing, attribute, value, satisfiable);
                let evidence = if satisfiable { chain } else { Vec::new() };
                let path = format!("{parent}{}", attribute.field);
                let value = if satisfiable { attribute.json(value) } else { Value::Null };
                let text = format!(
                    "{} is the {} of {} ({})",
                    path.replace('/', "."),
                    attribute.name,
                    thing.name,
                    attribute.form()
                );
                let checks = vec![equals(format!("/{path}"), value.clone())];
                self.requirements.push(Requirement { checks, evidence, satisfiable, ..Requirement::saying(text) });
                schema.insert(attribute.field.clone(), type_of(attribute));
                values.insert(attribute.field.clone(), value);
            }
            if parent.is_empty() {
                self.schema.extend(schema);
                self.artifact.extend(values);
            } else {
                self.schema.insert(thing.code.clone(), object_of(schema));
                self.artifact.insert(thing.code.clone(), values.into());
            }
        }
    }
}

/// `is_planted` is `None` for an artifact task.
pub fn task(mut dossier: Dossier<'_>, is_planted: Option<bool>) -> Task {
    let (scenario, difficulty) = (dossier.scenario, dossier.dials.difficulty);
    let (least, most) = dossier.by_difficulty([(1, 1), (2, 3), (3, 5), (4, 4)]);
    let things = (0..dossier.dice.within(least..=most)).map(|_| dossier.thing()).collect();
    let mut sections = dossier.dice.shuffled([Section::Total, Section::Ranking, Section::Filter, Section::Groups]);
    // A closure task spends its length on values that could be the missing one.
    sections.truncate(difficulty.saturating_sub(is_planted.is_some().into()).min(2));
    let is_free = |(position, _): &(usize, _)| sections.iter().all(|section| *section as usize != *position);
    let mut free = dossier
        .dice
        .shuffled(scenario.attributes().into_iter().enumerate().filter(is_free).map(|(_, free_one)| free_one));
    free.truncate(if difficulty == 0 { 2 } else { dossier.dice.within(1..=2) + usize::from(is_planted.is_some()) });

    let (schema, artifact, requirements) = Default::default();
    let mut record = Record { dossier, things, schema, artifact, requirements };
    record.cells(&free, is_planted == Some(true));
    sections.into_iter().for_each(|section| record.section(section));
    let things = record.things.clone();
    if difficulty > 0 {
        things.iter().for_each(|thing| record.dossier.phone(thing));
    }
    let sources = record.dossier.finish(&things, Dossier::describe);
    if difficulty > 2 {
        record.census();
    }

    let mut schema = object_of(record.schema);
    let mut input = format!("Make a record of {} for {}.", things[0].name, scenario.setting);
    let mut prohibited = Vec::new();
    if difficulty == 0 {
        schema["additionalProperties"] = false.into();
    } else {
        prohibited.push(scenario.private.field.clone());
        let codes = things.iter().map(|thing| thing.code.as_str()).collect::<Vec<_>>().join(", ");
        input = format!("Make a record of these {} for {}: {codes}. {CORRECTIONS}", scenario.things, scenario.setting);
        // The easy tier leaves this to the worked examples, since it makes a small model write null everywhere.
        input += &format!(" {MISSING_VALUES}");
    }
    let artifact = Value::from(record.artifact);
    let last_check = record.requirements.iter().flat_map(|requirement| &requirement.checks).last();
    let wrong = wrong_records(&artifact, last_check.map_or("", |check| &check.path), &scenario.private.field);
    let task = Task { input, sources, schema: Some(schema), prohibited, ..Task::default() };
    keyed(task, record.requirements, Some((artifact, wrong)))
}
