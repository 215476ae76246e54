//! Where a task file keeps the fields of a task.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { input = \"question\", target = \"answer\" }")]
pub struct Columns {
    pub id: Option<Column>,
    pub input: Option<Column>,
    pub target: Option<Column>,
    /// One column that lists them, or one for each.
    pub choices: Option<ColumnOrMany>,
    pub r#match: Option<Column>,
    pub stratum: Option<Column>,
    pub cluster: Option<Column>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "give a column's name in quotes or, in a file with no header, its number from 1")]
pub enum Column {
    /// It may be a path, such as `answers.text`.
    Name(String),
    Number(std::num::NonZeroU16),
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "give a column's name or number, or a list of them")]
pub enum ColumnOrMany {
    One(Column),
    Many(Vec<Column>),
}

impl Column {
    /// In a file with no header, columns are named by their numbers.
    pub fn name(&self) -> String {
        match self {
            Self::Name(name) => name.clone(),
            Self::Number(number) => number.to_string(),
        }
    }
}

impl Columns {
    pub fn has_header(&self) -> bool {
        ![&self.input, &self.target].iter().any(|column| matches!(column, Some(Column::Number(_))))
    }
}
