//! A condition whose replies the study supplies needs no `[model]`. Every row has a model, so it is given a stand-in.

use toml::{Table, Value};

use crate::manifest::RECORDED;

pub fn with_recorded_model(mut study: Table) -> Table {
    let mut first_log = None;
    for (_, condition) in study.get_mut("conditions").and_then(Value::as_table_mut).into_iter().flatten() {
        let Some(condition) = condition.as_table_mut() else { continue };
        if condition.contains_key("replies") || condition.get("solver").and_then(Value::as_str) == Some(RECORDED) {
            condition.entry("model").or_insert(RECORDED.into());
            first_log.get_or_insert(condition.get("replies").cloned().unwrap_or("".into()));
        }
    }
    let Some(first_log) = first_log else { return study };
    if let Value::Table(models) = study.entry("models").or_insert(Table::new().into()) {
        models.insert(RECORDED.into(), toml::toml! { id = RECORDED runtime = { kind = RECORDED } }.into());
    }
    // A log also holds its tasks.
    study.entry("tasks").or_insert(Table::from_iter([("source".to_owned(), first_log)]).into());
    study
}
