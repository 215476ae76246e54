use rtin_core::budget::{MemoryModel, SlidingWindow};
use rtin_core::digest::DigestError;
use rtin_core::pin::{Assurance, Build, Hardware, Pin};
use rtin_core::row::OutcomeCounts;

use crate::v1;

#[derive(Debug, thiserror::Error)]
pub enum WireError {
    #[error(transparent)]
    Digest(#[from] DigestError),
    #[error("a pin has no known assurance")]
    Assurance,
    #[error("a byte string is longer than the limit of {0} bytes")]
    TooLong(usize),
}

impl From<WireError> for tonic::Status {
    fn from(error: WireError) -> Self {
        Self::invalid_argument(error.to_string())
    }
}

/// Converts both ways between two structs whose fields have the same names and types.
macro_rules! same_fields {
    ($core:ty, $wire:ty, $($field:ident),+) => {
        impl From<$core> for $wire {
            fn from(value: $core) -> Self {
                Self { $($field: value.$field),+ }
            }
        }

        impl From<$wire> for $core {
            fn from(value: $wire) -> Self {
                Self { $($field: value.$field),+ }
            }
        }
    };
}

same_fields!(Build, v1::Build, version, commit);
same_fields!(Hardware, v1::Hardware, os, architecture, cpu, cores, memory_bytes, accelerators);
same_fields!(SlidingWindow, v1::SlidingWindow, tokens, kv_bytes_per_token);
same_fields!(OutcomeCounts, v1::RowCounts, completed, context_overflow, budget_exceeded, error, missing, skipped);

impl From<MemoryModel> for v1::MemoryModel {
    fn from(
        MemoryModel { weights_bytes, overhead_bytes, kv_bytes_per_token, window, state_bytes }: MemoryModel,
    ) -> Self {
        Self { weights_bytes, overhead_bytes, kv_bytes_per_token, window: window.map(Into::into), state_bytes }
    }
}

impl From<v1::MemoryModel> for MemoryModel {
    fn from(
        v1::MemoryModel { weights_bytes, overhead_bytes, kv_bytes_per_token, window, state_bytes }: v1::MemoryModel,
    ) -> Self {
        Self { weights_bytes, overhead_bytes, kv_bytes_per_token, window: window.map(Into::into), state_bytes }
    }
}

impl From<Pin> for v1::Pin {
    fn from(pin: Pin) -> Self {
        let assurance = match pin.assurance {
            Assurance::Verified => v1::Assurance::Verified,
            Assurance::Declared => v1::Assurance::Declared,
            Assurance::Fixture => v1::Assurance::Fixture,
        };
        Self {
            model_id: pin.model_id,
            revision: pin.revision,
            commit: pin.commit,
            assurance: assurance.into(),
            runtime: pin.runtime,
            runtime_version: pin.runtime_version,
            weights: pin.weights.map(|digest| digest.to_string()),
            tokenizer: pin.tokenizer.map(|digest| digest.to_string()),
            chat_template: pin.chat_template.map(|digest| digest.to_string()),
            quantization: pin.quantization,
            max_context_tokens: pin.max_context_tokens,
            memory: pin.memory.map(Into::into),
            settings: pin.settings,
        }
    }
}

impl TryFrom<v1::Pin> for Pin {
    type Error = WireError;

    fn try_from(pin: v1::Pin) -> Result<Self, WireError> {
        let assurance = match pin.assurance() {
            v1::Assurance::Verified => Assurance::Verified,
            v1::Assurance::Declared => Assurance::Declared,
            v1::Assurance::Fixture => Assurance::Fixture,
            v1::Assurance::Unspecified => return Err(WireError::Assurance),
        };
        let digest = |text: Option<String>| text.map(|text| text.parse()).transpose();
        Ok(Self {
            model_id: pin.model_id,
            revision: pin.revision,
            commit: pin.commit,
            assurance,
            runtime: pin.runtime,
            runtime_version: pin.runtime_version,
            weights: digest(pin.weights)?,
            tokenizer: digest(pin.tokenizer)?,
            chat_template: digest(pin.chat_template)?,
            quantization: pin.quantization,
            max_context_tokens: pin.max_context_tokens,
            memory: pin.memory.map(Into::into),
            settings: pin.settings,
        })
    }
}
