//! Large arrays that never pass through the stack, since the caller may be a coroutine with a small one.

pub fn boxed_array<T, const N: usize>(make: impl FnMut() -> T) -> Box<[T; N]> {
    let elements: Box<[T]> = std::iter::repeat_with(make).take(N).collect();
    elements
        .try_into()
        .unwrap_or_else(|_| unreachable!("it has that many"))
}
