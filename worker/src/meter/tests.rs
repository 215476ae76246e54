use std::sync::Arc;

use rtin_core::budget::Budget;
use rtin_core::manifest::Layout;
use rtin_core::metric::{self, Metric, Metrics};
use rtin_core::model::{Finish, Message, Model, Price, Speaker};
use rtin_core::pin::Pin;
use rtin_core::study::RuntimeTable;
use rtin_core::testing;

use super::*;

/// Has a token for each byte, and always writes all that it may.
struct Talker {
    pin: Pin,
    /// What it tells the meter of a prompt with this many tokens.
    announce: fn(u64) -> PromptSize,
    report: fn(Usage) -> Result<Option<Usage>, ModelError>,
}

impl Default for Talker {
    fn default() -> Self {
        let memory = Some(MemoryModel {
            weights_bytes: 900,
            overhead_bytes: 100,
            kv_bytes_per_token: 10,
            window: None,
            state_bytes: 0,
        });
        Self { pin: Pin { memory, ..testing::pin() }, announce: PromptSize::Exact, report: |usage| Ok(Some(usage)) }
    }
}

#[async_trait]
impl Model for Talker {
    fn pin(&self) -> &Pin {
        &self.pin
    }

    async fn prompt_size(&self, input: Input<'_>) -> Result<PromptSize, ModelError> {
        Ok((self.announce)(input.prompt.messages[0].content.len() as u64))
    }

    async fn complete(&self, request: &Request) -> Result<Completion, ModelError> {
        let input_tokens = request.prompt.messages[0].content.len() as u64;
        let usage = Usage {
            cache_write_tokens: None,
            input_tokens,
            output_tokens: request.max_tokens.into(),
            cached_tokens: Some(10),
            reasoning_tokens: None,
        };
        let (text, usage) = ("reply".into(), (self.report)(usage)?);
        Ok(Completion {
            refusal: None,
            log_likelihood: None,
            text,
            reasoning: None,
            tool_calls: Vec::new(),
            finish: Finish::Length,
            usage,
            waited: Duration::ZERO,
            network_bytes: None,
            served_as: Default::default(),
        })
    }
}

struct Metered {
    stop: Option<Stop>,
    metrics: Metrics,
    calls: Vec<CallRecord>,
    halted: bool,
}

impl Metered {
    fn bounds(&self) -> Vec<u32> {
        self.calls.iter().map(|call| call.request.max_tokens).collect()
    }

    fn value(&self, name: &str) -> Option<f64> {
        self.metrics.get(name).and_then(Metric::value)
    }
}

/// Sends prompts of these sizes, each as its own sample, until one is stopped. Context is 2,000 and output 50.
async fn meter(model: Talker, budget: Option<Budget>, prompts: &[usize]) -> Metered {
    let mut manifest = testing::manifest(1, &["C0"]);
    (manifest.models[0].context_tokens, manifest.models[0].max_output_tokens) = (Some(2000), 50);
    manifest.budgets.extend(budget);
    let layout = Layout::new(manifest).unwrap();
    let runtime = RuntimeTable {
        price_per_million_tokens: Some(Price { input: 1e6, output: 2e6, cache_read: None, cache_write: None }),
        ..RuntimeTable::default()
    };
    let hosted = &[Hosted::new(Arc::new(model), &runtime, Default::default(), None)];
    let (shutdown, cut_offs) = &Default::default();
    let monitor = &Monitor::start(Default::default(), Vec::new()).unwrap();
    let context = RunContext {
        manifest: layout.manifest(),
        hosted,
        shutdown,
        monitor,
        cut_offs,
        served_names: &Default::default(),
        reused: &Default::default(),
        has_called: &Default::default(),
        seed: 1,
    };
    let meter = RowMeter::new(layout.row(0).unwrap(), context).unwrap();
    let mut stop = None;
    for (sample, size) in (0..).zip(prompts) {
        let messages = vec![Message::new(Speaker::User, "x".repeat(*size))];
        stop = meter
            .call(Call {
                role: "any",
                step: "step".into(),
                sample,
                prompt: messages.into(),
                without_catalog: None,
                schema: None,
                max_tokens: None,
            })
            .await
            .err();
        if stop.is_some() {
            break;
        }
    }
    let MeterReading { metrics, calls, .. } = meter.close(Duration::ZERO).await;
    Metered { stop, metrics, calls, halted: shutdown.cause().is_some() }
}

#[tokio::test]
async fn output_is_clipped_to_the_tokens_left_and_cached_tokens_are_charged() {
    let row = meter(Talker::default(), Some(testing::budget("b", 270)), &[100, 100, 10]).await;
    assert_eq!(row.bounds(), [50, 20]);
    assert!(matches!(row.stop, Some(Stop::BudgetExceeded(_))));
    let expected = [
        (metric::TOTAL_TOKENS, 270.0),
        (metric::INPUT_TOKENS, 200.0),
        (metric::INVOCATIONS, 2.0),
        (metric::COST, 340.0),
        (metric::CACHE_HIT_RATE, 0.1),
        (metric::PEAK_NEEDED_BYTES, 2500.0),
    ];
    for (name, value) in expected {
        assert_eq!(row.value(name), Some(value), "{name}");
    }
}

#[tokio::test]
async fn invocations_are_capped_and_later_samples_get_their_own_seed_and_temperature() {
    let budget = Budget { model_invocations: Some(2), ..testing::budget("b", 10_000) };
    let row = meter(Talker::default(), Some(budget), &[10, 10, 10]).await;
    let [first, second] = row.calls.as_slice() else { panic!("{} calls", row.calls.len()) };
    assert!(matches!(row.stop, Some(Stop::BudgetExceeded(_))));
    assert_eq!((first.request.temperature, second.request.temperature), (0.0, 0.7));
    assert_ne!(first.request.seed, second.request.seed);
}

#[tokio::test]
async fn memory_bounds_each_call_before_it_is_made() {
    let budget = Budget { peak_memory_bytes: Some(2200), ..testing::budget("b", 10_000) };
    let row = meter(Talker::default(), Some(budget), &[100, 50, 120]).await;
    assert_eq!((row.bounds(), row.value(metric::PEAK_NEEDED_BYTES)), (vec![20, 50], Some(2200.0)));
    assert!(matches!(row.stop, Some(Stop::BudgetExceeded(message)) if message.contains("memory limit holds 120")));
}

#[tokio::test]
async fn a_prompt_that_fills_the_context_is_not_sent() {
    let row = meter(Talker::default(), None, &[1990, 2000]).await;
    assert_eq!(row.bounds(), [10]);
    assert!(matches!(row.stop, Some(Stop::ContextOverflow(_))));
}

#[tokio::test]
async fn a_low_estimate_is_charged_as_reported_and_then_corrected() {
    let halved =
        || Talker { announce: |tokens| PromptSize::Estimated { likely: tokens / 2, at_least: 1 }, ..Talker::default() };
    let row = meter(halved(), Some(testing::budget("b", 270)), &[100, 100]).await;
    assert_eq!((row.bounds(), row.stop), (vec![50, 20], None));

    let row = meter(halved(), Some(testing::budget("b", 120)), &[100]).await;
    assert_eq!(row.value(metric::TOTAL_TOKENS), Some(150.0));
    assert!(matches!(row.stop, Some(Stop::BudgetExceeded(_))));
}

#[tokio::test]
async fn unreported_usage_is_null_and_still_spends_the_budget() {
    let silent = Talker { report: |_| Ok(None), ..Talker::default() };
    let row = meter(silent, Some(testing::budget("b", 150)), &[100, 100]).await;
    assert_eq!(
        [metric::TOTAL_TOKENS, metric::COST, metric::INVOCATIONS].map(|name| row.value(name)),
        [None, None, Some(1.0)]
    );
    assert!(matches!(row.stop, Some(Stop::BudgetExceeded(_))));
}

#[tokio::test]
async fn a_prompt_that_the_server_cut_is_an_error() {
    let cutting = Talker { report: |usage| Ok(Some(Usage { input_tokens: 256, ..usage })), ..Talker::default() };
    assert!(matches!(meter(cutting, None, &[1500]).await.stop, Some(Stop::Unrunnable { code: "truncated", .. })));
}

#[tokio::test]
async fn a_dead_endpoint_halts_the_worker_and_blames_no_row() {
    let dead = Talker { report: |_| Err(ModelError::Unavailable("down".into())), ..Talker::default() };
    let row = meter(dead, None, &[10]).await;
    assert_eq!((row.stop, row.halted), (Some(Stop::Interrupted("down".into())), true));
}
