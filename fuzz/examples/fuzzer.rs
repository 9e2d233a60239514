//! libFuzzer on the parser that `COXA_FUZZ_PARSER` names, with its seeds written to `./corpus`.

#![no_main]

use std::sync::LazyLock;

use coxa_fuzz::{Parser, parser};

static CHOSEN: LazyLock<&Parser> =
    LazyLock::new(|| parser(&std::env::var("COXA_FUZZ_PARSER").unwrap_or_default()));

libfuzzer_sys::fuzz_target!(
    init: {
        for (index, seed) in (CHOSEN.seeds)().iter().enumerate() {
            std::fs::write(format!("corpus/seed-{index}"), seed).expect("./corpus is writable");
        }
    },
    |bytes: &[u8]| {
        (CHOSEN.check)(bytes);
    }
);
