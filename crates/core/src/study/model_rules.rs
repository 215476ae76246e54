//! Rules on a model's table and its runtime's.

use super::rules::{check_name, require};
use super::{ModelTable, NamedModel, RuntimeKind, RuntimeTable, StudyError};
use crate::model::Cache;
use crate::{limits, secret};

/// Values that a runtime gives a chat template itself.
const TEMPLATE_OWN: [&str; 5] =
    ["messages", "tools", "add_generation_prompt", "continue_final_message", "chat_template"];

/// The keys of a request on which budgets, scoring or the receipt rest.
const REQUEST_OWN: [&str; 18] = [
    "model",
    "messages",
    "input",
    "prompt",
    "system",
    "instructions",
    "tools",
    "response_format",
    "stream",
    "n",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "temperature",
    "top_p",
    "seed",
    "random_seed",
    "store",
];

pub(super) fn check_models(models: &[NamedModel]) -> Result<(), StudyError> {
    require(!models.is_empty(), "model", "this table is required; add [model] with an `id`")?;
    for (n, NamedModel { name, key, table }) in models.iter().enumerate() {
        let at = |name: &str| format!("{key}.{name}");
        let spec = table.frozen(name, None);
        check_name(at("id"), &spec.id)?;
        check_name(key.clone(), name)?;
        require(models[..n].iter().all(|earlier| earlier.name != *name), key, "[model] goes by this name; rename it")?;
        require(spec.context_tokens != Some(0), at("context_tokens"), "must be 1 or more")?;
        require(spec.max_output_tokens > 0, at("max_output_tokens"), "must be 1 or more")?;
        if let Some(context) = spec.context_tokens {
            let problem = format!("must be from 1 to context_tokens ({context})");
            require(spec.max_output_tokens <= context, at("max_output_tokens"), problem)?;
        }
        require(
            spec.temperature.is_none_or(|stated| (0.0..=2.0).contains(&stated)),
            at("temperature"),
            "must be from 0 to 2",
        )?;
        let grows = spec.memory.is_none_or(|memory| memory.kv_bytes_per_token > 0);
        require(grows, at("memory.kv_per_token"), "must be more than 0, such as \"128 KiB\"")?;
        check_call_settings(key, table)?;
        check_keys_apply(&at("runtime"), &table.runtime)?;
        check_runtime(&at("runtime"), &table.runtime)?;
        check_prices(&at("runtime"), &table.runtime)?;
        // Rows find their model by id and revision, so the first of two such tables would answer for both.
        let is_twin =
            |earlier: &NamedModel| earlier.table.is_same_model(table) && earlier.table.runtime != table.runtime;
        let problem = "another model has this id and revision but another runtime; tell them apart with `revision`";
        require(!models[..n].iter().any(is_twin), at("id"), problem)?;
    }
    Ok(())
}

fn check_call_settings(key: &str, table: &ModelTable) -> Result<(), StudyError> {
    let at = |name: &str| format!("{key}.{name}");
    require(table.top_p.is_none_or(|share| share > 0.0 && share <= 1.0), at("top_p"), "must be above 0 and at most 1")?;
    require(table.top_k != Some(0), at("top_k"), "must be 1 or more; remove it to draw from every token")?;
    table.reasoning_effort.iter().try_for_each(|effort| check_name(at("reasoning_effort"), effort))?;
    for (name, value) in &table.chat_template_args {
        let at = || at(&format!("chat_template_args.{name}"));
        require(!TEMPLATE_OWN.contains(&name.as_str()), at(), "the runtime sets this one; remove it")?;
        // A template takes any text as true.
        let is_quoted_flag = value.as_str().is_some_and(|text| ["true", "false"].contains(&&*text.to_lowercase()));
        require(!is_quoted_flag, at(), "write true or false without quotes")?;
    }
    let runtime = &table.runtime;
    let is_unsent = runtime.send_sampling == Some(false) && (table.top_p.is_some() || table.top_k.is_some());
    require(!is_unsent, at("runtime.send_sampling"), "`top_p` and `top_k` would not be sent; remove them or this")?;
    let varies = runtime.slots() > 1 || table.cache != Some(Cache::Cold);
    require(
        !(runtime.kind == RuntimeKind::LlamaServer && runtime.deterministic == Some(true) && varies),
        at("runtime.deterministic"),
        "llama-server repeats itself only with slots = 1 here and cache = \"cold\" under [model]; set both",
    )
}

fn check_keys_apply(key: &str, runtime: &RuntimeTable) -> Result<(), StudyError> {
    // Changing only the kind to "fixture" rehearses a study, so that kind lets the others' keys stand.
    for restricted in runtime.restricted_keys().filter(|_| runtime.kind != RuntimeKind::Fixture) {
        let at = || format!("{key}.{}", restricted.key);
        let kinds: Vec<_> = restricted.kinds.iter().map(|kind| format!("\"{}\"", kind.name())).collect();
        let (name, kinds) = (runtime.kind.name(), kinds.join(" or "));
        let problem = format!("the {name} runtime does not use it; set kind = {kinds} or remove it");
        require(restricted.kinds.contains(&runtime.kind), at(), problem)?;
        let problem = "it applies to a server that the worker launches; remove it, or remove `url` to launch one";
        require(!restricted.only_at_launch || runtime.launches(), at(), problem)?;
    }
    Ok(())
}

pub(super) fn is_variable(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn check_runtime(key: &str, runtime: &RuntimeTable) -> Result<(), StudyError> {
    let at = |name: &str| format!("{key}.{name}");
    let slots = format!("must be from 1 to {}", limits::SLOTS);
    require((1..=limits::SLOTS).contains(&runtime.slots()), at("slots"), slots)?;
    require(runtime.timeout_seconds != Some(0), at("timeout_seconds"), "must be 1 or more")?;
    require(runtime.start_timeout_seconds != Some(0), at("start_timeout_seconds"), "must be 1 or more")?;
    for (name, size) in [("gpu_memory_ceiling", runtime.gpu_memory_ceiling), ("kv_cache", runtime.kv_cache)] {
        require(size.is_none_or(|size| size.0 >= 1 << 20), at(name), "give a size with its unit, such as \"20 GiB\"")?;
    }
    let stretches = runtime.rope_scaling.is_none_or(|scaling| (1.0..=1024.0).contains(&scaling.factor));
    require(stretches, at("rope_scaling.factor"), "must be from 1 to 1024")?;
    for name in runtime.env.iter().flat_map(|env| env.keys()) {
        let at = || at(&format!("env.{name}"));
        require(is_variable(name), at(), "a variable's name has only letters, digits and _")?;
        let is_secret =
            runtime.env.as_ref().and_then(|env| env.get(name)).is_some_and(|value| secret::holds_key(value))
                || ["_KEY", "_TOKEN", "_SECRET", "_PASSWORD"].iter().any(|end| name.to_uppercase().ends_with(end));
        require(!is_secret, at(), "`env` is published in the receipt; export a secret in the worker's environment")?;
    }
    if runtime.launches() {
        return require(runtime.api_key_env.is_none(), at("api_key_env"), "it goes with `url`; add that or remove it");
    }
    if runtime.kind != RuntimeKind::Openai && !runtime.kind.is_server() {
        return Ok(());
    }
    let url = runtime.url.as_deref().and_then(|url| url::Url::parse(url).ok());
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    require(url.is_some(), at("url"), "give the endpoint's base URL, such as \"http://127.0.0.1:11434/v1\"")?;
    let problem = "give the name of an environment variable, such as \"OPENAI_API_KEY\", not the key itself";
    require(runtime.api_key_env.as_deref().is_none_or(is_variable), at("api_key_env"), problem)?;
    for (header, variable) in runtime.headers.iter().flatten() {
        let is_name = is_variable(variable) && !secret::holds_key(variable);
        require(
            is_name,
            at(&format!("headers.{header}")),
            "give the name of the variable that holds its value, not the value",
        )?;
    }
    for (name, value) in runtime.body.iter().flatten() {
        require(
            !REQUEST_OWN.contains(&name.as_str()),
            at(&format!("body.{name}")),
            "the study sets this one; remove it",
        )?;
        let is_secret =
            secret::holds_key(&value.to_string()) || value.as_str().is_some_and(|text| secret::is_secret(name, text));
        require(
            !is_secret,
            at(&format!("body.{name}")),
            "`body` is published in the receipt; send a secret in `headers`",
        )?;
    }
    let needs_gpus = runtime.gpu_memory_ceiling.is_some() || runtime.price_per_gpu_hour.is_some();
    require(!needs_gpus || runtime.gpus.is_some(), at("gpus"), "say which GPUs the server at `url` has, such as [0]")
}

fn check_prices(key: &str, runtime: &RuntimeTable) -> Result<(), StudyError> {
    let at = |name: &str| format!("{key}.{name}");
    let is_amount = |usd: f64| usd.is_finite() && usd >= 0.0;
    let price = runtime.price_per_million_tokens;
    let priced_sanely = price.is_none_or(|price| {
        [Some(price.input), Some(price.output), price.cache_read, price.cache_write]
            .into_iter()
            .flatten()
            .all(is_amount)
    });
    require(priced_sanely, at("price_per_million_tokens"), "prices must be 0 or more")?;
    require(runtime.price_per_gpu_hour.is_none_or(is_amount), at("price_per_gpu_hour"), "must be 0 or more")?;
    let has_both = price.is_some() && runtime.price_per_gpu_hour.is_some();
    require(!has_both, at("price_per_gpu_hour"), "state this or `price_per_million_tokens`, not both")?;
    require(runtime.max_spend_usd.is_none_or(is_amount), at("max_spend_usd"), "must be 0 or more")?;
    let needs_price =
        "needs a price; add price_per_million_tokens = { input = 0.15, output = 0.60 }, with your figures";
    require(runtime.max_spend_usd.is_none() || price.is_some(), at("max_spend_usd"), needs_price)
}
