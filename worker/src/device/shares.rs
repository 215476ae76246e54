//! Shares one device's time and energy among the rows that have calls on it.
//!
//! At each moment the device belongs in equal parts to the calls in flight. Its energy counter moves in steps, and each
//! step is divided by those parts, in whole millijoules that add up to the step.

use std::collections::BTreeMap;
use std::time::Duration;

pub const RESET: &str = "the GPU's energy counter was reset during the row";
pub const NO_COUNTER: &str = "the GPU gave no energy reading";
pub const STILL: &str = "the GPU's energy counter did not move";

#[derive(Clone, Copy, Default)]
struct Share {
    calls: u32,
    nanoseconds: u128,
    /// The part of them since the counter last moved.
    unsettled: u128,
    millijoules: u64,
    doubt: Option<&'static str>,
}

#[derive(Default)]
pub struct Shares {
    /// Times are since any one moment.
    clock: Duration,
    counter: Option<u64>,
    rows: BTreeMap<u64, Share>,
}

impl Shares {
    fn advance(&mut self, now: Duration) {
        let passed = now.saturating_sub(self.clock).as_nanos();
        self.clock = self.clock.max(now);
        let calls: u128 = self.rows.values().map(|share| u128::from(share.calls)).sum();
        for share in self.rows.values_mut().filter(|share| share.calls > 0) {
            let portion = passed * u128::from(share.calls) / calls;
            share.nanoseconds += portion;
            share.unsettled += portion;
        }
    }

    pub fn on_call_began(&mut self, row: u64, now: Duration) {
        self.advance(now);
        self.rows.entry(row).or_default().calls += 1;
    }

    pub fn on_call_ended(&mut self, row: u64, now: Duration) {
        self.advance(now);
        self.rows.entry(row).and_modify(|share| share.calls -= 1);
    }

    /// `doubt` keeps a reading from counting.
    pub fn on_counter(&mut self, reading: Option<u64>, doubt: Option<&'static str>, now: Duration) {
        self.advance(now);
        let step = match (std::mem::replace(&mut self.counter, reading).zip(reading), doubt) {
            (_, Some(doubt)) => Err(doubt),
            (None, _) => Err(NO_COUNTER),
            (Some((before, after)), _) if after == before => return,
            (Some((before, after)), _) => after.checked_sub(before).ok_or(RESET),
        };
        let mut weight: u128 = self.rows.values().map(|share| share.unsettled).sum();
        let mut left = step.unwrap_or(0);
        for share in self.rows.values_mut().filter(|share| share.unsettled > 0) {
            let portion = (u128::from(left) * share.unsettled / weight) as u64;
            (left, weight) = (left - portion, weight - share.unsettled);
            share.millijoules = share.millijoules.saturating_add(portion);
            (share.unsettled, share.doubt) = (0, share.doubt.or(step.err()));
        }
    }

    pub fn is_settled(&self, row: u64) -> bool {
        self.rows.get(&row).is_none_or(|share| share.unsettled == 0)
    }

    /// Forgets the row, and returns its time and its millijoules.
    pub fn take(&mut self, row: u64) -> (Duration, Result<u64, &'static str>) {
        let share = self.rows.remove(&row).unwrap_or_default();
        let doubt = share.doubt.or((share.unsettled > 0).then_some(STILL));
        (Duration::from_nanos(share.nanoseconds as u64), doubt.map_or(Ok(share.millijoules), Err))
    }
}

#[cfg(test)]
mod tests {
    use rand_chacha::ChaCha8Rng;
    use rand_chacha::rand_core::{Rng, SeedableRng};

    use super::*;

    fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    #[test]
    fn a_step_goes_to_those_who_ran_since_the_last_and_idle_energy_to_nobody() {
        let mut shares = Shares::default();
        shares.on_counter(Some(0), None, at(0));
        shares.on_counter(Some(500), None, at(1));
        shares.on_call_began(1, at(1));
        shares.on_call_began(2, at(3));
        shares.on_call_ended(1, at(5));
        shares.on_call_ended(2, at(5));
        shares.on_counter(Some(500), None, at(5));
        assert!(!shares.is_settled(1));
        shares.on_counter(Some(900), None, at(6));
        assert_eq!([1, 2].map(|row| shares.take(row)), [(at(3), Ok(300)), (at(1), Ok(100))]);
    }

    #[test]
    fn a_reset_or_a_still_counter_is_unknown_and_not_zero() {
        for (reading, reason) in [(Some(3), RESET), (Some(900), STILL), (None, NO_COUNTER)] {
            let mut shares = Shares::default();
            shares.on_counter(Some(900), None, at(0));
            shares.on_call_began(1, at(0));
            shares.on_call_ended(1, at(1));
            shares.on_counter(reading, None, at(2));
            assert_eq!(shares.take(1), (at(1), Err(reason)));
        }
    }

    #[test]
    fn shares_add_up_to_the_counter() {
        for seed in 0..50 {
            let mut random = ChaCha8Rng::seed_from_u64(seed);
            let (mut shares, mut now, mut counter, mut calls) = (Shares::default(), Duration::ZERO, 0, Vec::new());
            shares.on_counter(Some(0), None, now);
            shares.on_call_began(0, now);
            for _ in 0..300 {
                now += Duration::from_micros(1 + random.next_u64() % 9999);
                match random.next_u64() % 3 {
                    0 => shares.on_call_began(*calls.push_mut(random.next_u64() % 20), now),
                    1 if !calls.is_empty() => {
                        shares.on_call_ended(calls.swap_remove(random.next_u64() as usize % calls.len()), now)
                    }
                    _ => {
                        counter += random.next_u64() % 3 * (random.next_u64() % 7919);
                        shares.on_counter(Some(counter), None, now);
                    }
                }
            }
            shares.on_counter(Some(counter + 1), None, now + at(1));
            let taken: Vec<_> = (0..20).map(|row| shares.take(row)).collect();
            assert_eq!(taken.iter().map(|(_, energy)| energy.unwrap()).sum::<u64>(), counter + 1);
            assert!((now + at(1) - taken.iter().map(|(time, _)| *time).sum::<Duration>()).as_micros() < 10);
        }
    }
}
