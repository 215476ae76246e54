//! The tokens that a catalog of tools adds to a row's prompts.

use rtin_core::meter::{Call, Stop};
use rtin_core::metric;
use rtin_core::model::{PromptSize, Usage};

use super::{RowMeter, ServedModel};

/// A prompt that a condition wanted to send.
pub(super) struct Offer {
    size: u64,
    without_catalog: Option<u64>,
    is_answered: bool,
    /// The server's count, or `size` while there is none.
    input: u64,
}

impl Offer {
    pub fn answered(&mut self, usage: Option<Usage>) {
        self.is_answered = true;
        self.input = usage.map_or(self.size, |usage| usage.input_tokens);
    }

    /// Exact with a tokenizer. With estimates, it is the catalog's estimated share of the server's count.
    fn schema_tokens(&self) -> u64 {
        let added = self.size.saturating_sub(self.without_catalog.unwrap_or(self.size));
        (added as f64 * self.input as f64 / self.size.max(1) as f64).round() as u64
    }
}

impl<'a> RowMeter<'a> {
    /// Notes the call before it is admitted, and returns its place among the offers.
    pub(super) async fn offer(&self, call: &Call, served: ServedModel<'a>, size: PromptSize) -> Result<usize, Stop> {
        let mut offer = Offer { size: size.likely(), without_catalog: None, is_answered: false, input: size.likely() };
        if let Some(bare) = &call.without_catalog {
            let size = self.size(served, bare, call.schema.as_deref()).await?;
            offer.without_catalog = Some(size.likely());
        }
        let mut account = self.account();
        account.offers.push(offer);
        Ok(account.offers.len() - 1)
    }
}

/// Nothing for a row that has no catalog.
pub(super) fn counts(offers: &[Offer]) -> [(&'static str, Option<u64>); 3] {
    let has_catalog = offers.iter().any(|offer| offer.without_catalog.is_some());
    let sum = |tokens: fn(&Offer) -> u64| has_catalog.then(|| offers.iter().map(tokens).fold(0, u64::saturating_add));
    [
        (metric::SCHEMA_TOKENS, sum(|offer| if offer.is_answered { offer.schema_tokens() } else { 0 })),
        (metric::OFFERED_SCHEMA_TOKENS, sum(Offer::schema_tokens)),
        (metric::OFFERED_INPUT_TOKENS, sum(|offer| offer.input)),
    ]
}
