//! Planning tasks: a scenario's steps, in their real order, at one or more things. The things share a crew and some
//! people and wait for one another, and a step may be blocked.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::dice::Dice;
use super::dossier::{Dossier, Thing};
use super::scenario::{Step, capitalised};
use super::work::{BLOCKING, Stated, Work};
use crate::task::{Citation, Task};

const PEOPLE: [&str; 4] = ["the supervisor", "the safety officer", "the owner's agent", "the record keeper"];
/// Plans that are drawn, of which the shortest sets the bound.
const PLANS_TRIED: usize = 12;

/// One step at one thing. Its prerequisites come before it in the list of jobs.
struct Job<'a> {
    thing: &'a Thing,
    step: &'a Step,
    id: String,
    after: Vec<usize>,
}

fn jobs<'a>(things: &'a [Thing], steps: &'a [Step]) -> Vec<Job<'a>> {
    let mut jobs = Vec::new();
    for thing in things {
        let first = jobs.len();
        for step in steps {
            let after = (0..steps.len()).filter(|earlier| step.after.contains(&steps[*earlier].id));
            let id = if things.len() == 1 { step.id.clone() } else { format!("{}@{}", step.id, thing.code) };
            jobs.push(Job { thing, step, id, after: after.map(|earlier| first + earlier).collect() });
        }
    }
    jobs
}

/// Fills each stage with ready jobs. Those with many stages still to follow tend to go first.
fn schedule(jobs: &[Job<'_>], most_at_once: usize, dice: &mut Dice) -> Vec<Vec<usize>> {
    let mut to_follow = vec![0; jobs.len()];
    for (position, job) in jobs.iter().enumerate().rev() {
        for &earlier in &job.after {
            to_follow[earlier] = to_follow[earlier].max(to_follow[position] + 1);
        }
    }
    let urgency: Vec<_> = to_follow.iter().map(|stages| stages + dice.below(4)).collect();
    let mut waiting: Vec<_> = (0..jobs.len()).collect();
    waiting.sort_by_key(|job| Reverse((jobs[*job].step.needs_crew, urgency[*job])));
    let mut stages = Vec::new();
    while !waiting.is_empty() {
        let mut stage: Vec<usize> = Vec::new();
        for &job in &waiting {
            let is_ready = jobs[job].after.iter().all(|earlier| !waiting.contains(earlier));
            let clashes = |other: &usize| {
                let (one, other) = (jobs[job].step, jobs[*other].step);
                one.is_gate || other.is_gate || (one.needs_crew && other.needs_crew)
            };
            if is_ready && stage.len() < most_at_once && !stage.iter().any(clashes) {
                stage.push(job);
            }
        }
        waiting.retain(|job| !stage.contains(job));
        stages.push(stage);
    }
    stages
}

fn stated<'a>(jobs: impl IntoIterator<Item = &'a Job<'a>>, said: Vec<Citation>) -> Stated {
    let steps = jobs.into_iter().map(|job| job.id.clone()).collect();
    Stated { steps, evidence: said.into_iter().map(|citation| vec![citation]).collect() }
}

/// States how the work is done at every thing. Returns the sentences that say which steps need the crew.
fn state_method(dossier: &mut Dossier<'_>, steps: &[Step], jobs: &[Job<'_>], work: &mut Work) -> Vec<Citation> {
    let (scenario, method) = (dossier.scenario, dossier.thing());
    let (thing, has_limits) = (&scenario.thing, dossier.dials.difficulty > 0);
    let mut crew_said = Vec::new();
    for (position, step) in dossier.dice.shuffled(steps.iter().enumerate()) {
        let (then, doing_it) = (&step.does, || jobs.iter().skip(position).step_by(steps.len()));
        for (nth, first) in jobs[position].after.iter().map(|earlier| &steps[*earlier].does).enumerate() {
            let sentence = match dossier.dice.below(4) {
                0 => format!("At any {thing}, {then} cannot start until {first} is done."),
                1 => format!("Before {then}, {first} must be finished at that {thing}."),
                2 => format!("The usual order at each {thing} puts {first} ahead of {then}, and it must be kept."),
                _ => format!("Only when {first} is over at the {thing} in question can {then} begin."),
            };
            let said = dossier.put(&method, sentence);
            work.before.extend(doing_it().map(|job| stated([&jobs[job.after[nth]], job], vec![said.clone()])));
        }
        if step.needs_crew && has_limits {
            let sentence = format!("{} always needs {}.", capitalised(then), scenario.crew);
            crew_said.push(dossier.put(&method, sentence));
        }
        if step.is_gate && has_limits {
            let said = dossier.put(&method, format!("All other work, at every {thing}, stops for {then}."));
            work.alone.push(stated(doing_it(), vec![said]));
        }
    }
    crew_said
}

fn state_need(dossier: &mut Dossier<'_>, thing: &Thing, steps: &[&Step], needed: &str) -> Citation {
    let steps: Vec<_> = steps.iter().map(|step| format!("for {}", step.does)).collect();
    let (at, for_steps) = (&thing.name, steps.join(" and "));
    let sentence = match dossier.dice.below(3) {
        0 => format!("Work is awkward at {at}, where {needed} is needed {for_steps}."),
        1 => format!("At {at}, {needed} has to be on hand {for_steps}."),
        _ => format!("After last year's trouble, {at} must have {needed} {for_steps}."),
    };
    dossier.put(thing, sentence)
}

/// States that a step is done at `first` before it is done at `then`, and perhaps takes that back.
fn state_turn(dossier: &mut Dossier<'_>, step: &Step, [first, then]: [&Thing; 2], is_lifted: bool) -> Citation {
    let (does, there, here) = (&step.does, &first.name, &then.name);
    let sentence = match dossier.dice.below(3) {
        0 => format!("{} at {here} has to wait until the same is done at {there}.", capitalised(does)),
        1 => format!("For {does}, {there} was promised an earlier turn than {here}."),
        _ => format!("What is learnt from {does} at {there} is wanted before that step starts at {here}."),
    };
    if is_lifted {
        dossier.put_apart(then, format!("Correction: {does} at {here} need not wait for {there} after all."));
    }
    dossier.put(then, sentence)
}

/// Makes some things wait their turn at a step, in the order that `stages` has. Waits the other way are lifted.
fn add_turns(dossier: &mut Dossier<'_>, jobs: &mut [Job<'_>], stages: &[Vec<usize>], work: &mut Work) {
    let mut pairs = Vec::new();
    for (position, stage) in stages.iter().enumerate() {
        for &first in stage {
            let mut later = stages[position + 1..].iter().flatten();
            pairs.extend(later.find(|then| jobs[**then].step.id == jobs[first].step.id).map(|then| (first, *then)));
        }
    }
    let (kept, lifted) = dossier.by_difficulty([(0, 0), (0, 0), (2, 1), (14, 6)]);
    for (position, (first, then)) in dossier.dice.shuffled(pairs).into_iter().take(kept + lifted).enumerate() {
        if position < kept {
            let said = state_turn(dossier, jobs[then].step, [jobs[first].thing, jobs[then].thing], false);
            work.before.push(stated([&jobs[first], &jobs[then]], vec![said]));
            jobs[then].after.push(first);
        } else {
            state_turn(dossier, jobs[then].step, [jobs[then].thing, jobs[first].thing], true);
        }
    }
}

/// Gives the crew and each person work in a share of the stages. When that is all of them, few plans are as short.
fn add_needs(dossier: &mut Dossier<'_>, jobs: &[Job<'_>], stages: &[Vec<usize>], said: Vec<Citation>) -> Vec<Stated> {
    let share = dossier.by_difficulty([0.0, 0.3, 0.4, 1.0]);
    let (least, most) = dossier.by_difficulty([(1, 1), (1, 1), (1, 1), (2, PEOPLE.len())]);
    let people = &PEOPLE[..dossier.dice.within(least..=most)];
    let crew = (dossier.scenario.crew.as_str(), stated(jobs.iter().filter(|job| job.step.needs_crew), said));
    let mut needs = Vec::new();
    for (needed, mut need) in [crew].into_iter().chain(people.iter().map(|person| (*person, stated([], Vec::new())))) {
        let mut steps_by_thing = BTreeMap::<&str, (&Thing, Vec<&Step>)>::new();
        for stage in stages.iter().filter(|stage| !jobs[stage[0]].step.is_gate) {
            let is_free = stage.iter().all(|job| !need.steps.contains(&jobs[*job].id));
            if is_free && dossier.dice.chance(share) {
                let job = &jobs[*dossier.dice.pick(stage)];
                need.steps.push(job.id.clone());
                steps_by_thing.entry(&job.thing.code).or_insert((job.thing, Vec::new())).1.push(job.step);
            }
        }
        for (thing, steps) in steps_by_thing.into_values() {
            let steps = dossier.dice.shuffled(steps);
            need.evidence.push(vec![state_need(dossier, thing, &steps, needed)]);
        }
        needs.push(need);
    }
    needs
}

/// That a step is blocked, and that it is only rumoured to be.
fn blocked_or_not(dossier: &mut Dossier<'_>, thing: &Thing, step: &Step) -> [String; 2] {
    let (at, does, cause) = (&thing.name, &step.does, dossier.dice.pick(&dossier.scenario.blockers));
    [
        format!("At {at}, {does} cannot be done at all, because {cause}."),
        format!("At {at}, {does} can go ahead; it is untrue that {cause}."),
    ]
}

/// Blocks a late step, or in the twin only says so. Returns the stages without the jobs that fall with it.
fn block(dossier: &mut Dossier<'_>, jobs: &[Job<'_>], stages: &[Vec<usize>], is_planted: bool) -> Vec<Vec<usize>> {
    let planned = stages.concat();
    let target = *dossier.dice.pick(&planned[planned.len() * 3 / 4..]);
    let sentences = blocked_or_not(dossier, jobs[target].thing, jobs[target].step);
    dossier.put_either(jobs[target].thing, is_planted, sentences);
    let mut fallen = Vec::new();
    for job in planned {
        if (is_planted && job == target) || jobs[job].after.iter().any(|earlier| fallen.contains(earlier)) {
            fallen.push(job);
        }
    }
    let standing = |stage: &Vec<usize>| stage.iter().copied().filter(|job| !fallen.contains(job)).collect::<Vec<_>>();
    stages.iter().map(standing).filter(|stage| !stage.is_empty()).collect()
}

/// Statements of every kind about a thing that is no part of the plan.
fn describe(dossier: &mut Dossier<'_>, thing: &Thing) {
    let scenario = dossier.scenario;
    let steps = dossier.dice.shuffled(scenario.steps.iter().filter(|step| !step.is_gate));
    dossier.aside(thing);
    let (person, count) = (dossier.dice.pick(&PEOPLE), dossier.dice.within(1..=3));
    state_need(dossier, thing, &steps[4..4 + count], person);
    if dossier.dice.chance(0.5) {
        state_need(dossier, thing, &steps[..1], &scenario.crew);
    }
    let (other, is_lifted) = (dossier.thing_in(thing.home), dossier.dice.chance(0.3));
    state_turn(dossier, steps[2], [&other, thing], is_lifted);
    if dossier.dice.chance(0.3) {
        let (sentences, is_blocked) = (blocked_or_not(dossier, thing, steps[3]), dossier.dice.chance(0.5));
        dossier.put_either(thing, is_blocked, sentences);
    }
    dossier.describe_one_attribute(thing);
}

fn input(dossier: &mut Dossier<'_>, things: &[Thing], steps: &[Step]) -> String {
    let scenario = dossier.scenario;
    let steps = dossier.dice.shuffled(steps);
    let legend: Vec<_> = steps.iter().map(|step| format!("{} ({})", step.id, step.does)).collect();
    let names: Vec<_> = things.iter().map(|thing| thing.name.as_str()).collect();
    let mut input = format!("Plan {} for {}. Steps: {}.", scenario.project, names.join(", "), legend.join(", "));
    if things.len() > 1 {
        let (all, step, code) = (&scenario.things, &steps[0].id, &things[0].code);
        input += &format!(" Every one of these {all} has all the steps; write one as {step}@{code}.");
    }
    if dossier.dials.difficulty > 0 {
        input += &format!(
            " {} can serve one step at a time, and so can each person who is needed.",
            capitalised(&scenario.crew)
        );
        input += " Only the sources say what waits for what, and a correction overrides what it corrects. ";
        input += BLOCKING;
    }
    input
}

pub fn task(mut dossier: Dossier<'_>, is_planted: bool) -> Task {
    let (scenario, has_limits) = (dossier.scenario, dossier.dials.difficulty > 0);
    let things: Vec<_> = (0..dossier.by_difficulty([1, 1, 2, 6])).map(|_| dossier.thing()).collect();
    let steps = if has_limits { &scenario.steps[..] } else { &scenario.steps[..4] };
    let mut jobs = jobs(&things, steps);
    let most_at_once = dossier.by_difficulty([2, 2, 3, 3]);
    let plans = (0..PLANS_TRIED).map(|_| schedule(&jobs, most_at_once, &mut dossier.dice));
    let mut stages = plans.min_by_key(Vec::len).unwrap_or_default();

    // The bound is the unblocked plan's, so that it does not show the blocker.
    let mut work = Work { most_stages: stages.len() + dossier.by_difficulty([0, 1, 1, 0]), ..Work::default() };
    let crew_said = state_method(&mut dossier, steps, &jobs, &mut work);
    if has_limits {
        add_turns(&mut dossier, &mut jobs, &stages, &mut work);
        work.apart.extend(add_needs(&mut dossier, &jobs, &stages, crew_said));
        work.most_at_once = Some(most_at_once);
        stages = block(&mut dossier, &jobs, &stages, is_planted);
        for (thing, jobs) in things.iter().zip(jobs.chunks(steps.len())) {
            let ids = jobs.iter().map(|job| job.id.clone()).collect();
            work.goals.push((format!("every step at {} gets done", thing.name), ids));
        }
    }
    work.stages = stages.iter().map(|stage| stage.iter().map(|job| jobs[*job].id.clone()).collect()).collect();
    let input = input(&mut dossier, &things, steps);
    work.task(Task { input, sources: dossier.finish(&things, describe), ..Task::default() })
}
