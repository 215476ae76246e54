//! C5's children, and the merge of their work. They run in turn, so only one is live.

use std::collections::VecDeque;

use rtin_core::meter::Stop;
use rtin_core::metric::Metric;
use rtin_core::transcript::Packet;
use serde_json::{Value, json};

use super::typed::Shelf;
use super::{Episode, Turn};
use crate::metrics::{CONSISTENCY, FAILED_CHILDREN, MERGE_CONFLICTS};
use crate::packets::{MERGE, claims_of, merge};
use crate::parts::{Divisible, Part, Piece, divide};
use crate::prompts::{Handoff, Step};
use crate::quotes::locate;

/// Below this a child cannot write a packet, so a merge that has no room is left to the meter to refuse.
const LEAST_CHILD_TOKENS: u64 = 128;
/// What a fetched span shows on each side of its quote.
const SPAN_MARGIN_BYTES: usize = 300;

/// What one child is to do.
pub enum Assignment<'a> {
    Part(Part<'a>),
    /// One of the frame's, with the whole task in view.
    Subtask(String),
}

impl<'a> Assignment<'a> {
    fn pieces(&self) -> &[Piece<'a>] {
        match self {
            Self::Part(pieces) => pieces,
            Self::Subtask(_) => &[],
        }
    }
}

impl Episode<'_> {
    /// Returns their merge, as `middle` is to be shown it.
    pub(super) async fn run_children(
        &mut self,
        divisible: &Divisible<'_>,
        mut waiting: VecDeque<Assignment<'_>>,
        middle: Turn<'_>,
        shelf: &mut Shelf,
    ) -> Result<String, Stop> {
        let room = self.size_of(Turn { step: Step::Merge, ..middle }).await?;
        let first = self.trail.packets.len();
        while let Some(assignment) = waiting.front() {
            // Middle must hold them all, and each grows by about a third as its ids and offsets are added.
            let replies = self.trail.packets.len() - first + waiting.len();
            let share = room.spare.saturating_sub(room.reply) * 3 / 4 / replies as u64;
            let max_tokens = Some(share.clamp(LEAST_CHILD_TOKENS, u32::MAX.into()) as u32);
            match self.run_child(divisible, assignment, Turn { max_tokens, ..middle }, shelf).await {
                Ok(()) => drop(waiting.pop_front()),
                Err(Stop::ContextOverflow(why)) if !assignment.pieces().is_empty() => {
                    waiting = self.divide_finer(&waiting, &why)?;
                }
                Err(stop) => return Err(stop),
            }
        }
        Ok(self.merge_children(first, middle.step == Step::MergeSummaries, shelf))
    }

    /// Adds its packet to the trail: prose under C5-summary, and null if it stayed invalid.
    async fn run_child(
        &mut self,
        divisible: &Divisible<'_>,
        assignment: &Assignment<'_>,
        parent: Turn<'_>,
        shelf: &mut Shelf,
    ) -> Result<(), Stop> {
        let (task, subtask) = match assignment {
            Assignment::Part(part) => (self.tsp.prompts.task_text(&divisible.showing(part))?, ""),
            Assignment::Subtask(subtask) => (self.task_text.to_owned(), subtask.as_str()),
        };
        self.trail.children += 1;
        let cell = format!("child-{}", self.trail.children);
        let step = if parent.step == Step::MergeSummaries { Step::ChildSummary } else { Step::Child };
        let turn = Turn::new(step, &task, Handoff { subtask, ..parent.handoff });
        let turn = Turn { name: &cell, max_tokens: parent.max_tokens, ..turn };
        let own_shelf = &mut Shelf::default();
        if step == Step::ChildSummary {
            let body = self.ask(turn).await?.text.into();
            self.trail.packets.push(Packet { cell, body });
        } else if self.typed_phase(turn, own_shelf).await?.is_none() {
            self.trail.packets.push(Packet { cell, body: Value::Null });
        } else if let Some(packet) = self.trail.packets.last_mut() {
            place_quotes(&mut packet.body, assignment.pieces());
        }
        shelf.items.append(&mut own_shelf.items);
        Ok(())
    }

    /// After a part that was too long: what is still unread, in twice as many parts or as many as may yet start.
    fn divide_finer<'a>(&self, unread: &VecDeque<Assignment<'a>>, why: &str) -> Result<VecDeque<Assignment<'a>>, Stop> {
        let most = self.tsp.settings.children;
        let count = (2 * unread.len()).min(most.saturating_sub(self.trail.children) as usize);
        let pieces: Vec<_> = unread.iter().flat_map(Assignment::pieces).copied().collect();
        let parts = divide(&pieces, count);
        if parts.len() <= unread.len() {
            let advice = format!("the task cannot be divided more finely with `protocol.children` = {most}");
            return Err(Stop::ContextOverflow(format!("{why}; {advice}")));
        }
        Ok(parts.into_iter().map(Assignment::Part).collect())
    }

    /// The children's packets are those of the trail from `first` on.
    fn merge_children(&mut self, first: usize, is_prose: bool, shelf: &mut Shelf) -> String {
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
        merged.shown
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

/// Moves each quote's span into the part that the child read, since the same words may also stand earlier.
fn place_quotes(packet: &mut Value, part: &[Piece<'_>]) {
    let span_of = |citation: &Value| {
        let quote = citation["quote"].as_str()?;
        part.iter().filter(|piece| citation["source"] == piece.id).find_map(|piece| {
            locate(piece.text, quote).next().map(|place| json!([piece.start + place.start, piece.start + place.end]))
        })
    };
    for claim in packet.get_mut("claims").and_then(Value::as_array_mut).into_iter().flatten() {
        for citation in claim.get_mut("evidence").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(span) = span_of(citation) {
                citation["span"] = span;
            }
        }
    }
}
