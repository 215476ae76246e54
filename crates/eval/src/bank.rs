//! Scores each of a row's samples, and picks the one that stands for the row.

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use rtin_core::bank::{self, SampleScore};
use rtin_core::meter::Stop;
use rtin_core::metric::{self, Metric};
use rtin_core::model::Finish;
use rtin_core::transcript::{SampleRecord, Transcript};
use serde_json::json;

use crate::vote::{self, Ballot, Vote};
use crate::{Sample, Score};

/// Scoring may wait on a judge or a sandbox.
const SCORED_AT_ONCE: usize = 8;

/// One task with its scorer.
#[async_trait]
pub trait Grader: Send + Sync {
    /// Must not read the key.
    fn ballot(&self, sample: &Sample) -> Option<Ballot>;
    async fn score(&self, sample: &Sample) -> Result<Score, Stop>;
}

pub struct Graded {
    pub score: Score,
    /// The position of the sample that was chosen.
    pub winner: Option<usize>,
}

pub fn sample_of(record: &SampleRecord) -> Sample {
    Sample {
        is_cut_off: record.is_cut_off,
        packets: record.packets.clone(),
        ..Sample::whole(record.text.clone().unwrap_or_default())
    }
}

/// A stored row's samples. A transcript that lists none had one, or is of a release that kept only the winner.
pub fn stored_samples(transcript: &Transcript) -> Vec<SampleRecord> {
    if !transcript.samples.is_empty() {
        return transcript.samples.clone();
    }
    let replies = transcript.calls.iter().filter_map(|call| call.completion.as_ref());
    let finishes: Vec<_> =
        replies.filter(|reply| Some(&reply.text) == transcript.output.as_ref()).map(|reply| reply.finish).collect();
    let is_cut_off = !finishes.is_empty() && !finishes.contains(&Finish::Stop);
    vec![SampleRecord {
        text: transcript.output.clone(),
        is_cut_off,
        packets: transcript.packets.clone(),
        ..SampleRecord::default()
    }]
}

fn votes_of(records: &[SampleRecord], ballots: &[Option<Ballot>]) -> Vec<Vote> {
    let mut votes = Vec::new();
    for (position, (record, ballot)) in records.iter().zip(ballots).enumerate() {
        // Samples with no answer do not agree.
        let first = ballots.iter().position(|other| ballot.is_some() && other == ballot).unwrap_or(position);
        votes.push(Vote { rank: vote::rank(ballot.as_ref(), record.is_cut_off, record.merit), answer: first as u32 });
    }
    votes
}

/// Lists a row's samples in its score. Where `winner` won by a vote alone, it also records whether they could change
/// the answer. This reads the key, and comes after the choice.
pub fn add_to(score: &mut Score, samples: &[SampleScore], winner: Option<usize>) {
    score.details.insert(bank::DETAIL.to_owned(), json!(samples));
    let Some(winner) = winner else { return };
    let votes = &Vec::from_iter(samples.iter().map(|sample| Vote { rank: sample.rank, answer: sample.answer }));
    let (count, rank) = (vote::count(votes[winner], votes), votes[winner].rank);
    let right = samples.iter().filter(|sample| sample.rank == rank && sample.passed == Some(true)).count();
    let is_split = !score.passed() && right > count;
    let is_unheard = count == 1 && right > 1;
    let idle = if is_split || is_unheard {
        samples.iter().map(SampleScore::tokens).sum::<u64>() - samples[winner].tokens()
    } else {
        0
    };
    score.set(metric::IDLE_TOKENS, Metric::Count(idle));
    score.set(metric::SPLIT_VOTE_RATE, Metric::flag(is_split));
}

pub async fn grade(grader: &dyn Grader, records: &[SampleRecord]) -> Result<Graded, Stop> {
    let samples: Vec<_> = records.iter().map(sample_of).collect();
    let ballots: Vec<_> = records
        .iter()
        .zip(&samples)
        .map(|(record, sample)| record.text.as_ref().and_then(|_| grader.ballot(sample)))
        .collect();
    let votes = votes_of(records, &ballots);
    let replied: Vec<usize> = (0..records.len()).filter(|position| records[*position].text.is_some()).collect();
    let winner = vote::winner(&Vec::from_iter(replied.iter().map(|position| votes[*position])))
        .map(|position| replied[position]);

    // A reply that was drawn twice is scored once.
    let is_same = |a: &Sample, b: &Sample| (&a.text, a.is_cut_off, &a.packets) == (&b.text, b.is_cut_off, &b.packets);
    let first_of = |sample: &Sample| samples.iter().position(|other| is_same(sample, other)).unwrap_or(0);
    let distinct: Vec<usize> =
        (0..samples.len()).filter(|position| first_of(&samples[*position]) == *position).collect();
    let scoring: Vec<_> = distinct.iter().map(|position| grader.score(&samples[*position])).collect();
    let scores: Vec<Score> = stream::iter(scoring).buffered(SCORED_AT_ONCE).try_collect().await?;
    let score_of = |position: usize| &scores[distinct.partition_point(|first| *first < first_of(&samples[position]))];

    let mut score = if records.is_empty() {
        grader.score(&Sample::default()).await?
    } else {
        score_of(winner.unwrap_or(0)).clone()
    };
    let unreadable = replied.iter().filter(|position| ballots[**position].is_none()).count();
    score.set(metric::UNPARSABLE_RATE, Metric::share(unreadable, replied.len()));
    if records.len() > 1 {
        let mut listed = Vec::new();
        for (position, (record, Vote { rank, answer })) in records.iter().zip(votes.iter().copied()).enumerate() {
            let passed =
                score_of(position).metrics.get(metric::PASSED).and_then(Metric::count).map(|passed| passed == 1);
            listed.push(SampleScore { passed, rank, answer, drawing: record.drawing, choosing: record.choosing });
        }
        add_to(&mut score, &listed, records.iter().all(|record| record.merit == 0).then_some(winner.unwrap_or(0)));
    }
    Ok(Graded { score, winner })
}
