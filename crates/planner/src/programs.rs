//! Reads the study's own programs, with their files.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rtin_core::limits;
use rtin_core::program::{Program, TASK_FILE, blob_name};
use rtin_core::sandbox::{File, Limits, Tree, is_tree_path};
use rtin_core::study::{ProgramTable, Study, from_table};
use rtin_core::text::{self, grouped};
use walkdir::{DirEntry, WalkDir};

use crate::input::{InputError, TomlFile};
use crate::leaks::{Keys, LEAK_ADVICE};

/// A worker starts many at once, and they share its cores.
const SECONDS: u32 = 600;

/// The blob of each condition that is a program, by the blob's name. None may hold `keys`, or the task file.
pub fn freeze(
    file: &TomlFile,
    study: &Study,
    task_file: Option<&Path>,
    keys: Option<&Keys>,
) -> Result<BTreeMap<String, Vec<u8>>, InputError> {
    let mut blobs = BTreeMap::new();
    for condition in &study.conditions {
        let Some(table) = study.programs.get(condition.solver()) else { continue };
        let (label, key) = (&condition.name, format!("programs.{}", condition.solver()));
        if condition.solver.is_none() {
            return Err(file.error_at(key, "the default solver has this name; choose another"));
        }
        let program = read(file, &key, table, task_file)?;
        if let Some((place, name)) = program.stored_secret() {
            let problem = format!(
                "{name} seems to hold a secret, and a bundle stores the whole program; export the value on the worker, \
                 and list the variable's name in `secrets`"
            );
            return Err(file.error_at(format!("{key}.{place}"), problem));
        }
        if let Some(leak) = keys.and_then(|keys| keys.leak_in(&whole_text(&program))) {
            return Err(file.error_at(format!("{key}.files"), format!("{leak}; {LEAK_ADVICE}")));
        }
        blobs.insert(blob_name(label), serde_json::to_vec(&program).map_err(|error| file.unwritable(error))?);
    }
    Ok(blobs)
}

/// All that a program is given besides its task.
fn whole_text(program: &Program) -> String {
    let mut parts = program.command.clone();
    parts.extend(program.environment.values().cloned());
    for content in program.files.values() {
        parts.push(text::decode(&content.bytes().unwrap_or_default()).into_owned());
    }
    parts.join("\n")
}

fn read(file: &TomlFile, key: &str, table: &ProgramTable, task_file: Option<&Path>) -> Result<Program, InputError> {
    let refuse = |name: &str, problem: String| Err(file.error_at(format!("{key}.{name}"), problem));
    let Some(first) = table.command.first().filter(|first| !first.is_empty() && !first.contains(' ')) else {
        return refuse("command", "list the program and each argument apart, as in [\"python3\", \"agent.py\"]".into());
    };
    if !(1..=limits::PROGRAM_CALLS).contains(&table.max_calls()) {
        return refuse("max_calls", format!("must be from 1 to {}", limits::PROGRAM_CALLS));
    }
    let is_set_by_worker =
        |name: &&String| ["OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL"].contains(&name.as_str());
    if let Some(name) = table.environment.keys().chain(&table.secrets).find(is_set_by_worker) {
        return refuse(
            &format!("environment.{name}"),
            "the worker sets it, to reach the study's model; remove it".into(),
        );
    }
    let mut stated = table.limits.clone();
    stated.entry("seconds").or_insert(SECONDS.into());
    let limits: Limits = from_table(&stated, &format!("{key}.limits")).map_err(|error| file.locate(error))?;
    if let Some((name, problem)) = limits.objection() {
        return refuse(&format!("limits.{name}"), problem);
    }

    let files = read_files(file, key, &table.files, task_file)?;
    let is_in_tree = first.contains('/') && !first.starts_with('/');
    if is_in_tree && !files.get(first.trim_start_matches("./")).is_some_and(File::is_executable) {
        return refuse("command", format!("{first} must be among `files`, and executable"));
    }
    Ok(Program {
        command: table.command.clone(),
        environment: table.environment.clone(),
        secrets: table.secrets.clone(),
        limits,
        files,
    })
}

/// The files and folders that the table at `key` lists.
pub(crate) fn read_files(
    file: &TomlFile,
    key: &str,
    names: &[String],
    task_file: Option<&Path>,
) -> Result<Tree, InputError> {
    let (mut files, mut room) = (Tree::new(), limits::PROGRAM_BYTES as u64);
    for (n, name) in names.iter().enumerate() {
        let key = format!("{key}.files[{n}]");
        let name = name.trim_start_matches("./").trim_end_matches('/');
        if !is_tree_path(name) {
            return Err(file.error_at(key, "name a file or folder below the study's own, such as \"agent.py\""));
        }
        let root = file.existing(&key, name)?;
        add_files(&root, name, task_file, &mut files, &mut room).map_err(|problem| file.error_at(key, problem))?;
    }
    Ok(files)
}

/// Hidden files hold secrets, and caches would change the digest from one run to the next.
fn is_wanted(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.depth() == 0 || !(name.starts_with('.') || name.ends_with('~') || name == "__pycache__")
}

fn add_files(
    root: &Path,
    name: &str,
    task_file: Option<&Path>,
    files: &mut Tree,
    room: &mut u64,
) -> Result<(), String> {
    for entry in WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_wanted) {
        let entry = entry.map_err(|error| error.to_string())?;
        if !entry.file_type().is_file() {
            continue;
        }
        let unreadable = |error: std::io::Error| format!("{} cannot be read: {error}", entry.path().display());
        let below = entry.path().strip_prefix(root).ok().and_then(Path::to_str);
        let path = below.map(|below| format!("{name}/{below}").trim_end_matches('/').to_owned());
        let Some(path) = path.filter(|path| is_tree_path(path) && path != TASK_FILE) else {
            return Err(format!("{} has a name that a program's file cannot have", entry.path().display()));
        };
        let about = entry.path().metadata().map_err(unreadable)?;
        *room = room.checked_sub(about.len()).ok_or_else(|| {
            let most = grouped(limits::PROGRAM_BYTES as u64);
            format!("the files are over the limit of {most} bytes; install libraries on the worker instead")
        })?;
        let bytes = std::fs::read(entry.path()).map_err(unreadable)?;
        let is_copy_of = |other: &Path| {
            other.metadata().is_ok_and(|other| other.len() == about.len())
                && std::fs::read(other).is_ok_and(|other| other == bytes)
        };
        if task_file.is_some_and(is_copy_of) {
            return Err(format!("{path} is the task file, or a copy of it, which holds the answers; leave it out"));
        }
        files.insert(path, File::new(bytes, about.permissions().mode() & 0o100 != 0));
    }
    Ok(())
}
