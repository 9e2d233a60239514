//! `libamdhip64.so.6`: the names that `exports.txt` lists for HIP 6, and nothing else.

include!(concat!(env!("OUT_DIR"), "/exports.rs"));
