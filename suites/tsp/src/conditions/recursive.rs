//! C5: C4, with one level of children that each read a part of the sources. They run in turn, so only one is live.

use crate::recursion::{DECISION, NEEDED, SIGNALS, Signals};
use rtin_core::meter::{Reply, Room, Stop};
use rtin_core::metric::Metric;
use rtin_core::model::Message;
use rtin_core::transcript::Packet;
use serde_json::{Value, json};

use super::typed::Shelf;
use super::{Episode, Split, Turn};
use crate::metrics::{CONSISTENCY, FAILED_CHILDREN, MERGE_CONFLICTS};
use crate::packets::{MERGE, claims_of, merge};
use crate::parts::{decomposability, divide};
use crate::prompts::{Handoff, Step};
use crate::task::Source;

/// Below this a child cannot write a packet, so a merge that has no room is left to the meter to refuse.
const LEAST_CHILD_TOKENS: u64 = 128;
/// What a fetched span shows on each side of its quote.
const SPAN_MARGIN_BYTES: usize = 300;

/// The children that a split would start.
struct Division {
    parts: Vec<Vec<Source>>,
    /// The task as each sees it.
    tasks: Vec<String>,
    /// Each one's prompt, in tokens.
    prompts: Vec<u64>,
}

impl Episode<'_> {
    pub(super) async fn size(&self, role: &str, messages: Vec<Message>) -> Result<Room, Stop> {
        self.meter.room_for(role, &messages.into()).await
    }

    async fn size_of(&self, turn: Turn<'_>) -> Result<Room, Stop> {
        self.size(turn.role, self.messages(turn)?).await
    }

    pub(super) async fn recursive(&mut self, split: Split) -> Result<Option<Reply>, Stop> {
        let (task, nothing, shelf) = (self.task_text, Handoff::default(), &mut self.shelf());
        let outline = &self.tsp.prompts.task_text(&self.brief.outline())?;
        let whole = self.size_of(Turn::new(Step::Packet, task, nothing)).await?;
        let bare = self.size_of(Turn::new(Step::Packet, outline, nothing)).await?;
        // Unsplit, End holds the task, a frame, a packet and its own reply.
        let must_split = !whole.fits(3) && divide(&self.brief.sources, self.tsp.settings.children as usize).len() > 1;
        let beginning = Turn::new(Step::Frame, if must_split { outline } else { task }, nothing);
        let Some(Reply { text: frame, .. }) = &self.typed_phase(beginning, shelf).await? else { return Ok(None) };
        let handoff = Handoff { frame, ..nothing };

        let division = self.division(whole.tokens.saturating_sub(bare.tokens), handoff).await?;
        let can_divide = division.parts.len() > 1;
        let signals = signals(&division, whole, bare);
        let is_chosen = can_divide && (must_split || signals.meet(self.tsp.settings.trigger.thresholds()));
        let recorded = SIGNALS.into_iter().zip(signals.values().map(Metric::Real));
        self.record(recorded.chain([(DECISION, Metric::flag(is_chosen)), (NEEDED, Metric::flag(must_split))]));
        if !is_chosen && split != Split::Forced {
            return self.middle_and_end(Turn::new(Step::Packet, task, handoff), Step::Close, shelf).await;
        }

        // Sources that cannot be divided leave the frame's subtasks, whose children each see everything.
        let (parent, assignments): (&str, Vec<_>) = match can_divide {
            true => (outline, division.tasks.into_iter().map(|task| (task, String::new())).collect()),
            false => (task, self.subtasks().into_iter().map(|subtask| (task.to_owned(), subtask)).collect()),
        };
        let step = if split == Split::Summarised { Step::MergeSummaries } else { Step::Merge };
        let children = &self.run_children(&assignments, Turn::new(step, parent, handoff), shelf).await?;
        let middle = Turn::new(step, parent, Handoff { children, ..handoff });
        self.middle_and_end(middle, Step::CloseMerged, shelf).await
    }

    fn record(&mut self, metrics: impl IntoIterator<Item = (&'static str, Metric)>) {
        self.trail.metrics.extend(metrics.into_iter().map(|(name, value)| (name.to_owned(), value)));
    }

    /// Parts of about `part_tokens`, or more and smaller ones if those do not fit. Both kinds of child get the same.
    async fn division(&self, source_tokens: u64, handoff: Handoff<'_>) -> Result<Division, Stop> {
        let settings = &self.tsp.settings;
        let most = settings.children as usize;
        let mut count = (source_tokens.div_ceil(settings.part_tokens.into()) as usize).clamp(2, most);
        loop {
            let mut division = Division { parts: divide(&self.brief.sources, count), tasks: vec![], prompts: vec![] };
            let mut all_fit = true;
            for part in &division.parts {
                let task = self.tsp.prompts.task_text(&self.brief.with_sources(part.clone()))?;
                let room = self.size_of(Turn::new(Step::Child, &task, handoff)).await?;
                all_fit &= room.fits(1);
                division.tasks.push(task);
                division.prompts.push(room.tokens);
            }
            if all_fit || count == most {
                return Ok(division);
            }
            count = (count + count.div_ceil(4)).min(most);
        }
    }

    /// At least one: with none proposed, a child takes the whole task.
    fn subtasks(&self) -> Vec<String> {
        let frame = self.trail.packets.first().and_then(|frame| frame.body["subtasks"].as_array());
        let proposed = frame.into_iter().flatten().filter_map(Value::as_str).take(self.tsp.settings.children as usize);
        let mut subtasks: Vec<_> = proposed.map(str::to_owned).collect();
        subtasks.resize(subtasks.len().max(1), String::new());
        subtasks
    }

    /// Each assignment is a child's task and its subtask. Returns their merge, as `middle` is to be shown it.
    async fn run_children(
        &mut self,
        assignments: &[(String, String)],
        middle: Turn<'_>,
        shelf: &mut Shelf,
    ) -> Result<String, Stop> {
        let is_prose = middle.step == Step::MergeSummaries;
        // Middle must hold them all, and each grows by about a third as its ids and offsets are added.
        let room = self.size_of(Turn { step: Step::Merge, ..middle }).await?;
        let share = room.spare.saturating_sub(room.reply) * 3 / 4 / assignments.len() as u64;
        let max_tokens = Some(share.clamp(LEAST_CHILD_TOKENS, u32::MAX.into()) as u32);
        let first = self.trail.packets.len();
        for (task, subtask) in assignments {
            self.trail.children += 1;
            let cell = format!("child-{}", self.trail.children);
            let step = if is_prose { Step::ChildSummary } else { Step::Child };
            let turn = Turn { name: &cell, max_tokens, ..Turn::new(step, task, Handoff { subtask, ..middle.handoff }) };
            let own_shelf = &mut Shelf::default();
            if is_prose {
                let body = self.ask(turn).await?.text.into();
                self.trail.packets.push(Packet { cell, body });
            } else if self.typed_phase(turn, own_shelf).await?.is_none() {
                self.trail.packets.push(Packet { cell, body: Value::Null });
            }
            shelf.items.append(&mut own_shelf.items);
        }

        let children = &self.trail.packets[first..];
        let claims = children.iter().flat_map(|child| claims_of(&child.body));
        shelf.items.extend(claims.filter_map(|claim| self.surroundings(claim)));
        let failed = children.iter().filter(|child| child.body.is_null()).count() as u64;
        let merged = merge(children);
        if !is_prose {
            let conflicts = merged.conflicts.len();
            self.record([
                (FAILED_CHILDREN, Metric::Count(failed)),
                (MERGE_CONFLICTS, Metric::Count(conflicts as u64)),
                (CONSISTENCY, Metric::share(merged.shared - conflicts, merged.shared)),
            ]);
            self.trail.packets.push(Packet { cell: MERGE.into(), body: json!({"conflicts": merged.conflicts}) });
        }
        Ok(merged.shown)
    }

    /// A reference to the claim's first quote that stands in its source, and the text around it.
    fn surroundings(&self, claim: &Value) -> Option<(String, String)> {
        let passage = |citation: &Value| {
            let text = self.brief.source_text(citation["source"].as_str()?)?;
            let [start, end]: [usize; 2] = serde_json::from_value(citation["span"].clone()).ok()?;
            let [start, end] = [start.saturating_sub(SPAN_MARGIN_BYTES), end.saturating_add(SPAN_MARGIN_BYTES)];
            text.get(text.floor_char_boundary(start)..text.floor_char_boundary(end)).map(str::to_owned)
        };
        Some((format!("span:{}", claim["id"].as_str()?), claim["evidence"].as_array()?.iter().find_map(passage)?))
    }
}

/// `whole` is Middle's prompt with the sources, and `bare` without.
fn signals(division: &Division, whole: Room, bare: Room) -> Signals {
    let of_whole = |tokens: u64| tokens as f64 / whole.tokens.max(1) as f64;
    let largest = division.prompts.iter().copied().max().unwrap_or(whole.tokens);
    let source_tokens = whole.tokens.saturating_sub(bare.tokens);
    let values = [
        whole.tokens as f64 / whole.limit.max(1) as f64,
        decomposability(&division.parts),
        of_whole(whole.tokens.saturating_sub(largest)),
        of_whole(division.prompts.iter().sum::<u64>().saturating_sub(source_tokens)),
    ];
    // A threshold tuned on the recorded figures must decide as it did there.
    Signals::from_values(values.map(|value| (value * 1e4).round() / 1e4))
}
