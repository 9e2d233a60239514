//! `libamdhip64.so.5`: the names that `exports.txt` lists for HIP 5, and nothing else.

include!(concat!(env!("OUT_DIR"), "/exports.rs"));
