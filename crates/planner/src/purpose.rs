//! What a study is read for, which decides what becomes of its `runtime` tables.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The models are served here, as `[model.runtime]` says.
    Run,
    /// Workers serve the models their own way, so `[model.runtime]` is neither checked nor sent.
    Submit,
    /// Every model is the fixture, with its own script if it has one.
    Rehearse,
}

pub(crate) fn for_purpose(table: &toml::Table, purpose: Purpose) -> toml::Table {
    let mut table = table.clone();
    for (key, value) in &mut table {
        let models = match (key.as_str(), value) {
            ("model", model) => vec![model],
            ("models", toml::Value::Table(models)) => models.iter_mut().map(|(_, model)| model).collect(),
            _ => continue,
        };
        for model in models.into_iter().filter_map(toml::Value::as_table_mut) {
            match purpose {
                Purpose::Run => {}
                Purpose::Submit => _ = model.remove("runtime"),
                Purpose::Rehearse => {
                    let script = model.get("runtime").and_then(|runtime| runtime.get("script")).cloned();
                    let keys = [("kind", Some("fixture".into())), ("script", script)].into_iter();
                    let runtime = keys.filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
                    model.insert("runtime".into(), toml::Value::Table(runtime));
                }
            }
        }
    }
    table
}
