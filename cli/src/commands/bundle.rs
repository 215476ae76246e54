//! `report`, `show`, `tune`, `verify` and `export`: commands that need only a bundle.

use std::io::{self, BufWriter};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rtin_analysis::export::Format;
use rtin_analysis::report::Report;
use rtin_analysis::show::ShownRow;
use rtin_analysis::verify::fingerprint;
use rtin_analysis::{AnalysisError, Bundle};
use rtin_core::text::{counted, grouped};

use crate::args::{self, ExportFormat};
use crate::console::{print, print_json};
use crate::exit::bad_input;

pub fn print_report(bundle: &Bundle, as_json: bool) -> anyhow::Result<()> {
    let report = Report::of(bundle)?;
    Ok(if as_json { print_json(&report) } else { print(report) }?)
}

pub fn report(args: args::Report) -> anyhow::Result<()> {
    print_report(&Bundle::open(&args.bundle)?, args.json.wanted)
}

pub fn show(args: args::ShowRow) -> anyhow::Result<()> {
    let mut row = ShownRow::of(&Bundle::open(&args.bundle)?, &args.row)?;
    row.whole_prompts = args.prompts;
    Ok(if args.json.wanted { print_json(&row.to_json()) } else { print(row) }?)
}

pub fn tune(args: args::Report) -> anyhow::Result<()> {
    let settings = rtin_analysis::recursion::tune::tune(&Bundle::open(&args.bundle)?)?;
    // A study has one such table, so those for other models and budgets are comments.
    let table = |(n, tuned): (usize, _)| ToString::to_string(tuned).replace('\n', if n == 0 { "\n" } else { "\n# " });
    let tables = || format!("\n{}", settings.iter().enumerate().map(table).collect::<Vec<_>>().join("\n"));
    Ok(if args.json.wanted { print_json(&settings) } else { print(tables()) }?)
}

pub fn verify(args: args::Verify) -> anyhow::Result<()> {
    let signer = |key: &String| fingerprint(key, Path::new("")).map_err(|error| bad_input(format!("--trust {error}")));
    let trusted = args.trust.iter().map(signer).collect::<Result<Vec<_>, _>>()?;
    let verified = rtin_analysis::verify::verify(&Bundle::open(&args.bundle)?, &trusted)?;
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
        (ExportFormat::Csv, false) => Format::Csv,
        (ExportFormat::Csv, true) => return Err(bad_input("--transcripts needs --format jsonl")),
    };
    let bundle = Bundle::open(&args.bundle)?;
    let write = |out: &mut dyn io::Write| rtin_analysis::export::export(&bundle, format, BufWriter::new(out));
    match args.to {
        None => Ok(write(&mut io::stdout().lock())?),
        Some(path) if bundle.owns(&path) => {
            Err(bad_input(format!("{} is part of the bundle; choose another --to", path.display())))
        }
        Some(path) if path.exists() && !path.is_file() => {
            Ok(write(&mut fs_err::File::create(path).map_err(bad_input)?)?)
        }
        Some(path) => replace_file(&path, write),
    }
}

/// A failed export leaves an earlier file as it was.
pub fn replace_file(
    path: &Path,
    write: impl FnOnce(&mut dyn io::Write) -> Result<(), AnalysisError>,
) -> anyhow::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let file = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder);
    let mut file = file.map_err(|error| bad_input(format!("cannot write {}: {}", path.display(), error.kind())))?;
    write(&mut file)?;
    file.persist(path)?;
    Ok(())
}

pub fn trace(args: crate::args::Trace) -> anyhow::Result<()> {
    let waterfall = rtin_analysis::waterfall::Waterfall::of(&Bundle::open(&args.bundle)?, &args.row)?;
    Ok(if args.json.wanted { print_json(&waterfall) } else { print(waterfall) }?)
}
