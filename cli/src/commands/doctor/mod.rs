//! `doctor`: what would keep this machine from running a study, and how to mend it.

mod machine;
mod models;

use anyhow::bail;
use rtin_core::study::worker_models;
use rtin_core::text::counted;
use rtin_planner::{Draft, Purpose, TomlFile};
use rtin_worker::device::Node;
use serde::Serialize;

use crate::args::Doctor;
use crate::models::Wanted;
use crate::settings;
use crate::suites;
use rtin_suite::console::{print, print_json};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// Some studies cannot run here, or some figures will be null.
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Check {
    check: &'static str,
    status: Status,
    found: String,
    fix: Option<String>,
}

impl Check {
    fn ok(check: &'static str, found: impl ToString) -> Self {
        Self { check, status: Status::Ok, found: found.to_string(), fix: None }
    }

    fn with_fix(check: &'static str, status: Status, found: impl ToString, fix: impl ToString) -> Self {
        Self { check, status, found: found.to_string(), fix: Some(fix.to_string()) }
    }

    /// An error's message has its fix after the first semicolon.
    fn of_error(check: &'static str, status: Status, error: impl ToString) -> Self {
        let message = error.to_string();
        match message.split_once("; ") {
            Some((found, fix)) => Self::with_fix(check, status, found, fix),
            None => Self { check, status, found: message, fix: None },
        }
    }

    fn lines(&self) -> String {
        let status = match self.status {
            Status::Ok => "ok",
            Status::Warning => "warning",
            Status::Failed => "FAILED",
        };
        let indented = |text: &str| text.replace('\n', &format!("\n{:22}", ""));
        let fix = self.fix.as_ref().map_or(String::new(), |fix| indented(&format!("\nTo mend: {fix}")));
        format!("{status:9}{:13}{}{fix}\n", self.check, indented(&self.found))
    }
}

pub async fn doctor(args: Doctor) -> anyhow::Result<()> {
    let file = args.config.as_deref().map(TomlFile::read).transpose()?;
    let named = file
        .iter()
        .map(|file| worker_models(&file.table).map_err(|error| file.locate(error)))
        .next()
        .transpose()?
        .unwrap_or_default();
    // A worker's file may be a study whose tasks lie on another machine.
    let study = args.config.as_deref().and_then(|path| Draft::read(path, Purpose::Run, suites::planners()).ok());

    let mut checks = machine::gpus(&Node::default(), &named);
    if let Some(file) = &file {
        let specs = study.as_ref().map_or(&[][..], |study| &study.layout().manifest().models);
        let logs = settings::state_folder()?.join("logs/doctor");
        let wanted =
            Wanted { file, models: &named, specs, workers: 1, logs, waits_for_sidecar: false, is_patient: false };
        checks.extend(models::check(&wanted, args.start).await);
    }
    checks.push(machine::sandbox().await?);
    checks.push(machine::coordinator(&args.query.address).await?);

    let failed = checks.iter().filter(|check| check.status == Status::Failed).count();
    match args.query.json.wanted {
        true => print_json(&serde_json::json!({"ok": failed == 0, "checks": checks}))?,
        false => print(checks.iter().map(Check::lines).collect::<String>())?,
    }
    if failed > 0 {
        bail!("{} failed", counted(failed as u64, "check"));
    }
    Ok(())
}
