//! `libamdhip64.so.6`: HIP 6's names and their versions. Each jumps into `libcoxa.so.1`.

include!(concat!(env!("OUT_DIR"), "/stub.rs"));
