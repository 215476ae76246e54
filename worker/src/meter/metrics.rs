//! A finished row's resource metrics. A figure that any call leaves unknown is left out, and so reads as null.

use std::collections::BTreeMap;
use std::time::Duration;

use rtin_core::metric::{self, Metric, Metrics};
use rtin_core::model::{Finish, ServedAs, Usage};
use rtin_core::transcript::CallRecord;

use super::{Account, Charge, RowMeter, ServedModel, catalog, milliseconds};
use crate::device::DeviceUsage;
use crate::hosted::Hosted;

pub struct MeterReading {
    pub metrics: Metrics,
    pub calls: Vec<CallRecord>,
    pub judge_calls: Vec<CallRecord>,
    /// By the model's name.
    pub served_as: BTreeMap<String, ServedAs>,
    /// Of the GPU readings.
    pub details: Option<serde_json::Value>,
    pub was_refused: bool,
    pub overflowed_early: bool,
}

/// Each model is paid for by the token or by the GPU-hour. `None` unless all are.
fn cost(models: &[ServedModel<'_>], charges: &[Charge<'_>], device_usage: &DeviceUsage) -> Option<f64> {
    let is_priced =
        |hosted: &Hosted| hosted.price.is_some() || (hosted.gpu_hour_usd.is_some() && !hosted.claim.devices.is_empty());
    models.iter().all(|served| is_priced(served.hosted)).then_some(())?;
    let by_token = charges.iter().filter_map(|charge| Some((charge.served.hosted.price?, charge.usage)));
    let tokens: Option<f64> = by_token.map(|(price, usage)| usage.map(|usage| price.of(usage))).sum();
    let hourly = |device| {
        models
            .iter()
            .filter(|served| served.hosted.claim.devices.contains(device))
            .find_map(|served| served.hosted.gpu_hour_usd)
    };
    let hours = device_usage.seconds.iter().filter_map(|(device, seconds)| Some(hourly(device)? * seconds / 3600.0));
    Some(hours.fold(tokens? + 0.0, |sum, usd| sum + usd))
}

/// The largest sum of the figures of calls that were being served at one moment.
fn most_together(charges: &[Charge<'_>], figures: &[u64]) -> u64 {
    let mut changes = Vec::new();
    for (Charge { record, .. }, figure) in charges.iter().zip(figures) {
        let began = record.started_ms + record.waited_ms;
        changes.extend([(began, i128::from(*figure)), (began + record.served_ms, -i128::from(*figure))]);
    }
    changes.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let (mut live, mut most) = (0, figures.iter().copied().max().unwrap_or(0));
    for (_, change) in changes {
        live += change;
        most = most.max(u64::try_from(live).unwrap_or(0));
    }
    most
}

impl RowMeter<'_> {
    /// `scoring_time` is left out of the row's.
    pub async fn close(mut self, scoring_time: Duration) -> MeterReading {
        let judge = self.judge.take();
        let mut reading = self.read(scoring_time).await;
        if let Some(judge) = judge {
            let mut judged = judge.read(Duration::ZERO).await;
            for (name, as_judge) in [(metric::TOTAL_TOKENS, metric::JUDGE_TOKENS), (metric::COST, metric::JUDGE_COST)] {
                reading.metrics.extend(judged.metrics.remove(name).map(|value| (as_judge.to_owned(), value)));
            }
            reading.served_as.extend(judged.served_as);
            reading.judge_calls = judged.calls;
        }
        reading
    }

    async fn read(self, scoring_time: Duration) -> MeterReading {
        let Account { charges, retried, offers, concurrency, was_refused, overflowed_early, reused, .. } =
            std::mem::take(&mut *self.account());
        let (wall, resident) = (milliseconds(self.began.elapsed().saturating_sub(scoring_time)), self.resident_bytes());
        let device_usage = self.devices_used.close().await;
        let each = |figure: &dyn Fn(&Charge<'_>, Usage) -> Option<u64>| -> Option<Vec<u64>> {
            charges.iter().map(|charge| figure(charge, charge.usage?)).collect()
        };
        let sum = |figure| each(figure).map(|figures| figures.into_iter().fold(0, u64::saturating_add));
        let peak = |figure| {
            each(figure).map(|figures| {
                if self.is_program { most_together(&charges, &figures) } else { figures.into_iter().max().unwrap_or(0) }
            })
        };

        let input = sum(&|_, usage| Some(usage.input_tokens));
        let cached = sum(&|_, usage| Some(usage.cached_tokens?.min(usage.input_tokens)));
        let kv = resident.and(peak(&|charge, usage| Some(charge.served.memory()?.kv_bytes(usage.total()))));
        let network = sum(&|charge, _| charge.record.completion.as_ref()?.network_bytes);
        let counts = [
            (metric::INPUT_TOKENS, input),
            (metric::OUTPUT_TOKENS, sum(&|_, usage| Some(usage.output_tokens))),
            (
                metric::REASONING_TOKENS,
                sum(&|_, usage| usage.reasoning_tokens.or((usage.output_tokens == 0).then_some(0))),
            ),
            (metric::CONCURRENCY, concurrency),
            (metric::TOTAL_TOKENS, sum(&|_, usage| Some(usage.total()))),
            (metric::INVOCATIONS, Some(charges.len() as u64)),
            (metric::RETRIED_CALLS, Some(retried.len() as u64)),
            (metric::PEAK_LIVE_TOKENS, peak(&|_, usage| Some(usage.total()))),
            (metric::PEAK_KV_BYTES, kv),
            (metric::PEAK_NEEDED_BYTES, resident.zip(kv).map(|(resident, kv)| resident.saturating_add(kv))),
            (metric::NETWORK_BYTES, network.filter(|_| !charges.is_empty())),
        ];

        let (waited, served) = (charges.iter().map(|charge| &charge.record))
            .fold((0.0, 0.0), |(waited, served), call| (waited + call.waited_ms, served + call.served_ms));
        let to_microsecond = |time: f64| Some((time.max(0.0) * 1000.0).round() / 1000.0);
        let reals = [
            (metric::COST, cost(&self.models, &charges, &device_usage)),
            (metric::WALL_TIME, Some(wall)),
            (metric::WAIT_TIME, to_microsecond(waited)),
            (metric::ORCHESTRATION_TIME, to_microsecond(wall - waited - served)),
        ];

        let replies = || charges.iter().filter_map(|charge| charge.record.completion.as_ref());
        let cut_off = replies().filter(|reply| reply.finish == Finish::Length).count();
        let ratios = [
            (metric::CUT_OFF_RATE, Some(Metric::share(cut_off, replies().count()))),
            (
                metric::REFUSAL_RATE,
                Some(Metric::share(replies().filter(|reply| reply.refusal.is_some()).count(), replies().count())),
            ),
            (metric::CACHE_HIT_RATE, cached.zip(input).map(|(cached, input)| Metric::Ratio(cached, input))),
        ];

        let counts =
            counts.into_iter().chain(catalog::counts(&offers)).map(|(name, count)| (name, count.map(Metric::Count)));
        let reals = reals.map(|(name, real)| (name, real.map(Metric::Real)));
        let all = counts.chain(reals).chain(ratios);
        let mut metrics: Metrics =
            all.filter_map(|(name, value)| Some((name.to_owned(), value?))).chain(device_usage.metrics).collect();
        if !reused.is_empty() {
            let (tokens, usd): (Option<u64>, Option<f64>) =
                (reused.iter().map(|call| call.0).sum(), reused.iter().map(|call| call.1).sum());
            metrics.insert(metric::REUSED_CALLS.to_owned(), Metric::Count(reused.len() as u64));
            metrics.extend(tokens.map(|tokens| (metric::REUSED_TOKENS.to_owned(), Metric::Count(tokens))));
            metrics.extend(usd.map(|usd| (metric::REUSED_COST.to_owned(), Metric::Real(usd))));
            // These were spent in the earlier run, and not measured here.
            let is_by_the_hour = self.models.iter().any(|served| served.hosted.gpu_hour_usd.is_some());
            let timed =
                [metric::WALL_TIME, metric::WAIT_TIME, metric::GPU_SECONDS, metric::ENERGY, metric::PEAK_VRAM_BYTES];
            metrics.retain(|name, _| !(timed.contains(&name.as_str()) || (is_by_the_hour && name == metric::COST)));
        }
        let mut calls: Vec<_> = retried.into_iter().chain(charges.into_iter().map(|charge| charge.record)).collect();
        calls.sort_by(|a, b| a.started_ms.total_cmp(&b.started_ms));
        let mut served_as = BTreeMap::new();
        for call in &calls {
            if let Some(reply) = call.completion.as_ref().filter(|reply| reply.served_as != ServedAs::default()) {
                served_as.insert(call.model.clone(), reply.served_as.clone());
            }
        }
        MeterReading {
            metrics,
            calls,
            judge_calls: Vec::new(),
            served_as,
            details: device_usage.details,
            was_refused,
            overflowed_early,
        }
    }
}
