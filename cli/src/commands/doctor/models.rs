//! The checks of a configuration's runtimes and models.

use rtin_core::manifest::Need;
use rtin_core::pin::{Pin, lacks};
use rtin_core::study::{NamedModel, RuntimeKind};
use rtin_core::text::{grouped, sized};
use rtin_runtime::inspect::{self, Fit};
use rtin_worker::device::Node;

use super::{Check, Status};
use crate::models::{Wanted, blame};
use crate::progress;

async fn runtime(wanted: &Wanted<'_>, named: &NamedModel) -> anyhow::Result<Check> {
    let (runtime, name) = (&named.table.runtime, &named.name);
    let (kind, blame) = (runtime.kind.name(), |error| blame(wanted.file, named, error));
    if runtime.launches() {
        let program = inspect::find_program(runtime, wanted.file.folder()).map_err(blame)?;
        return Ok(Check::ok("runtime", format!("{name}: {kind} is {}", program.display())));
    }
    if matches!(runtime.kind, RuntimeKind::Embedded | RuntimeKind::Fixture | RuntimeKind::Recorded) {
        return Ok(Check::ok("runtime", format!("{name}: {kind} is built in")));
    }
    Ok(match inspect::lists_model(&named.table).await.map_err(blame)? {
        Some(false) => {
            let found = format!("{name}: the {kind} server answers, and does not list {}", named.table.id);
            Check::with_fix("runtime", Status::Warning, found, "set `id` to a name in its /v1/models")
        }
        _ => Check::ok("runtime", format!("{name}: the {kind} server answers")),
    })
}

async fn fit(wanted: &Wanted<'_>, named: &NamedModel, node: &mut Node) -> anyhow::Result<Check> {
    let (runtime, name) = (&named.table.runtime, &named.name);
    let (_, placement) = wanted.place(named, 0, node)?;
    if runtime.kind != RuntimeKind::Embedded && !runtime.launches() {
        return Ok(Check::ok("model fit", format!("{name}: this worker does not load it")));
    }
    let inspected = inspect::fit(&named.table, wanted.file.folder(), &placement, &progress::downloads()).await;
    let Fit { memory, cache_bytes } = inspected.map_err(|error| blame(wanted.file, named, error))?;
    let (memory, cache_bytes) = match memory {
        Ok(memory) => (memory, cache_bytes.unwrap_or(0)),
        Err(lack) => {
            let is_needed = wanted.spec(named).needs.contains(&Need::MemoryFigures) && runtime.file.is_none();
            let fix = match runtime.file {
                Some(_) => "pass --start to download it and check the rest".to_owned(),
                None => format!("for a memory budget, state `weights` and `kv_per_token` under [{}.memory]", named.key),
            };
            let status = if is_needed { Status::Failed } else { Status::Warning };
            return Ok(Check::with_fix("model fit", status, format!("{name}: {lack}"), fix));
        }
    };
    let needed = memory.resident_bytes().saturating_add(cache_bytes);
    let needs = format!(
        "{name}: {} of weights, {} of overhead and {} of cache ({} bytes a token)",
        sized(memory.weights_bytes),
        sized(memory.overhead_bytes),
        sized(cache_bytes),
        grouped(memory.most_kv_bytes_per_token())
    );
    let on_gpus = placement.usable_bytes(runtime).map(|bytes| (bytes, "usable on its GPUs"));
    Ok(match on_gpus.or_else(|| Some((rtin_worker::available_memory()?, "free on the host"))) {
        Some((room, place)) if needed > room => {
            let fix = "use a smaller or quantized model, or lower `context_tokens` or `slots`";
            Check::with_fix(
                "model fit",
                Status::Failed,
                format!("{needs} do not fit in the {} {place}", sized(room)),
                fix,
            )
        }
        Some((room, place)) => Check::ok("model fit", format!("{needs} fit in the {} {place}", sized(room))),
        None => Check::ok("model fit", needs),
    })
}

fn started(name: &str, pin: &Pin) -> Vec<Check> {
    let digests = [("weights", pin.weights), ("tokenizer", pin.tokenizer), ("chat_template", pin.chat_template)];
    let digests = digests.into_iter().filter_map(|(field, digest)| Some((field, digest?.to_string())));
    let fields = pin.runtime_version.clone().map(|version| ("runtime_version", version)).into_iter().chain(digests);
    let lines: String = fields.map(|(field, value)| format!("\n{field} = {value:?}")).collect();
    let fixes = [
        (lacks::SCHEMAS, "update the server, or set constrain = \"nothing\" under [protocol]"),
        (
            lacks::TOOLS,
            "for calling = \"native\", it needs a chat template with tools, and on vLLM or SGLang a `tool_parser`",
        ),
    ];
    let lack = |(setting, fix)| {
        Some(Check::with_fix("probe", Status::Warning, format!("{name}: {}", pin.settings.get(setting)?), fix))
    };
    let of_pin = Check::ok("pin", format!("{name}: {}{lines}", pin.assurance.name()));
    [of_pin].into_iter().chain(fixes.into_iter().filter_map(lack)).collect()
}

pub async fn check(wanted: &Wanted<'_>, is_to_start: bool) -> Vec<Check> {
    let failed = |check| move |error| Check::of_error(check, Status::Failed, error);
    let (mut checks, mut node) = (Vec::new(), Node::default());
    for named in wanted.distinct() {
        checks.push(runtime(wanted, named).await.unwrap_or_else(failed("runtime")));
        checks.push(fit(wanted, named, &mut node).await.unwrap_or_else(failed("model fit")));
    }
    drop(node);
    if is_to_start && checks.iter().all(|check| check.status != Status::Failed) {
        match wanted.open().await {
            Ok(opened) => {
                checks.extend(opened.by_name.iter().flat_map(|(name, model)| started(name, model.pin())));
                opened.close().await;
            }
            Err(error) => checks.push(failed("start")(error)),
        }
    }
    checks
}
