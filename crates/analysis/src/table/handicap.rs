//! Why a row's score may be the runner's doing.

/// What happened to a row, beyond its condition and its task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handicap {
    /// `max_output_tokens` left it with no answer.
    CutOff,
    /// That limit cut a reply, and the row still gave an answer.
    Shortened,
    /// It did not fit a context that rtinctl chose.
    DefaultContext,
    /// Its right samples lost the vote by their wordings.
    SplitVote,
    /// It had a reply, was failed by the server, and started again.
    Redrawn,
    /// Its program crashed, or was stopped by one of its limits.
    ProgramFailed,
}

impl Handicap {
    pub const ALL: [Self; 6] =
        [Self::CutOff, Self::Shortened, Self::DefaultContext, Self::SplitVote, Self::Redrawn, Self::ProgramFailed];

    pub fn bit(self) -> u8 {
        1 << self as u8
    }
}
