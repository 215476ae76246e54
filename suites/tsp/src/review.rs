//! What a study's prompts are, and whether they are fit to compare, before any model is called.

use std::collections::BTreeSet;

use rtin_core::Digest;
use rtin_core::manifest::Choices;

use super::brief::{Brief, Form};
use super::conditions::{Condition, Phase, Split};
use super::prompts::{Handoff, Step};
use super::{Task, Tsp};
use rtin_eval::templates::{PromptError, PromptFiles, add_file_choices, in_file, shows};

const PACKET_FILES: [&str; 4] = ["frame.schema.json", "packet.schema.json", "repair.md", "fetched.md"];
/// Stands for the task, or for an earlier phase's output.
const PLACEHOLDER: &str = "zqxplaceholder";

/// The kinds of call that a condition may make.
fn steps_of(condition: Condition) -> Vec<Step> {
    use Step::*;
    let mut steps = match condition {
        Condition::OneCall | Condition::Program => vec![Direct],
        Condition::PlanThenAnswer => vec![PlanThenAnswer],
        Condition::SamePrompt => vec![Same],
        Condition::RawHandoff(_) => vec![Beginning, Middle, End],
        Condition::SummaryHandoff(_) => {
            vec![Beginning, BeginningSummary, MiddleAfterSummary, MiddleSummary, EndAfterSummaries]
        }
        Condition::TypedHandoff(_) => vec![Frame, Packet, Close],
        Condition::Recursive(Split::Summarised) => {
            vec![Frame, Packet, Close, ChildSummary, MergeSummaries, CloseMerged]
        }
        Condition::Recursive(_) => vec![Frame, Packet, Close, Child, Merge, CloseMerged],
    };
    // With no End, a prose Middle is sent End's prompt.
    let unused: &[Step] = match condition.dropped() {
        None => &[],
        Some(Phase::Beginning) => &[Beginning, BeginningSummary, Frame],
        Some(Phase::Middle) => &[Middle, MiddleAfterSummary, MiddleSummary, Packet],
        Some(Phase::End) => &[Middle, MiddleAfterSummary, MiddleSummary, Close],
    };
    steps.retain(|step| !unused.contains(step));
    steps
}

impl Tsp {
    /// The prompts and settings that these conditions use on these tasks.
    pub fn choices(&self, files: &PromptFiles, conditions: &[Condition], tasks: &[Task]) -> Choices {
        let mut choices = Choices::new();
        let forms: BTreeSet<_> = tasks.iter().map(|task| Form::of(task.family)).collect();
        let settings = serde_json::json!(self.settings);
        add_file_choices(files, &["task.md"], &mut choices);
        for &condition in conditions {
            for step in steps_of(condition) {
                add_file_choices(files, &[step.parts().2], &mut choices);
                for &form in &forms {
                    let opening =
                        self.prompts.kept_opening(step, form).iter().map(|message| message.content.replace('\r', ""));
                    let name = format!("the system prompt or worked examples ({step:?}, {form:?})");
                    choices.entry(name).or_default().insert(Digest::of_parts(opening).short());
                }
            }
            let keys: &[&str] = match condition {
                Condition::SummaryHandoff(_) => &["summary_tokens"],
                Condition::TypedHandoff(_) => &["repairs", "escalations"],
                Condition::Recursive(Split::Forced) => &["repairs", "escalations", "children", "part_tokens"],
                Condition::Recursive(_) => &["repairs", "escalations", "children", "part_tokens", "trigger"],
                _ => &[],
            };
            for key in keys {
                choices.entry(format!("`protocol.{key}`")).or_default().insert(settings[key].to_string());
            }
            if keys.contains(&"repairs") {
                add_file_choices(files, &PACKET_FILES, &mut choices);
            }
        }
        for task in tasks.iter().filter(|task| !task.target.is_empty()) {
            choices.entry("the tasks' `match`".to_owned()).or_default().insert(task.r#match.0.clone());
        }
        choices
    }

    /// Fails if a condition would not be shown all of the task.
    pub fn require_task_is_shown(&self, conditions: &[Condition], task: &Task) -> Result<(), PromptError> {
        let brief = Brief::of(task);
        let text = self.prompts.task_text(&brief)?;
        let sources = brief.sources.iter().map(|source| ("sources", &source.text));
        let requirements = brief.requirements.iter().map(|requirement| ("requirements", &requirement.text));
        for (field, part) in [("input", &brief.input)].into_iter().chain(sources).chain(requirements) {
            if !shows(&text, part) {
                return Err(in_file("task.md")(format!(
                    "it leaves out the `{field}` of task {}; put it back",
                    task.id
                )));
            }
        }
        let earlier = PLACEHOLDER;
        let handoff = Handoff {
            beginning: earlier,
            middle: earlier,
            notes: earlier,
            frame: earlier,
            packet: earlier,
            children: earlier,
            subtask: "",
        };
        for &condition in conditions {
            for step in steps_of(condition) {
                // A later phase may work from an earlier one's output alone.
                let is_first = step == condition.first_step() || [Step::Child, Step::ChildSummary].contains(&step);
                let handoff = if is_first { Handoff::default() } else { handoff };
                let shown = self.prompts.user_turn(step, &brief, &text, &handoff)?.content;
                if !shows(&shown, &text) && (is_first || !shows(&shown, PLACEHOLDER)) {
                    let problem = format!("it does not show task {} to the model; put {{{{ task }}}} in it", task.id);
                    return Err(in_file(step.parts().2)(problem));
                }
            }
        }
        Ok(())
    }
}
