//! What a condition will send, as far as that is known without a model.

/// What one condition sends at one catalog size.
pub struct Workload {
    pub usual_calls: u32,
    /// The tokens of each task's first prompt, and of its largest before any reply.
    pub prompts: Vec<(u64, u64)>,
    pub children: Option<Children>,
}

/// Of a condition that can work in pieces.
pub struct Children {
    /// The most that they make in one sample.
    pub calls: u32,
    /// For each task, the largest child's prompt at the finest division.
    pub prompts: Vec<u64>,
}

/// What one sample of a condition takes, where the suite can tell.
#[derive(Clone, Copy)]
pub struct SampleSize {
    pub calls: u32,
    /// The mean of its first prompts.
    pub prompt_tokens: u64,
}
