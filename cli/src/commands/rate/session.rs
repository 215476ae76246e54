//! One rater's items. Ratings wait in a journal outside the bundle, and enter the ledger together.

use std::collections::HashSet;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use rtin_analysis::blinding::{self, MOST_LEVELS};
use rtin_analysis::rating::{self, Item};
use rtin_analysis::stored::Stored;
use rtin_analysis::{Bundle, sealing};
use rtin_core::Digest;
use rtin_core::keys::SecretKey;
use rtin_core::study::from_table;
use rtin_core::text::counted;
use rtin_ledger::files::write_durably;
use rtin_ledger::note::{Note, Rating, Rubric};
use rtin_planner::TomlFile;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::args::Rate;
use crate::settings;
use rtin_suite::command::bad_input;

const NAME_CHARS: usize = 100;
const COMMENT_CHARS: usize = 4000;

#[derive(Deserialize)]
pub struct Given {
    position: usize,
    score: u32,
    #[serde(default)]
    note: String,
}

pub struct RatingSession {
    bundle: Bundle,
    key: SecretKey,
    rater: String,
    rubric: Rubric,
    /// The rubric enters the ledger before the first rating is taken.
    is_frozen: bool,
    items: Vec<Item>,
    rated: HashSet<u32>,
    journal: PathBuf,
    pending: Vec<Rating>,
    committed: u64,
}

fn read_rubric(path: &Path) -> anyhow::Result<Rubric> {
    let file = TomlFile::read(path)?;
    let rubric: Rubric = from_table(&file.table, "").map_err(|error| file.locate(error))?;
    if rubric.question.trim().is_empty() {
        return Err(file.error_at("question", "it is empty".to_owned()).into());
    }
    let distinct: HashSet<_> =
        rubric.scale.iter().map(|label| label.trim()).filter(|label| !label.is_empty()).collect();
    if !(2..=MOST_LEVELS).contains(&distinct.len()) || distinct.len() < rubric.scale.len() {
        return Err(file
            .error_at("scale", format!("it needs from 2 to {MOST_LEVELS} different labels, worst first"))
            .into());
    }
    Ok(rubric)
}

fn usual_rubric() -> Rubric {
    let scale = ["Wrong or no use", "Partly right", "Right"].map(str::to_owned).into();
    Rubric { question: "How well does the answer do what the task asks?".into(), scale, guidance: None, sample: None }
}

/// The rubric and the sample that the first rating froze, or else those that are asked for. A rater who could choose the
/// sample afterwards could stop at a result that pleases.
fn settle_rubric(stored: &Stored, args: &Rate) -> anyhow::Result<Rubric> {
    let given = args.rubric.as_deref().map(read_rubric).transpose()?;
    let all_tasks = NonZeroU32::new(stored.task_count());
    let asked = args.sample.or(given.as_ref().and_then(|given| given.sample)).min(all_tasks);
    let Some(frozen) = blinding::rubric(stored.notes()) else {
        return Ok(Rubric { sample: asked.or(all_tasks), ..given.unwrap_or_else(usual_rubric) });
    };
    if given.is_some_and(|given| Rubric { sample: frozen.sample, ..given } != *frozen) {
        return Err(bad_input("the run's rubric is frozen, and this one differs; leave --rubric out"));
    }
    if let Some((tasks, _)) = frozen.sample.zip(asked).filter(|(tasks, asked)| tasks != asked) {
        let tasks = counted(tasks.get().into(), "task");
        return Err(bad_input(format!("the first rating froze the sample at {tasks}; leave --sample out")));
    }
    Ok(Rubric { sample: frozen.sample.or(asked), ..frozen.clone() })
}

impl RatingSession {
    pub fn open(bundle: Bundle, args: &Rate) -> anyhow::Result<Self> {
        let rater = args.rater.trim().to_owned();
        if !(1..=NAME_CHARS).contains(&rater.chars().count()) {
            return Err(bad_input(format!("--rater needs a name of at most {NAME_CHARS} characters")));
        }
        let key = settings::signer()?;
        sealing::ready_to_amend(&bundle, &key)?;
        let stored = Stored::open(&bundle)?;
        let rubric = settle_rubric(&stored, args)?;
        let items = rating::items(&stored, &rater, rubric.sample.map(NonZeroU32::get))?;
        if items.is_empty() {
            return Err(bad_input("the run has no completed row to rate"));
        }
        let is_frozen = blinding::rubric(stored.notes()).is_some();
        let folder = settings::state_folder()?.join("ratings");
        fs_err::create_dir_all(&folder)?;
        let wording = json!(Rubric { sample: None, ..rubric.clone() }).to_string();
        let journal = folder.join(Digest::of_parts([stored.state().run_id(), &rater, &wording]).hex());
        let mut pending: Vec<Rating> =
            if journal.exists() { serde_json::from_slice(&fs_err::read(&journal)?)? } else { Vec::new() };
        let own = blinding::ratings(stored.notes()).into_iter().filter(|rating| rating.rater == rater);
        let mut rated: HashSet<_> = own.map(|rating| rating.row).collect();
        pending.retain(|rating| rated.insert(rating.row));
        Ok(Self { bundle, key, rater, rubric, is_frozen, items, rated, journal, pending, committed: 0 })
    }

    fn position(&self) -> Option<usize> {
        self.items.iter().position(|item| !self.rated.contains(&item.row))
    }

    /// All that the browser is sent. An item goes by its place in this rater's order, never by its row.
    pub fn next(&self) -> Value {
        let item = |position: usize| {
            let Item { task, requirements, targets, answer, .. } = &self.items[position];
            json!({"position": position, "task": task, "requirements": requirements, "targets": targets, "answer": answer})
        };
        json!({
            "question": self.rubric.question,
            "scale": self.rubric.scale,
            "guidance": self.rubric.guidance,
            "done": self.items.iter().filter(|item| self.rated.contains(&item.row)).count(),
            "total": self.items.len(),
            "can_undo": !self.pending.is_empty(),
            "item": self.position().map(item),
        })
    }

    pub fn rate(&mut self, Given { position, score, note }: Given) -> anyhow::Result<()> {
        ensure!(self.position() == Some(position), "This is not the answer that is due. Reload the page.");
        ensure!((1..=self.rubric.scale.len()).contains(&(score as usize)), "The score is not on the scale.");
        ensure!(note.chars().count() <= COMMENT_CHARS, "A note has at most {COMMENT_CHARS} characters.");
        if !self.is_frozen {
            sealing::amend(&self.bundle, vec![Note::Rubric(self.rubric.clone())], Vec::new(), &self.key)?;
            self.is_frozen = true;
        }
        let Item { row, answer, .. } = &self.items[position];
        let rating = Rating {
            rater: self.rater.clone(),
            row: *row,
            score,
            comment: note,
            shown: answer.clone(),
            at: jiff::Timestamp::now(),
        };
        write_durably(&self.journal, &serde_json::to_vec(&self.pending.iter().chain([&rating]).collect::<Vec<_>>())?)?;
        self.rated.insert(*row);
        self.pending.push(rating);
        Ok(())
    }

    /// Takes back the last rating that has yet to enter the ledger. Its answer is then due again, with its note.
    pub fn undo(&mut self) -> anyhow::Result<Value> {
        let (last, earlier) = self.pending.split_last().context("There is no rating to take back.")?;
        write_durably(&self.journal, &serde_json::to_vec(earlier)?)?;
        let undone = json!({"score": last.score, "note": last.comment});
        self.rated.remove(&last.row);
        self.pending.pop();
        let mut state = self.next();
        state["undone"] = undone;
        Ok(state)
    }

    pub fn commit(&mut self) -> anyhow::Result<String> {
        if !self.pending.is_empty() {
            sealing::amend(
                &self.bundle,
                self.pending.iter().cloned().map(Note::Rated).collect(),
                Vec::new(),
                &self.key,
            )?;
            self.committed += std::mem::take(&mut self.pending).len() as u64;
            fs_err::remove_file(&self.journal)?;
            crate::commands::bundle::warn_of_stale_files(&self.bundle);
        }
        Ok(format!("{} entered the ledger.", counted(self.committed, "rating")))
    }
}
