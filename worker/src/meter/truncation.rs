//! Notices a server that cuts long prompts without saying so, where no tokenizer is at hand to count them.
//!
//! Such a server reports the same count for every prompt that it cuts. When a count looks like that, the prompt is sent
//! again with more text before it. A count that does not grow shows the cut.

use std::collections::HashMap;

use rtin_core::model::{Prompt, Request};

/// No server's context is smaller.
pub const SMALLEST_CONTEXT: u64 = 1000;
/// How far a template's own tokens may move a count from the context's size.
const TEMPLATE_TOKENS: u64 = 8;
const PADDING_WORDS: u64 = 128;
/// A server that has passed so many probes is trusted.
const MOST_PROBES: usize = 32;

/// What one server has reported so far.
#[derive(Default)]
pub struct PromptCounts {
    /// The highest count, and our estimate of the prompt that had it.
    highest: (u64, u64),
    /// Whether a probe at this count found the prompt cut.
    probed: HashMap<u64, bool>,
}

pub enum Count {
    Whole,
    Cut,
    Suspect,
}

fn is_round(tokens: u64) -> bool {
    [500, 512].iter().any(|unit| (tokens + TEMPLATE_TOKENS) % unit <= 2 * TEMPLATE_TOKENS)
}

impl PromptCounts {
    pub fn judge(&mut self, reported: u64, estimated: u64, max_tokens: u32) -> Count {
        let (highest, its_estimate) = self.highest;
        if reported > highest {
            self.highest = (reported, estimated);
        }
        match self.probed.get(&reported) {
            Some(true) => return Count::Cut,
            None if reported >= SMALLEST_CONTEXT && self.probed.len() < MOST_PROBES => {}
            _ => return Count::Whole,
        }
        let is_context = is_round(reported) || is_round(reported + u64::from(max_tokens));
        let is_ceiling = reported == highest && 50 * estimated.abs_diff(its_estimate) > estimated;
        let is_short = |tenths: u64| 10 * reported < tenths * estimated;
        let is_suspect = is_ceiling || is_short(7) || (is_context && (reported >= highest || is_short(9)));
        if is_suspect { Count::Suspect } else { Count::Whole }
    }

    /// `padded` is the count of the probe, if the server gave one. Returns whether the prompt was cut.
    pub fn on_probe(&mut self, reported: u64, padded: Option<u64>) -> bool {
        let is_cut = padded.is_some_and(|padded| padded < reported + PADDING_WORDS / 4);
        self.probed.insert(reported, is_cut);
        is_cut
    }
}

/// The same request with a longer prompt, and the shortest reply.
pub fn probe_for(request: &Request) -> Request {
    let Prompt { mut messages, tools } = request.prompt.clone();
    if let Some(last) = messages.last_mut() {
        last.content.insert_str(0, &"filler ".repeat(PADDING_WORDS as usize));
    }
    Request { prompt: Prompt { messages, tools }, max_tokens: 1, ..request.clone() }
}
