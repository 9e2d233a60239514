//! Makes a loop over a wave's lanes from a function of one lane.
//!
//! This loop is compiled once per operation. Operands, modifiers and `exec` are the business of
//! `lanewise`, which all operations share.

use super::function::{Function, Output};
use crate::cu::Outputs;
use crate::float::exact::Rounding;
use crate::instruction::Effect;
use crate::lanes::{Lanes, for_vector_hosts, host_has_vectors};
use crate::operand::{Form, Kind};
use crate::value::Integer;

/// The low and the high words of each source.
pub type Inputs<'a> = [[&'a Lanes; 2]; 4];

/// Computes the given number of lanes, active or not.
pub type Kernel = Box<dyn Fn(&Inputs, &mut Outputs, usize) + Send + Sync>;

/// An operation in which each lane depends only on that lane's operands.
pub struct Lanewise {
    pub kernel: Kernel,
    /// The short path, for an instruction with no modifier.
    pub plain: Option<Box<Effect>>,
    /// Replaces `kernel` when an integer instruction has its clamp bit set.
    pub saturating: Option<Kernel>,
    /// Replace `kernel` when the wave rounds up, down and toward zero.
    pub directed: Option<[Kernel; 3]>,
    /// Whether denormals reach it whatever the wave's mode.
    pub sees_denormals: bool,
    pub result: Kind,
    pub has_flag: bool,
    pub sources: [Kind; 4],
    pub form: Form,
}

/// The operation that applies `function` in each lane.
pub fn each<Operands, F: Function<Operands> + Clone>(function: F) -> Lanewise {
    Lanewise {
        plain: super::plain::effect(function.clone()),
        kernel: kernel(function),
        saturating: None,
        directed: None,
        sees_denormals: false,
        result: F::Output::RESULT,
        has_flag: F::Output::HAS_FLAG,
        sources: F::SOURCES,
        form: Form::Plain,
    }
}

/// An integer operation given by its exact result, which wraps or, with the clamp bit, saturates.
pub fn wrapping<A: Integer, B: Integer, C: Integer, R: Integer>(
    exact: impl Fn(A, B, C) -> i64 + Copy + Send + Sync + 'static,
) -> Lanewise {
    each(move |a, b, c| R::with_bits(exact(a, b, c) as u64))
        .saturating(move |a, b, c| R::saturate(exact(a, b, c)))
}

impl Lanewise {
    pub fn form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    pub fn saturating<Operands>(self, function: impl Function<Operands>) -> Self {
        Self {
            saturating: Some(kernel(function)),
            ..self
        }
    }

    pub fn directed<Operands, F: Function<Operands>>(
        self,
        function: impl Fn(Rounding) -> F,
    ) -> Self {
        let modes = [Rounding::Up, Rounding::Down, Rounding::TowardZero];
        Self {
            directed: Some(modes.map(|rounding| slow_kernel(function(rounding)))),
            ..self
        }
    }

    pub fn seeing_denormals(self) -> Self {
        Self {
            sees_denormals: true,
            ..self
        }
    }
}

fn kernel<Operands>(function: impl Function<Operands>) -> Kernel {
    for_vector_hosts! {
        fn wide<Operands>(function: impl Function<Operands>) -> Kernel {
            Box::new(move |inputs, outputs, count| run(&function, inputs, outputs, count))
        }
    }
    if host_has_vectors() {
        // SAFETY: the host has the features.
        unsafe { wide(function) }
    } else {
        slow_kernel(function)
    }
}

/// For hosts without vectors, and for functions that gain nothing from them.
fn slow_kernel<Operands>(function: impl Function<Operands>) -> Kernel {
    Box::new(move |inputs, outputs, count| run(&function, inputs, outputs, count))
}

#[inline(always)]
fn run<Operands, F: Function<Operands>>(
    function: &F,
    inputs: &Inputs,
    outputs: &mut Outputs,
    count: usize,
) {
    let [a, b, c, d] = *inputs;
    // Whole groups of 8 spare the compiler a scalar remainder loop.
    for lane in 0..count.min(64) & !7 {
        let read = |[low, high]: [&Lanes; 2], index: usize| match F::SOURCES[index] {
            Kind::B64 | Kind::I64 | Kind::F64 => u64::from(low[lane]) | u64::from(high[lane]) << 32,
            _ => low[lane].into(),
        };
        let (value, flag) = function
            .apply([read(a, 0), read(b, 1), read(c, 2), read(d, 3)])
            .split();
        if F::Output::RESULT != Kind::None {
            outputs.words[0][lane] = value as u32;
        }
        if F::Output::RESULT.words(true) == 2 {
            outputs.words[1][lane] = (value >> 32) as u32;
        }
        if F::Output::HAS_FLAG {
            outputs.flags[lane] = flag.into();
        }
    }
}
