pub mod bundle;
pub mod fetch;
pub mod init;
pub mod plan;
mod resume;
pub mod run;
pub mod runs;
pub mod serve;
pub mod submit;
