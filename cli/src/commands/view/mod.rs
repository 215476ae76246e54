//! `view`: a run's page on loopback, written again as the run goes on.

mod source;

use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Bytes;
use axum::routing::get;
use rtin_analysis::page::Page;
use rtin_analysis::report::Report;
use rtin_analysis::{AnalysisError, Bundle};
use rtin_core::metric;
use rtin_ledger::Store;
use rtin_suite::console::say;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::watch;

use self::source::Source;
use crate::args::View;
use crate::loopback::{HTML, JSON, Site, respond};
use crate::signals;

const LEAST_PAUSE: Duration = Duration::from_secs(1);
/// The pause is this many times the work, so that watching a large run takes little from it.
const PAUSE_FOR_WORK: u32 = 4;
const MOST_STEPS: usize = 400;

/// The main estimate, when so many tasks had ended.
#[derive(Clone, Serialize)]
struct Step {
    tasks: u32,
    estimate: f64,
    ci_low: Option<f64>,
    ci_high: Option<f64>,
}

/// What the page asks for each second. It fetches itself again when `version` changes.
#[derive(Clone, Default, Serialize)]
struct Snapshot {
    #[serde(skip)]
    page: Bytes,
    version: String,
    metric: String,
    history: Vec<Step>,
    notes: Vec<String>,
    workers: Option<Vec<Value>>,
}

/// Of the first hypothesis, or else of the first comparison, or else of the only condition. Also gives its metric.
fn main_estimate(report: &Report) -> Option<(&str, Step)> {
    let findings = &report.findings;
    if let Some(primary) = findings.hypotheses.first() {
        let claim = &primary.hypothesis;
        let tasks = findings.comparison(|pair| pair.is_subject_of(claim), &claim.metric)?.n;
        return Some((
            &claim.metric,
            Step { tasks, estimate: primary.estimate?, ci_low: primary.ci_low, ci_high: primary.ci_high },
        ));
    }
    let step = if findings.views.is_empty() {
        let passed = findings.conditions.first()?.metrics.get(metric::PASSED)?;
        Step { tasks: passed.n, estimate: passed.mean?, ci_low: passed.ci_low, ci_high: passed.ci_high }
    } else {
        let found = findings.comparison(|_| true, metric::PASSED)?;
        Step { tasks: found.n, estimate: found.estimate, ci_low: found.ci_low, ci_high: found.ci_high }
    };
    Some((metric::PASSED, step))
}

impl Snapshot {
    /// Writes the page again, if the bundle has changed.
    fn catch_up(mut self, bundle: &Bundle) -> Result<Self, AnalysisError> {
        let head = if bundle.has_ledger() { bundle.store().list()?.pop() } else { None };
        let Some(head) = head else { return Ok(self) };
        let version = format!("{}-{}", head.digest.short(), bundle.has_receipt());
        if version == self.version {
            return Ok(self);
        }
        let (mut page, mut html) = (Page::of(bundle)?, Vec::new());
        page.version = Some(version.clone());
        page.write(&mut html)?;
        if let Some((metric, step)) = main_estimate(&page.report) {
            self.history.retain(|earlier| earlier.tasks < step.tasks);
            if self.history.len() >= MOST_STEPS {
                self.history = self.history.into_iter().step_by(2).collect();
            }
            self.history.push(step);
            self.metric = metric.to_owned();
        }
        Ok(Self { page: html.into(), version, ..self })
    }
}

async fn next_snapshot(source: &mut Source, last: Snapshot) -> anyhow::Result<Snapshot> {
    let (news, bundle) = (source.update().await?, source.bundle.clone());
    let snapshot = tokio::task::spawn_blocking(move || last.catch_up(&bundle)).await??;
    Ok(Snapshot { notes: news.notes, workers: news.workers, ..snapshot })
}

async fn first_snapshot(source: &mut Source) -> anyhow::Result<Snapshot> {
    let mut snapshot = next_snapshot(source, Snapshot::default()).await?;
    if snapshot.page.is_empty() {
        say(format_args!("Waiting for a run to begin in {}.", source.bundle.folder().display()));
    }
    while snapshot.page.is_empty() {
        tokio::time::sleep(LEAST_PAUSE).await;
        snapshot = next_snapshot(source, snapshot).await?;
    }
    Ok(snapshot)
}

/// A failure, such as a coordinator that is away, leaves the last page up, and says so on it.
async fn keep_up(source: &mut Source, latest: &watch::Sender<Snapshot>) {
    loop {
        let (began, last) = (Instant::now(), latest.borrow().clone());
        let pause = match next_snapshot(source, last).await {
            Ok(snapshot) => {
                latest.send_replace(snapshot);
                began.elapsed() * PAUSE_FOR_WORK
            }
            Err(error) => {
                latest.send_modify(|last| last.notes = vec![format!("These figures may be out of date: {error}.")]);
                LEAST_PAUSE
            }
        };
        tokio::time::sleep(pause.max(LEAST_PAUSE)).await;
    }
}

pub async fn view(args: View) -> anyhow::Result<()> {
    let (mut source, site) = (Source::open(&args).await?, Site::bind(args.port).await?);
    let stop = signals::stop_token()?;
    let Some(first) = stop.run_until_cancelled(first_snapshot(&mut source)).await else { return Ok(()) };
    let (latest, for_page) = watch::channel(first?);
    let for_status = for_page.clone();
    let page = async move || respond(HTML, for_page.borrow().page.clone());
    let status = async move || respond(JSON, serde_json::json!(*for_status.borrow()).to_string());
    let routes = Router::new().route(&site.path(""), get(page)).route(&site.path("status"), get(status));
    site.print_address()?;
    say("Open that address. The page follows the run until Ctrl-C, which leaves the run as it is.");
    tokio::select! {
        served = site.serve(routes, stop) => served?,
        () = keep_up(&mut source, &latest) => {}
    }
    Ok(())
}
