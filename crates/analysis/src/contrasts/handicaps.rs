//! Rows whose score may be the runner's doing, and how many more of them one side has than the other.

use crate::table::{Handicap, Table};

/// The rows that one side has with a handicap, beyond as many as the other side has.
pub struct Excess {
    pub handicap: Handicap,
    /// 0 for the condition, and 1 for the baseline.
    pub side: usize,
    pub rows: Vec<u32>,
}

/// `sides` are the arms of a condition and of its baseline.
pub fn excesses(table: &Table, sides: [&[usize]; 2]) -> Vec<Excess> {
    let has_failed = |row: u32| table.verdict(row) != Some(1.0);
    let mut excesses = Vec::new();
    for handicap in Handicap::ALL {
        // A row that passed lost nothing, unless passing is what a second draw gave it.
        let is_in_doubt =
            |row: u32| table.has_handicap(row, handicap) && (handicap == Handicap::Redrawn || has_failed(row));
        let struck =
            sides.map(|arms| table.rows_of_arms(arms).filter(|row| table.has_handicap(*row, handicap)).count());
        let in_doubt = sides.map(|arms| table.rows_of_arms(arms).filter(|row| is_in_doubt(*row)).count());
        let side = usize::from(in_doubt[1] > in_doubt[0]);
        let mut count = in_doubt[side] - in_doubt[1 - side];
        // Where both sides' replies are shortened alike, the side that is wrong more often is not cut off more often.
        if handicap == Handicap::Shortened {
            count = count.min(struck[side].saturating_sub(struck[1 - side]));
        }
        if count == 0 {
            continue;
        }
        let pairs = table.rows_of_arms(sides[side]).zip(table.rows_of_arms(sides[1 - side]));
        let unpaired: Vec<u32> =
            pairs.filter(|(row, other)| is_in_doubt(*row) && !is_in_doubt(*other)).map(|(row, _)| row).collect();
        let rows = (0..count).map(|n| unpaired[n * unpaired.len() / count]).collect();
        excesses.push(Excess { handicap, side, rows });
    }
    excesses
}
