//! The highest of a series of readings since any earlier one, without keeping them all.

#[derive(Default)]
pub struct Peaks {
    /// Numbered readings, each higher than every later one.
    standing: Vec<(u64, u64)>,
    latest: u64,
}

impl Peaks {
    /// Returns the reading's number.
    pub fn push(&mut self, reading: u64) -> u64 {
        self.latest += 1;
        self.standing.truncate(self.standing.partition_point(|(_, earlier)| *earlier > reading));
        self.standing.push((self.latest, reading));
        self.latest
    }

    pub fn latest(&self) -> u64 {
        self.latest
    }

    /// From the reading with this number on.
    pub fn since(&self, number: u64) -> Option<u64> {
        self.standing
            .get(self.standing.partition_point(|(taken_at, _)| *taken_at < number))
            .map(|(_, reading)| *reading)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_earlier_peak_does_not_count() {
        let mut peaks = Peaks::default();
        assert_eq!(peaks.since(0), None);
        let numbers = [5, 9, 2, 7, 7, 1].map(|reading| peaks.push(reading));
        assert_eq!(numbers.map(|number| peaks.since(number).unwrap()), [9, 9, 7, 7, 7, 1]);
    }
}
