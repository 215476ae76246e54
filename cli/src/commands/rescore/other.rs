//! The scorer that `rescore --scorer` names, with its judge if it has one.

use std::path::Path;

use rtin_core::manifest::{Layout, judge_of};
use rtin_core::study::worker_models;
use rtin_eval::scorers::Scorers;
use rtin_ledger::note::OtherScorer;
use rtin_planner::{TomlFile, scoring};
use rtin_suite::command::bad_input;
use rtin_worker::Judge;
use serde_json::{Map, Value};

use crate::models::{Hosting, Opened, Wanted};
use crate::settings;

pub struct Other {
    pub noted: OtherScorer,
    scorers: Scorers,
    pub judge: Option<Judge>,
    opened: Opened,
    _account: tempfile::TempDir,
}

pub fn read_file(named: &str) -> anyhow::Result<TomlFile> {
    if ["judge", "command"].contains(&named) {
        return Err(rtin_suite::command::bad_input(format!(
            "the `{named}` scorer has settings; pass --scorer a file with its [scorer] table"
        )));
    }
    Ok(match named.contains(['.', '/']) {
        true => TomlFile::read(Path::new(named))?,
        false => TomlFile::parse(Path::new("--scorer"), format!("scorer.kind = {}", toml::Value::from(named)))?,
    })
}

impl Other {
    pub async fn open(file: &TomlFile, layout: &Layout) -> anyhow::Result<Self> {
        let stated = file.table.get("scorer").and_then(|table| serde_json::to_value(table).ok());
        let Some(Value::Object(mut table)) = stated else {
            return Err(file.error_at("scorer", "the file has no [scorer] table").into());
        };
        scoring::embed_files(file, &mut table)?;
        let scorers = Scorers::new(&table).map_err(|error| file.locate(error))?;
        let labels = scoring::read_labels(file, &table, layout, true)?.into_iter().collect();
        table.shift_remove("labels");

        let (mut opened, mut judge, account) = (Opened::default(), None, tempfile::tempdir()?);
        if let Some(name) = judge_of(&table) {
            let mut only_models = file.table.clone();
            only_models.retain(|key, _| ["model", "models"].contains(&key));
            let mut models = worker_models(&only_models).map_err(|error| file.locate(error))?;
            models.retain(|model| model.name == name);
            let named = models
                .first()
                .ok_or_else(|| file.error_at("scorer.model", format!("the file has no [models.{name}]")))?;
            let logs = settings::state_folder()?.join("logs").join("judge");
            opened = Wanted {
                file,
                models: &models,
                specs: &[],
                workers: 1,
                logs,
                waits_for_sidecar: false,
                is_patient: false,
            }
            .open()
            .await?;
            let Hosting { models: hosted, monitor } = opened.host(1, account.path(), &Default::default())?;
            judge = Some(Judge::new(named.table.frozen(name, None), hosted.into_iter().flatten().collect(), monitor));
        }
        let noted = OtherScorer { table, labels, judge: judge.as_ref().and_then(Judge::pin).cloned() };
        Ok(Self { noted, scorers, judge, opened, _account: account })
    }

    /// The task's line, with this scorer in place of its own.
    pub fn task(&self, line: &str) -> anyhow::Result<String> {
        let mut task: Map<String, Value> = serde_json::from_str(line)?;
        let id = task.get("id").cloned().unwrap_or_default();
        if task.insert("match".into(), self.scorers.default_kind.into()).is_none() {
            return Err(bad_input(format!("task {id} is scored by its suite's protocol, and takes no other scorer")));
        }
        if let Ok(ordinary) = rtin_eval::task::from_fields(task.clone()) {
            self.scorers
                .check(&ordinary)
                .map_err(|error| bad_input(format!("this scorer cannot score task {id}: {error}")))?;
        }
        Ok(Value::Object(task).to_string())
    }

    pub async fn close(self) {
        self.opened.close().await;
    }
}
