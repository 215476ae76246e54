//! Tools and tasks: their formats, the built-in corpus, and the checks on both.

pub mod builtin;
mod catalog;
pub mod duplicates;
pub mod identity;
pub mod lint;
mod names;
mod rule;
mod task;
mod tool;

pub use self::catalog::{Catalog, CatalogError};
pub use self::rule::Rule;
pub(crate) use self::rule::{as_text, same};
pub use self::task::{Expected, Lack, Step, Task, TaskError};
pub use self::tool::{Effect, Tool};
