//! Planning tasks: a random graph of prerequisites over one or more things, with gates, a shared crew and a blocker.

use std::cmp::Reverse;

use serde_json::json;

use super::dossier::{Dossier, Thing};
use super::keyed;
use super::scenario::{Step, capitalised};
use crate::task::{Requirement, Rule, Task};

/// One step at one thing. It waits only for earlier nodes.
struct Node<'a> {
    thing: usize,
    step: &'a Step,
    after: Vec<usize>,
    is_gate: bool,
    needs_crew: bool,
}

fn state_wait(dossier: &mut Dossier<'_>, (here, then): (&Thing, &Step), (there, first): (&Thing, &Step)) {
    let (at, then, done) = (&here.name, &then.does, &first.does);
    let sentence = match (here.code == there.code, dossier.dice.below(3)) {
        (false, _) => format!("{} at {at} has to wait for {done} at {}.", capitalised(then), there.name),
        (true, 0) => format!("At {at}, {then} cannot start until {done} is done."),
        (true, 1) => format!("Before {then} at {at}, {done} must be finished there."),
        (true, _) => format!("For {at}, {done} comes before {then}."),
    };
    dossier.put(here, sentence);
}

fn blocked(thing: &Thing, step: &Step, cause: &str) -> String {
    format!("At {}, {} cannot be done at all, because {cause}.", thing.name, step.does)
}

/// Draws the work at one more of `things`, and states it.
fn add_thing<'a>(dossier: &mut Dossier<'a>, things: &[Thing], nodes: &mut Vec<Node<'a>>) {
    let (scenario, difficulty) = (dossier.scenario, dossier.dials.difficulty);
    let (own, first) = (nodes.last().map_or(0, |node| node.thing + 1), nodes.len());
    let thing = &things[own];
    let skipped = if difficulty == 0 { dossier.dice.within(0..=5) } else { 0 };
    let mut steps: Vec<_> = scenario.steps.iter().skip(skipped).take(if difficulty == 0 { 3 } else { 8 }).collect();
    // A natural order would give the answer away.
    if difficulty > 1 {
        steps = dossier.dice.shuffled(steps);
    }
    let gate = (difficulty > 0).then(|| dossier.dice.within(2..=5));
    gate.into_iter().for_each(|position| steps.insert(position, &scenario.gate));
    for (position, step) in steps.into_iter().enumerate() {
        let is_gate = gate == Some(position);
        let waits = if is_gate { 2 } else { *dossier.dice.pick(&[0, 1, 1, 2]) }.max((position == 2).into());
        let mut after = dossier.dice.shuffled(first..first + position);
        let unlinked = after.split_off(waits.min(after.len()));
        after
            .extend(gate.map(|gate| first + gate).filter(|gate| first + position == gate + 1 && !after.contains(gate)));
        if first > 0 && dossier.dice.chance(0.1 + dossier.dials.coupling / 4.0) {
            after.push(dossier.dice.below(first));
        }
        let lifted = unlinked
            .into_iter()
            .find(|node| !after.contains(node))
            .filter(|_| difficulty > 1 && dossier.dice.chance(0.3));
        for earlier in after.iter().chain(&lifted).map(|node| &nodes[*node]) {
            state_wait(dossier, (thing, step), (&things[earlier.thing], earlier.step));
        }
        if let Some(earlier) = lifted.map(|node| nodes[node].step) {
            dossier.put(
                thing,
                format!("Correction: at {}, {} need not wait for {} after all.", thing.name, step.does, earlier.does),
            );
        }
        let needs_crew = difficulty > 0 && !is_gate && dossier.dice.chance(0.3);
        if needs_crew {
            dossier.put(thing, format!("{} at {} needs {}.", capitalised(&step.does), thing.name, scenario.crew));
        }
        nodes.push(Node { thing: own, step, after, is_gate, needs_crew });
    }
}

fn describe(dossier: &mut Dossier<'_>, thing: &Thing) {
    let scenario = dossier.scenario;
    add_thing(dossier, std::slice::from_ref(thing), &mut Vec::new());
    dossier.aside(thing);
    if dossier.dice.chance(0.3) {
        let sentence =
            blocked(thing, dossier.dice.pick(&scenario.steps), dossier.dice.pick::<String>(&scenario.blockers));
        dossier.put(thing, sentence);
    }
}

/// Fills each stage with the ready nodes that have the longest chains behind them.
fn schedule(nodes: &[Node<'_>], is_doable: &[bool], most_at_once: usize) -> Vec<Vec<usize>> {
    let mut chain = vec![0; nodes.len()];
    for (position, node) in nodes.iter().enumerate().rev() {
        node.after.iter().for_each(|earlier| chain[*earlier] = chain[*earlier].max(chain[position] + 1));
    }
    let mut waiting: Vec<_> = (0..nodes.len()).filter(|node| is_doable[*node]).collect();
    waiting.sort_by_key(|node| Reverse(chain[*node]));
    let mut stages = Vec::new();
    while !waiting.is_empty() {
        let mut stage: Vec<usize> = Vec::new();
        for &ready in waiting.iter().filter(|node| nodes[**node].after.iter().all(|earlier| !waiting.contains(earlier)))
        {
            let clashes = |other: &usize| {
                let [one, other] = [&nodes[ready], &nodes[*other]];
                one.is_gate || other.is_gate || (one.needs_crew && other.needs_crew)
            };
            if stage.len() < most_at_once && !stage.iter().any(clashes) {
                stage.push(ready);
            }
        }
        waiting.retain(|node| !stage.contains(node));
        stages.push(stage);
    }
    stages
}

/// Blocks a late step, or in the twin only delays it. Returns which nodes can be done.
fn block(dossier: &mut Dossier<'_>, things: &[Thing], nodes: &[Node<'_>], is_planted: bool) -> Vec<bool> {
    let mut is_doable = vec![true; nodes.len()];
    if dossier.dials.difficulty == 0 {
        return is_doable;
    }
    let target = dossier.dice.below(things.len()) * (nodes.len() / things.len()) + dossier.dice.within(6..=8);
    let (thing, step) = (&things[nodes[target].thing], nodes[target].step);
    let cause = dossier.dice.pick(&dossier.scenario.blockers);
    let rumour = format!("At {}, {} can go ahead; it is untrue that {cause}.", thing.name, step.does);
    dossier.put_either(thing, is_planted, [blocked(thing, step, cause), rumour]);
    for (position, node) in nodes.iter().enumerate() {
        is_doable[position] =
            !(is_planted && position == target) && node.after.iter().all(|earlier| is_doable[*earlier]);
    }
    is_doable
}

pub fn task(mut dossier: Dossier<'_>, is_planted: bool) -> Task {
    let (scenario, difficulty) = (dossier.scenario, dossier.dials.difficulty);
    let things: Vec<_> = (0..dossier.by_difficulty([1, 1, 2, 6])).map(|_| dossier.thing()).collect();
    let mut nodes = Vec::new();
    things.iter().for_each(|_| add_thing(&mut dossier, &things, &mut nodes));
    let is_doable = block(&mut dossier, &things, &nodes, is_planted);
    let most_at_once = dossier.dice.within(2..=3) + things.len() / 2;
    let stages = schedule(&nodes, &is_doable, most_at_once);
    // The bound is the unblocked plan's, so that it does not show the blocker.
    let unblocked = schedule(&nodes, &vec![true; nodes.len()], most_at_once);
    let most_stages = unblocked.len() + dossier.by_difficulty([0, 1, 1, 0]);
    let stages = match stages.len() <= unblocked.len() {
        true => stages,
        false => {
            unblocked.into_iter().map(|stage| stage.into_iter().filter(|node| is_doable[*node]).collect()).collect()
        }
    };

    let id = |node: usize| match &things[..] {
        [_] => nodes[node].step.id.clone(),
        _ => format!("{}@{}", nodes[node].step.id, things[nodes[node].thing].code),
    };
    let doable = || (0..nodes.len()).filter(|node| is_doable[*node]);
    let ids =
        |test: &dyn Fn(&Node<'_>) -> bool| doable().filter(|node| test(&nodes[*node])).map(id).collect::<Vec<_>>();
    let ruled = |text: String, rules: Vec<Rule>| Requirement { rules, ..Requirement::saying(text) };
    let waits =
        doable().flat_map(|node| nodes[node].after.iter().map(move |earlier| Rule::Before(id(*earlier), id(node))));
    let all = ids(&|_| true);
    let mut requirements = vec![
        ruled(
            "the plan has each step that can be done, once, and no other".into(),
            vec![Rule::Includes(all.clone()), Rule::Only(all.clone())],
        ),
        ruled("no step starts before those that it waits for are done".into(), waits.collect()),
    ];
    if difficulty > 0 {
        let gates = ids(&|node| node.is_gate).into_iter().map(Rule::Alone).collect();
        requirements.extend([
            ruled(format!("each {} step has a stage to itself", scenario.gate.id), gates),
            ruled(
                format!("no stage has two steps that need {}", scenario.crew),
                vec![Rule::Apart(ids(&|node| node.needs_crew))],
            ),
            ruled(format!("no stage has more than {most_at_once} steps"), vec![Rule::MostAtOnce(most_at_once)]),
            ruled(format!("there are at most {most_stages} stages"), vec![Rule::MostStages(most_stages)]),
        ]);
        for (position, thing) in things.iter().enumerate() {
            let of_thing = ids(&|node| node.thing == position);
            let satisfiable = of_thing.len() == nodes.len() / things.len();
            let rules = satisfiable.then_some(Rule::Includes(of_thing)).into_iter().collect();
            requirements
                .push(Requirement { satisfiable, ..ruled(format!("every step at {} gets done", thing.name), rules) });
        }
    }

    let steps = dossier.dice.shuffled(nodes.iter().filter(|node| node.thing == 0).map(|node| node.step));
    let legend: Vec<_> = steps.iter().map(|step| format!("{} ({})", step.id, step.does)).collect();
    let names: Vec<_> = things.iter().map(|thing| thing.name.as_str()).collect();
    let mut input = format!("Plan {} for {}. Steps: {}.", scenario.project, names.join(", "), legend.join(", "));
    if things.len() > 1 {
        input += &format!(
            " Every one of these {} has all the steps; write one as {}@{}.",
            scenario.things, steps[0].id, things[0].code
        );
    }
    if difficulty > 0 {
        input += " Only the sources say what waits for what, and a correction overrides what it corrects. A step that waits for one that cannot be done cannot be done either.";
    }
    let sources = dossier.finish(&things, describe);

    let stages: Vec<Vec<_>> = stages.into_iter().map(|stage| stage.into_iter().map(id).collect()).collect();
    let result = |stages: &[Vec<String>]| json!({"artifact": {"stages": stages}});
    let backwards: Vec<_> = stages.iter().rev().cloned().collect();
    let wrong = vec![result(&backwards), result(&[all]), result(&stages[1..])];
    keyed(Task { input, sources, ..Task::default() }, requirements, result(&stages), wrong)
}
