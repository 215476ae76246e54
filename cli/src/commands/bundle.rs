//! The commands that only read bundles.

use std::io::{self, BufWriter, IsTerminal};
use std::path::Path;

use rtin_analysis::bundle::LEDGER;
use rtin_analysis::export::Format;
use rtin_analysis::page::Page;
use rtin_analysis::receipt::CheckStatus;
use rtin_analysis::receipt::RECEIPT_FILES;
use rtin_analysis::report::Report;
use rtin_analysis::show::ShownRow;
use rtin_analysis::stored::Stored;
use rtin_analysis::verify::fingerprint;
use rtin_analysis::{AnalysisError, Bundle};
use rtin_core::text::{counted, grouped};
use rtin_suite::command::{Out, replace_file};

use crate::args::{self, ExportFormat};
use crate::suites;
use rtin_suite::command::bad_input;
use rtin_suite::console::{print, print_json, say};

const PAGE: &str = "report.html";
const RECORDS_CHECK: u32 = 8;

pub fn print_report(report: &Report, as_json: bool) -> io::Result<()> {
    if as_json { print_json(report) } else { print(report) }
}

pub fn report(args: args::PrintReport) -> anyhow::Result<()> {
    let bundle = Bundle::open(&args.report.bundle, suites::analysers())?;
    // A gate must not pass on rows that someone changed.
    if args.gate.is_on && bundle.has_receipt() {
        rtin_analysis::verify::verify(&bundle, &[])?;
    }
    let page = Page::of(&bundle)?;
    let path = args.html.clone().flatten().unwrap_or_else(|| bundle.path(PAGE));
    let write = || write_to(&bundle, Some(&path), |out| page.write(BufWriter::new(out)));
    let printed = if args.html.is_some() {
        write()?;
        if path.is_file() { print(path.display()) } else { Ok(()) }
    } else {
        let printed = print_report(&page.report, args.report.json.wanted);
        match (!args.no_html).then(write) {
            None => {}
            Some(Ok(())) => say(format_args!("The page is {}. Open it in a browser.", path.display())),
            // Someone else's bundle may be read-only.
            Some(Err(error)) => tracing::warn!("the page was not written: {error}; --html FILE writes it elsewhere"),
        }
        printed
    };
    args.gate.check(&page.report)?;
    if args.gate.is_on && !bundle.has_receipt() {
        anyhow::bail!("the gate fails: the bundle has no receipt; the command that made it finishes it");
    }
    Ok(printed?)
}

pub fn compare(args: args::Compare) -> anyhow::Result<()> {
    let compared = rtin_analysis::compare::compare(
        &Bundle::open(&args.a, suites::analysers())?,
        &Bundle::open(&args.b, suites::analysers())?,
    )?;
    Ok(if args.json.wanted { print_json(&compared) } else { print(compared) }?)
}

/// Into a folder that is new or empty.
pub fn copy_bundle(bundle: &Bundle, to: &Path) -> anyhow::Result<()> {
    rtin_analysis::verify::verify(bundle, &[])?;
    if to.exists() && !to.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(bad_input(format!("{} is not an empty folder; choose another", to.display())));
    }
    fs_err::create_dir_all(to.join(LEDGER)).map_err(bad_input)?;
    let segments = bundle.store().file_names()?.into_iter().map(|name| format!("{LEDGER}/{name}"));
    for name in segments.chain(RECEIPT_FILES.map(str::to_owned)) {
        fs_err::copy(bundle.path(&name), to.join(name))?;
    }
    Ok(())
}

pub fn publish(args: args::Publish) -> anyhow::Result<()> {
    let bundle = Bundle::open(&args.bundle, suites::analysers())?;
    let refuse = |why: String| anyhow::anyhow!("nothing was published, since {why}");
    let rows = rtin_analysis::verify::verify(&bundle, &[]).map_err(|error| refuse(error.to_string()))?.rows;
    if rows.missing > 0 {
        return Err(refuse(format!(
            "{} of {} are missing; `rtinctl retry` reopens them",
            grouped(rows.missing),
            counted(rows.planned(), "row")
        )));
    }
    if let Some(place) = Stored::open(&bundle)?.stored_secret()? {
        return Err(refuse(format!(
            "{place} seems to hold a secret; replace that secret, name its variable in `secrets`, and run the study again"
        )));
    }
    let checks = Report::of(&bundle)?.invalid_conditions_checked;
    if let Some(check) =
        checks.iter().find(|check| check.number == RECORDS_CHECK && check.status == CheckStatus::Tripped)
    {
        return Err(refuse(format!("records are missing: {}", check.detail)));
    }
    copy_bundle(&bundle, &args.to)?;
    let copy = Bundle::at(&args.to, suites::analysers());
    for (name, format) in [("rows.jsonl", Format::Jsonl { transcripts: false }), ("rows.csv", Format::Csv)] {
        replace_file(&copy.path(name), |out| rtin_analysis::export::export(&copy, format, BufWriter::new(out)))?;
    }
    // The page comes last, so that it never stands without its rows.
    replace_file(&copy.path(PAGE), |out| Page::of(&copy)?.write(BufWriter::new(out)))?;
    Ok(print(copy.path(PAGE).display())?)
}

pub fn show(args: args::ShowRow) -> anyhow::Result<()> {
    let mut row = ShownRow::of(&Bundle::open(&args.bundle, suites::analysers())?, &args.row)?;
    row.whole_prompts = args.prompts;
    Ok(if args.json.wanted { print_json(&row.to_json()) } else { print(row) }?)
}

pub fn verify(args: args::Verify) -> anyhow::Result<()> {
    let signer = |key: &String| fingerprint(key, Path::new("")).map_err(|error| bad_input(format!("--trust {error}")));
    let trusted = args.trust.iter().map(signer).collect::<Result<Vec<_>, _>>()?;
    let verified = rtin_analysis::verify::verify(&Bundle::open(&args.bundle, suites::analysers())?, &trusted)?;
    if args.json.wanted {
        return Ok(print_json(&verified)?);
    }
    let rows = verified.rows;
    let verdict =
        if verified.signer_checked { "intact, signed by a trusted key" } else { "intact, signer not checked" };
    let figures = match verified.recomputed {
        true => "every figure recomputed from the rows",
        false => {
            "row counts recomputed; means, intervals and verdicts were not, since another analysis version made them"
        }
    };
    Ok(print(format_args!(
        "{verdict}\nsigner   {}\nrun      {}, {}\nrows     {} planned, {} error, {} missing, in {}\nreceipt  {}, {figures}",
        verified.signer,
        verified.run_id,
        verified.result_state,
        grouped(rows.planned()),
        grouped(rows.error),
        grouped(rows.missing),
        counted(verified.segments, "segment"),
        verified.receipt_digest,
    ))?)
}

pub fn export(args: args::Export) -> anyhow::Result<()> {
    let format = match (args.format, args.transcripts) {
        (ExportFormat::Jsonl, transcripts) => Format::Jsonl { transcripts },
        (_, true) => return Err(bad_input("--transcripts needs --format jsonl")),
        (ExportFormat::Csv, _) => Format::Csv,
        (ExportFormat::Parquet, _) if args.to.is_none() && io::stdout().is_terminal() => {
            return Err(bad_input("Parquet is not text; name a file with --to"));
        }
        (ExportFormat::Parquet, _) => Format::Parquet,
        (ExportFormat::Inspect, _) => Format::Inspect,
        (ExportFormat::Markdown, _) => Format::Markdown,
        (ExportFormat::Latex, _) => Format::Latex,
        (ExportFormat::Junit, _) => Format::Junit,
    };
    let bundle = Bundle::open(&args.bundle, suites::analysers())?;
    write_to(&bundle, args.to.as_deref(), |out| rtin_analysis::export::export(&bundle, format, BufWriter::new(out)))
}

/// With no path, to stdout.
fn write_to(
    bundle: &Bundle,
    path: Option<&Path>,
    write: impl FnOnce(Out<'_>) -> Result<(), AnalysisError>,
) -> anyhow::Result<()> {
    match path {
        None => Ok(write(&mut io::stdout())?),
        Some(path) if bundle.owns(path) => {
            Err(bad_input(format!("{} is part of the bundle; choose another file", path.display())))
        }
        Some(path) if path.exists() && !path.is_file() => {
            Ok(write(&mut fs_err::File::create(path).map_err(bad_input)?)?)
        }
        Some(path) => replace_file(path, write),
    }
}

pub fn trace(args: crate::args::Trace) -> anyhow::Result<()> {
    let waterfall =
        rtin_analysis::waterfall::Waterfall::of(&Bundle::open(&args.bundle, suites::analysers())?, &args.row)?;
    Ok(if args.json.wanted { print_json(&waterfall) } else { print(waterfall) }?)
}

/// After an amendment.
pub fn warn_of_stale_files(bundle: &Bundle) {
    for name in [PAGE, "rows.jsonl", "rows.csv"].into_iter().filter(|name| bundle.path(name).exists()) {
        tracing::warn!("{} is from before this change; write or publish it again", bundle.path(name).display());
    }
}
