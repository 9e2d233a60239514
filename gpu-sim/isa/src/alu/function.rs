//! Functions of one lane, whose parameter types tell the decoder what an operation's operands are.

use crate::operand::Kind;
use crate::value::Value;

/// What an operation returns: a value, or a value and a flag (a carry, a comparison or SCC).
pub trait Output {
    const RESULT: Kind;
    const HAS_FLAG: bool;

    fn split(self) -> (u64, bool);
}

impl<V: Value> Output for V {
    const RESULT: Kind = V::KIND;
    const HAS_FLAG: bool = false;

    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (self.bits(), false)
    }
}

impl<V: Value> Output for (V, bool) {
    const RESULT: Kind = V::KIND;
    const HAS_FLAG: bool = true;

    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (self.0.bits(), self.1)
    }
}

/// A function of one lane that can be called with up to four operands.
///
/// `Operands` only tells the implementations apart. It is inferred from a closure's parameters.
pub trait Function<Operands>: Send + Sync + 'static {
    const SOURCES: [Kind; 4];
    type Output: Output;

    fn apply(&self, operands: [u64; 4]) -> Self::Output;
}

macro_rules! function {
    ([$($type:ident $index:tt),*] $($unused:ident)*) => {
        impl<F, R: Output, $($type: Value),*> Function<($($type,)*)> for F
        where
            F: Fn($($type),*) -> R + Send + Sync + 'static,
        {
            const SOURCES: [Kind; 4] = [$($type::KIND,)* $(Kind::$unused),*];
            type Output = R;

            #[inline(always)]
            fn apply(&self, operands: [u64; 4]) -> R {
                self($($type::with_bits(operands[$index])),*)
            }
        }
    };
}
function!([A 0] None None None);
function!([A 0, B 1] None None);
function!([A 0, B 1, C 2] None);
function!([A 0, B 1, C 2, D 3]);
