//! `libamdhip64.so.7`: the names that `exports.txt` lists for HIP 7, and nothing else.

include!(concat!(env!("OUT_DIR"), "/exports.rs"));
