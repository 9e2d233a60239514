//! `libamdhip64.so.7`: HIP 7's names and their versions. Each jumps into `libcoxa.so.1`.

include!(concat!(env!("OUT_DIR"), "/stub.rs"));
