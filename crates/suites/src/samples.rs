//! What both suites need to fill a budget with samples.

use rtin_core::budget::Budget;
use rtin_core::meter::Spent;

/// With fewer, the earliest sample wins every vote.
pub const FEWEST_FOR_A_VOTE: usize = 3;

/// Whether the budget has room for a sample that costs `next`. One that cannot finish is not begun, since its tokens
/// would buy nothing. Nor is one that makes no call, which would never use the budget up.
pub fn has_room(budget: &Budget, spent: Spent, next: Spent) -> bool {
    next.invocations > 0
        && budget.total_tokens.is_none_or(|most| spent.tokens.saturating_add(next.tokens) <= most)
        && budget.model_invocations.is_none_or(|most| spent.invocations + next.invocations <= most)
}
