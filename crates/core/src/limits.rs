//! The stated limits on input. `docs/study.md` lists them for users.

const MIB: usize = 1 << 20;

pub const STUDY_FILE_BYTES: usize = MIB;
pub const TASK_FILE_BYTES: usize = 2048 * MIB;
pub const TASK_BYTES: usize = 32 * MIB;
pub const TASK_NESTING: usize = 64;
/// The files of one task's git commit.
pub const REPOSITORY_BYTES: usize = 32 * MIB;
/// The files of one program, and one request from it.
pub const PROGRAM_BYTES: usize = 32 * MIB;
pub const PROGRAM_CALLS: u32 = 10_000;
/// Before one task.
pub const WORKED_EXAMPLES: u32 = 1024;
pub const NAME_CHARS: usize = 256;
pub const ROWS_PER_RUN: u64 = 5_000_000;
/// A shard travels in one lease, so it has to fit in one message.
pub const ROWS_PER_SHARD: u64 = 100_000;
pub const BOOTSTRAP_ITERATIONS: u32 = 1_000_000;
pub const SLOTS: u32 = 4096;
pub const BLOB_BYTES: usize = 1024 * MIB;
pub const SUBMISSION_BYTES: usize = 4096 * MIB;
/// One gRPC message. It holds the record of the longest transcript.
pub const MESSAGE_BYTES: usize = 16 * MIB;
pub const TRANSCRIPT_BYTES: usize = 512 * MIB;
/// Fresh samples that `spend = "fill"` draws for one row.
pub const SAMPLES_PER_ROW: u32 = 1024;
/// What a condition's `samples` may be, and the longest curve.
pub const SAMPLES_IN_A_BANK: u32 = 256;
pub const CATALOG_TOOLS: usize = 100_000;
pub const CATALOG_FILE_BYTES: usize = 256 * MIB;
/// One tool's definition, once its references are written out.
pub const TOOL_BYTES: usize = MIB;
/// Each level is two of JSON, and a transcript must still parse.
pub const SCHEMA_NESTING: usize = 48;
