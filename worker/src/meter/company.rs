//! A program's calls run side by side only while the row's limits hold them all at their largest. Otherwise they take
//! turns, so that no limit depends on their timing.

use rtin_core::meter::{Call, Meter};
use rtin_core::model::PromptSize;

use super::{RowMeter, ServedModel};

/// One call's place among those under way.
pub(super) struct Place<'m, 'a> {
    meter: &'m RowMeter<'a>,
    kv_bytes: u64,
}

impl Drop for Place<'_, '_> {
    fn drop(&mut self) {
        let mut account = self.meter.account();
        account.calls_under_way -= 1;
        account.kv_bytes_under_way -= self.kv_bytes;
        self.meter.call_ended.notify_waiters();
    }
}

impl<'a> RowMeter<'a> {
    /// The call must be admitted before anything else is awaited.
    pub(super) async fn place_for(&self, call: &Call, served: ServedModel<'a>, size: PromptSize) -> Place<'_, 'a> {
        let output = u64::from(call.max_tokens.unwrap_or(u32::MAX).min(served.spec.max_output_tokens));
        // An estimate may be low by a third.
        let prompt = if let PromptSize::Exact(tokens) = size { tokens } else { size.likely() + size.likely() / 3 };
        let kv_bytes = served.memory().map_or(0, |memory| memory.kv_bytes(prompt + output));
        loop {
            let (ended, spent) = (self.call_ended.notified(), self.spent());
            {
                let mut account = self.account();
                let held = self
                    .resident_bytes()
                    .unwrap_or(0)
                    .saturating_add(account.kv_bytes_under_way)
                    .saturating_add(kv_bytes);
                let fits = self.row.budget.is_none_or(|budget| {
                    let needs = [
                        (budget.total_tokens, spent.tokens + prompt + output),
                        (budget.output_tokens, spent.output_tokens + output),
                        (budget.peak_memory_bytes, held),
                    ];
                    needs.into_iter().all(|(most, needed)| most.is_none_or(|most| needed <= most))
                });
                if fits || account.calls_under_way == 0 {
                    account.calls_under_way += 1;
                    account.kv_bytes_under_way += kv_bytes;
                    return Place { meter: self, kv_bytes };
                }
            }
            ended.await;
        }
    }
}
