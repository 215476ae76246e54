//! C5: C4, which may split its task among one level of children. This decides whether it does, and into what parts.

use crate::recursion::{DECISION, NEEDED, SIGNALS, Signals};
use rtin_core::meter::{Reply, Room, Stop};
use rtin_core::metric::Metric;
use rtin_core::model::Message;
use serde_json::Value;

use super::children::Assignment;
use super::{Episode, Split, Turn};
use crate::parts::{Divisible, Part, decomposability, divide};
use crate::prompts::{Handoff, Step};

/// Unsplit, End holds the task, a frame, a packet and its own reply.
const REPLIES_UNSPLIT: u64 = 3;

/// The children that a split would start.
struct Division<'a> {
    parts: Vec<Part<'a>>,
    /// Each one's prompt, in tokens.
    prompts: Vec<u64>,
}

impl Episode<'_> {
    pub(super) async fn size(&self, role: &str, messages: Vec<Message>) -> Result<Room, Stop> {
        self.meter.room_for(role, &messages.into()).await
    }

    pub(super) async fn size_of(&self, turn: Turn<'_>) -> Result<Room, Stop> {
        self.size(turn.role, self.messages(turn)?).await
    }

    pub(super) async fn recursive(&mut self, split: Split) -> Result<Option<Reply>, Stop> {
        let (task, nothing, shelf) = (self.task_text, Handoff::default(), &mut self.shelf());
        let divisible = &Divisible::of(self.brief);
        let outline = &self.tsp.prompts.task_text(&divisible.outline())?;
        let is_divisible = divide(&divisible.pieces, self.tsp.settings.children as usize).len() > 1;
        let unsplit = Turn::new(Step::Packet, task, nothing);
        let mut must_split = is_divisible && !self.size_of(unsplit).await?.fits(REPLIES_UNSPLIT);

        let beginning = |shown| Turn::new(Step::Frame, shown, nothing);
        let mut framed = self.typed_phase(beginning(if must_split { outline } else { task }), shelf).await;
        // A size may be an estimate, which some scripts exceed by far.
        if is_divisible && !must_split && matches!(framed, Err(Stop::ContextOverflow(_))) {
            must_split = true;
            framed = self.typed_phase(beginning(outline), shelf).await;
        }
        let Some(Reply { text: frame, .. }) = &framed? else { return Ok(None) };
        let handoff = Handoff { frame, ..nothing };

        // Beginning's reply has corrected any estimate, so these are on the same scale as the children's sizes.
        let whole = self.size_of(unsplit).await?;
        let bare = self.size_of(Turn::new(Step::Packet, outline, nothing)).await?;
        must_split |= is_divisible && !whole.fits(REPLIES_UNSPLIT);
        let division = self.division(divisible, whole.tokens.saturating_sub(bare.tokens), handoff).await?;
        let can_divide = division.parts.len() > 1;
        let signals = signals(&division, whole, bare);
        let is_chosen = can_divide && (must_split || signals.meet(self.tsp.settings.trigger.thresholds()));
        let recorded = SIGNALS.into_iter().zip(signals.values().map(Metric::Real));
        self.record(recorded.chain([(DECISION, Metric::flag(is_chosen)), (NEEDED, Metric::flag(must_split))]));
        if !is_chosen && split != Split::Forced {
            return self.middle_and_end(Turn::new(Step::Packet, task, handoff), Step::Close, shelf).await;
        }

        // Sources that cannot be divided leave the frame's subtasks, whose children each see everything.
        let (parent, assignments): (&str, _) = match can_divide {
            true => (outline, division.parts.into_iter().map(Assignment::Part).collect()),
            false => (task, self.subtasks().into_iter().map(Assignment::Subtask).collect()),
        };
        let step = if split == Split::Summarised { Step::MergeSummaries } else { Step::Merge };
        let children = &self.run_children(divisible, assignments, Turn::new(step, parent, handoff), shelf).await?;
        let middle = Turn::new(step, parent, Handoff { children, ..handoff });
        self.middle_and_end(middle, Step::CloseMerged, shelf).await
    }

    pub(super) fn record(&mut self, metrics: impl IntoIterator<Item = (&'static str, Metric)>) {
        self.trail.metrics.extend(metrics.into_iter().map(|(name, value)| (name.to_owned(), value)));
    }

    /// Parts of about `part_tokens`, or more and smaller ones if those do not fit. Both kinds of child get the same.
    async fn division<'a>(
        &self,
        divisible: &Divisible<'a>,
        source_tokens: u64,
        handoff: Handoff<'_>,
    ) -> Result<Division<'a>, Stop> {
        let settings = &self.tsp.settings;
        let most = settings.children as usize;
        let mut count = (source_tokens.div_ceil(settings.part_tokens.into()) as usize).clamp(2, most);
        loop {
            let mut division = Division { parts: divide(&divisible.pieces, count), prompts: Vec::new() };
            let mut all_fit = true;
            for part in &division.parts {
                let task = self.tsp.prompts.task_text(&divisible.showing(part))?;
                let room = self.size_of(Turn::new(Step::Child, &task, handoff)).await?;
                all_fit &= room.fits(1);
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
}

/// `whole` is Middle's prompt with the sources, and `bare` without.
fn signals(division: &Division<'_>, whole: Room, bare: Room) -> Signals {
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
