//! A linear layer. Decoding multiplies by one row at a time, which candle's matrix product runs on one core at a
//! fraction of the memory's speed, so that case has its own loop.

use candle_core::{Device, Result, Storage, Tensor};
use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

const ROWS_PER_JOB: usize = 64;

pub struct Linear {
    /// Outputs × inputs, contiguous.
    weight: Tensor,
    bias: Option<Tensor>,
}

impl Linear {
    /// One layer whose output is those of `parts` side by side.
    pub fn stacked(parts: Vec<(Tensor, Option<Tensor>)>) -> Result<Self> {
        let (weights, biases): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let bias = biases.into_iter().collect::<Option<Vec<_>>>().map(|biases| Tensor::cat(&biases, 0)).transpose()?;
        Ok(Self { weight: Tensor::cat(&weights, 0)?.contiguous()?, bias })
    }

    /// `input` is tokens × inputs.
    pub fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let output = if input.dim(0)? == 1 { self.one_row(input)? } else { input.matmul(&self.weight.t()?)? };
        self.bias.as_ref().map_or(Ok(output.clone()), |bias| output.broadcast_add(bias))
    }

    fn one_row(&self, input: &Tensor) -> Result<Tensor> {
        let input = input.flatten_all()?.to_vec1::<f32>()?;
        let (outputs, inputs) = self.weight.dims2()?;
        let (storage, layout) = self.weight.storage_and_layout();
        let (Storage::Cpu(storage), true) = (&*storage, inputs == input.len() && inputs > 0) else {
            candle_core::bail!("a layer of {inputs} inputs was given {}", input.len())
        };
        let weights = &storage.as_slice::<f32>()?[layout.start_offset()..][..outputs * inputs];
        let mut output = vec![0.0; outputs];
        let arch = Arch::new();
        let jobs = output.par_chunks_mut(ROWS_PER_JOB).zip(weights.par_chunks(ROWS_PER_JOB * inputs));
        jobs.for_each(|(output, weights)| arch.dispatch(DotProducts { output, weights, input: &input }));
        Tensor::from_vec(output, (1, outputs), &Device::Cpu)
    }
}

struct DotProducts<'a> {
    output: &'a mut [f32],
    weights: &'a [f32],
    input: &'a [f32],
}

impl WithSimd for DotProducts<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (input_lanes, input_rest) = S::as_simd_f32s(self.input);
        for (output, row) in self.output.iter_mut().zip(self.weights.chunks_exact(self.input.len())) {
            let (row_lanes, row_rest) = S::as_simd_f32s(row);
            let mut sum = simd.splat_f32s(0.0);
            for (weight, input) in row_lanes.iter().zip(input_lanes) {
                sum = simd.mul_add_e_f32s(*weight, *input, sum);
            }
            *output = simd.reduce_sum_f32s(sum) + row_rest.iter().zip(input_rest).map(|(a, b)| a * b).sum::<f32>();
        }
    }
}
