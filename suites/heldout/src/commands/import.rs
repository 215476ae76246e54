//! `corpus import`: writes a corpus's folder, and prints each thing that had to be decided.

use std::collections::BTreeMap;

use crate::corpus::Effect;
use crate::import::{self, Format, Imported, Note, Request};
use crate::plan::{TASKS_FILE, TOOLS_FILE};
use rtin_core::text::{counted, grouped};
use serde::Serialize;

use super::args::{Import, ImportFormat};
use rtin_suite::command::bad_input;
use rtin_suite::command::replace_file;
use rtin_suite::console::{print_json_lines, say, warn_of};

fn rule(note: &Note) -> &'static str {
    match note {
        Note::MergedTool { .. } => "Tools that came again with the same name and definition, and are kept once",
        Note::RenamedTool { .. } => "Name clashes, where each later definition became NAME__2, NAME__3 and so on",
        Note::NoEffect { .. } => "Tools with no destructive flag (set one with --destructive, --read-only or --write)",
        Note::DroppedKeyword { .. } => "Keywords that are not valid JSON Schema, which are left out",
        Note::ChangedEffect { .. } => "Tools whose declared effect a pattern overrode",
        Note::RenamedTask { .. } => "Repeated ids, where each later task became ID__2 and so on",
        Note::RepeatedQuestion { .. } => {
            "Repeated questions, which are kept and count with the first as one task in intervals"
        }
        Note::BlankQuestion { .. } => "Blank questions, which are left out",
        Note::ArgumentsUnchecked { .. } => "Tasks that take any valid arguments, for want of --answers",
        Note::GoldDoesNotRun { .. } => "Tasks whose listed answer breaks the tool's own schema, which are kept",
    }
}

fn json_lines(lines: &[impl Serialize]) -> serde_json::Result<String> {
    lines.iter().map(|line| Ok(serde_json::to_string(line)? + "\n")).collect()
}

pub fn import(args: Import) -> anyhow::Result<()> {
    let format = match args.from {
        ImportFormat::Bfcl if args.tasks.is_some() => {
            return Err(bad_input("BFCL's files are the tasks; remove --tasks"));
        }
        ImportFormat::Bfcl => Format::Bfcl,
        _ if !args.answers.is_empty() => {
            return Err(bad_input("--answers goes with --from bfcl; for your own tasks, use --tasks"));
        }
        ImportFormat::Openai | ImportFormat::Mcp => Format::ToolList,
        ImportFormat::Openapi => Format::OpenApi,
    };
    let effects =
        [(args.read_only, Effect::Read), (args.destructive, Effect::Destructive), (args.write, Effect::Write)];
    let effects = effects
        .into_iter()
        .flat_map(|(patterns, effect)| patterns.into_iter().map(move |pattern| (pattern, effect)))
        .collect();
    let request = Request { format, files: args.files, answers: args.answers, tasks: args.tasks, effects };
    let Imported { catalog, tasks, notes, warnings } = import::import(&request)?;
    warn_of(&warnings);

    let mut files = vec![
        (args.out.join(TOOLS_FILE), json_lines(catalog.tools())?),
        (args.out.join(TASKS_FILE), json_lines(&tasks)?),
    ];
    // The user's own task file may be the one in the folder already.
    let own_tasks = request.tasks.and_then(|file| file.canonicalize().ok());
    files.retain(|(path, text)| !text.is_empty() && (own_tasks.is_none() || path.canonicalize().ok() != own_tasks));
    let differs = |(path, text): &&(_, String)| std::fs::read(path).is_ok_and(|found| found != text.as_bytes());
    if let Some((path, _)) = files.iter().find(differs).filter(|_| !args.replace) {
        return Err(bad_input(format!(
            "{} holds something else; add --replace, or choose another --out",
            path.display()
        )));
    }
    fs_err::create_dir_all(&args.out).map_err(bad_input)?;
    files.iter().try_for_each(|(path, text)| replace_file(path, |file| Ok(file.write_all(text.as_bytes())?)))?;

    say(format_args!(
        "Imported {} and {} into {}.",
        counted(catalog.tools().len() as u64, "tool"),
        counted(tasks.len() as u64, "task"),
        args.out.display()
    ));
    let mut counts = BTreeMap::<_, u64>::new();
    notes.iter().for_each(|note| *counts.entry(rule(note)).or_default() += 1);
    counts.into_iter().for_each(|(rule, count)| say(format_args!("{rule}: {}.", grouped(count))));
    if format == Format::Bfcl {
        say(
            "BFCL's gold assumes each question's own few functions. In a larger catalog another may serve as well, so pass rates are not BFCL's scores.",
        );
    } else if !args.out.join(TASKS_FILE).exists() {
        say(format_args!(
            r#"Now write {}, with lines such as {{"query": "…", "routes": ["…"]}}."#,
            args.out.join(TASKS_FILE).display()
        ));
    }
    Ok(print_json_lines(notes)?)
}
