//! The layouts and numbers that the kernel and the hardware dictate, as the simulator reads them.
//!
//! The runtime has its own copies on purpose: a mistake that both shared would pass. Names are the
//! C headers', and each module lists its contents in `LAYOUTS` and `NUMBERS`, from which a test
//! makes a C compiler check every size, offset and value.

/// A struct as this crate lays it out, under its C names.
pub struct Layout {
    /// The C type.
    pub name: &'static str,
    /// Its size in bytes.
    pub size: usize,
    /// The C designator, offset and size of each field. Padding has a name that starts with `_`.
    pub fields: &'static [(&'static str, usize, usize)],
}

/// Declares structs that have no implicit padding. `field as "a.b"` gives a nested C designator.
macro_rules! layouts {
    ($($name:ident = $c:literal { $($field:ident $(as $path:literal)?: $type:ty),* $(,)? })*) => {
        $(
            #[doc = concat!("`", $c, "`.")]
            #[derive(Clone, Copy, Debug)]
            #[repr(C)]
            pub struct $name { $(#[doc = concat!("`", stringify!($field), "`.")] pub $field: $type),* }

            const _: () = assert!(size_of::<$name>() == 0 $(+ size_of::<$type>())*);
            // SAFETY: the fields are integers and arrays of them.
            unsafe impl bytemuck::Zeroable for $name {}
            // SAFETY: likewise, and the assertion above rules out padding.
            unsafe impl bytemuck::Pod for $name {}

            impl Default for $name {
                fn default() -> Self {
                    bytemuck::Zeroable::zeroed()
                }
            }
        )*

        /// Every struct of this module.
        pub const LAYOUTS: &[crate::Layout] = &[$(crate::Layout {
            name: $c,
            size: size_of::<$name>(),
            fields: &[$(([$($path,)? stringify!($field)][0], std::mem::offset_of!($name, $field), size_of::<$type>())),*],
        }),*];
    };
}

/// Declares constants whose C names are a group's prefix followed by their own.
macro_rules! numbers {
    ($($module:ident = $prefix:literal: $type:ty { $($name:ident = $value:expr),* $(,)? })*) => {
        $(
            #[doc = concat!("`", $prefix, "*`.")]
            pub mod $module {
                $(#[doc = concat!("`", $prefix, stringify!($name), "`.")] pub const $name: $type = $value;)*

                /// The name of the constant with this value.
                pub fn name(value: $type) -> Option<&'static str> {
                    [$(($name, stringify!($name))),*].into_iter().find(|entry| entry.0 == value).map(|entry| entry.1)
                }
            }
        )*

        /// Every constant of this module, under its C name. Of an ioctl it holds the number alone.
        pub const NUMBERS: &[(&str, u64)] = &[$($((concat!($prefix, stringify!($name)), $module::$name as u64)),*),*];
    };
}

pub mod drm;
pub mod hsa;
pub mod kfd;
