//! The agent: one episode, from the request to its closing. It is given the request's text and an executor to call,
//! so no gold can reach a prompt.

mod action;
mod fill;
mod phases;
mod program;
mod tool_loop;
mod unparsed;
mod view;

use std::collections::BTreeSet;

use rtin_core::meter::{Call, Meter, Reply, Stop};

pub use self::action::Closing;
pub use self::fill::{Samples, draw};
pub use self::view::{Supply, View};
use super::Heldout;
use super::executor::Executor;

/// Counts over one episode.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Replies that had a form to follow.
    pub replies_read: u64,
    pub unparsable: u64,
    pub repairs: u64,
    pub escalations: u64,
    pub children: u64,
}

pub struct Episode<'a> {
    suite: &'a Heldout,
    meter: &'a dyn Meter,
    request: &'a str,
    sample: u32,
    /// Children draw on the same turns.
    turns_left: u32,
    pub executor: Executor<'a>,
    pub view: View<'a>,
    /// The tools of every prompt that the model answered.
    pub shown: BTreeSet<usize>,
    /// `None` when the turns or the repairs ran out first.
    pub closing: Option<Closing>,
    /// A program may go on after a prompt that did not fit.
    pub has_overflowed: bool,
    pub tally: Tally,
}

impl<'a> Episode<'a> {
    pub fn new(
        suite: &'a Heldout,
        meter: &'a dyn Meter,
        request: &'a str,
        executor: Executor<'a>,
        view: View<'a>,
    ) -> Self {
        let (turns_left, shown, tally) = (suite.settings.turns, BTreeSet::new(), Tally::default());
        Self {
            suite,
            meter,
            request,
            sample: 0,
            turns_left,
            executor,
            view,
            shown,
            closing: None,
            has_overflowed: false,
            tally,
        }
    }

    async fn call(&self, call: Call) -> Result<Reply, Stop> {
        self.meter.call(call).await.map(action::without_special_tokens)
    }

    fn count_reply(&mut self, parsed: bool) {
        self.tally.replies_read += 1;
        self.tally.unparsable += u64::from(!parsed);
    }
}
