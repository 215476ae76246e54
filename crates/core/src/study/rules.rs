//! Rules on a study's values that its types cannot state.

use super::{BudgetTable, NamedModel, RuntimeKind, RuntimeTable, Study, StudyError};
use crate::budget::Spend;
use crate::limits;

fn require(holds: bool, key: impl Into<String>, problem: impl Into<String>) -> Result<(), StudyError> {
    if holds { Ok(()) } else { Err(StudyError::at(key, problem)) }
}

fn check_name(key: String, name: &str) -> Result<(), StudyError> {
    let usable =
        !name.trim().is_empty() && name.chars().count() <= limits::NAME_CHARS && !name.contains(char::is_control);
    require(usable, key, format!("give a name of 1 to {} characters on one line", limits::NAME_CHARS))
}

pub(super) fn check_study(study: &Study) -> Result<(), StudyError> {
    check_name("name".into(), &study.name)?;
    require(!study.conditions.is_empty(), "conditions", "name at least one, such as [\"C0\"]")?;
    for (n, condition) in study.conditions.iter().enumerate() {
        let problem = format!("{condition} is listed twice; to run it again, set `repeats`");
        require(!study.conditions[..n].contains(condition), format!("conditions[{n}]"), problem)?;
    }
    require(study.repeats > 0, "repeats", "must be 1 or more")?;
    require(study.tasks.limit != Some(0), "tasks.limit", "must be 1 or more; remove it to run every task")?;
    for (n, budget) in study.budget.iter().enumerate() {
        let taken = study.budget[..n].iter().any(|earlier| earlier.name == budget.name);
        require(!taken, format!("budget[{n}].name"), "another budget has this name; give each its own")?;
        check_budget(&format!("budget[{n}]"), budget)?;
    }
    for (n, hypothesis) in study.hypothesis.iter().enumerate() {
        require(hypothesis.margin.is_finite(), format!("hypothesis[{n}].margin"), "must be a finite number")?;
    }
    check_models(&study.named_models())
}

fn check_budget(key: &str, table: &BudgetTable) -> Result<(), StudyError> {
    let at = |name: &str| format!("{key}.{name}");
    let budget = table.frozen();
    check_name(at("name"), &budget.name)?;
    require(budget.total_tokens != Some(0), at("total_tokens"), "must be 1 or more")?;
    require(budget.model_invocations != Some(0), at("model_invocations"), "must be 1 or more")?;
    require(budget.peak_memory_bytes != Some(0), at("peak_memory"), "must be more than 0, such as \"2 GiB\"")?;
    let limits_something = budget.limits_compute() || budget.peak_memory_bytes.is_some();
    require(limits_something, key, "sets no limit; add `total_tokens`, `model_invocations` or `peak_memory`")?;
    let can_fill = budget.spend == Spend::Cap || budget.limits_compute();
    require(can_fill, at("spend"), "\"fill\" needs a limit to fill; add `total_tokens` or `model_invocations`")?;
    let varies = budget.fill_temperature > 0.0 && budget.fill_temperature <= 2.0;
    require(varies, at("fill_temperature"), "must be above 0 and at most 2: at 0, every sample would be the same")?;
    require((0.0..1.0).contains(&budget.tolerance), at("tolerance"), "must be a fraction below 1, such as 0.1 for 10%")
}

pub(super) fn check_models(models: &[NamedModel]) -> Result<(), StudyError> {
    require(!models.is_empty(), "model", "this table is required; add [model] with an `id`")?;
    for (n, NamedModel { name, key, table }) in models.iter().enumerate() {
        let at = |name: &str| format!("{key}.{name}");
        let spec = table.frozen(name, None);
        check_name(at("id"), &spec.id)?;
        check_name(key.clone(), name)?;
        require(models[..n].iter().all(|earlier| earlier.name != *name), key, "[model] goes by this name; rename it")?;
        require(spec.context_tokens > 0, at("context_tokens"), "must be 1 or more")?;
        let fits = (1..=spec.context_tokens).contains(&spec.max_output_tokens);
        require(fits, at("max_output_tokens"), format!("must be from 1 to context_tokens ({})", spec.context_tokens))?;
        require((0.0..=2.0).contains(&spec.temperature), at("temperature"), "must be from 0 to 2")?;
        let grows = spec.memory.is_none_or(|memory| memory.kv_bytes_per_token > 0);
        require(grows, at("memory.kv_per_token"), "must be more than 0, such as \"128 KiB\"")?;
        check_runtime(&at("runtime"), &table.runtime)?;
        // Rows find their model by id and revision, so the first of two such tables would answer for both.
        let is_twin =
            |earlier: &NamedModel| earlier.table.is_same_model(table) && earlier.table.runtime != table.runtime;
        let problem = "another model has this id and revision but another runtime; tell them apart with `revision`";
        require(!models[..n].iter().any(is_twin), at("id"), problem)?;
    }
    Ok(())
}

fn check_runtime(key: &str, runtime: &RuntimeTable) -> Result<(), StudyError> {
    let at = |name: &str| format!("{key}.{name}");
    // Changing only the kind to "fixture" rehearses a study, so that kind lets the others' keys stand.
    let foreign = runtime.kind_keys().find(|(_, kind)| *kind != runtime.kind && runtime.kind != RuntimeKind::Fixture);
    if let Some((name, kind)) = foreign {
        let problem =
            format!("the {} runtime does not use it; set kind = \"{}\" or remove it", runtime.kind.name(), kind.name());
        return Err(StudyError::at(at(name), problem));
    }
    require(
        (1..=limits::SLOTS).contains(&runtime.slots()),
        at("slots"),
        format!("must be from 1 to {}", limits::SLOTS),
    )?;
    require(runtime.timeout_seconds != Some(0), at("timeout_seconds"), "must be 1 or more")?;
    let is_amount = |usd: f64| usd.is_finite() && usd >= 0.0;
    let price = runtime.price_per_million_tokens;
    let priced_sanely = price.is_none_or(|price| is_amount(price.input) && is_amount(price.output));
    require(priced_sanely, at("price_per_million_tokens"), "prices must be 0 or more")?;
    require(runtime.max_spend_usd.is_none_or(is_amount), at("max_spend_usd"), "must be 0 or more")?;
    let needs_price =
        "needs a price; add price_per_million_tokens = { input = 0.15, output = 0.60 }, with your figures";
    require(runtime.max_spend_usd.is_none() || price.is_some(), at("max_spend_usd"), needs_price)?;
    if runtime.kind != RuntimeKind::Openai {
        return Ok(());
    }
    let url = runtime.url.as_deref().and_then(|url| url::Url::parse(url).ok());
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    require(url.is_some(), at("url"), "give the endpoint's base URL, such as \"http://127.0.0.1:11434/v1\"")?;
    let is_variable = |name: &String| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let problem = "give the name of an environment variable, such as \"OPENAI_API_KEY\", not the key itself";
    require(runtime.api_key_env.as_ref().is_none_or(is_variable), at("api_key_env"), problem)
}
