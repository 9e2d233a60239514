//! Seeded mutations of sound inputs, and the inputs that once broke a parser.

use coxa_core::ipc::wire::REQUEST_SIZE;
use coxa_fuzz::seeds::GFX908;
use coxa_fuzz::{PARSERS, parser};
use hsa_backend::code::CodeObject;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Headers come first, so half of the edits land in the first bytes.
fn edited(seed: &[u8], edits: &[(Index, bool, u64, usize)]) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for &(place, early, value, width) in edits {
        let place = place.index(if early {
            seed.len().min(512)
        } else {
            seed.len()
        });
        bytes[place..]
            .iter_mut()
            .zip(value.to_le_bytes())
            .take(width)
            .for_each(|(byte, new)| *byte = new);
    }
    bytes
}

fn survives_mutations(name: &str) {
    let (parser, seeds) = (parser(name), (parser(name).seeds)());
    let value = prop_oneof![
        any::<u64>(),
        0..300u64,
        Just(u64::MAX),
        (0..64).prop_map(|bit| 1u64 << bit)
    ];
    let edits = prop::collection::vec((any::<Index>(), any::<bool>(), value, 1..=8usize), 1..4);
    let config = Config {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&(any::<Index>(), edits), |(seed, edits)| {
        (parser.check)(&edited(seed.get::<Vec<u8>>(&seeds), &edits));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn bundles_survive_mutations() {
    survives_mutations("bundles");
}

#[test]
fn code_objects_survive_mutations() {
    survives_mutations("elf");
}

#[test]
fn metadata_survives_mutations() {
    survives_mutations("metadata");
}

#[test]
fn handles_survive_mutations() {
    survives_mutations("handles");
}

#[test]
fn messages_survive_mutations() {
    survives_mutations("messages");
}

#[test]
fn every_seed_is_accepted_whole_and_refused_cut_short() {
    for parser in &PARSERS {
        for seed in (parser.seeds)() {
            assert!((parser.check)(&seed), "{}", parser.name);
            // A decompressor needs none of its stream's trailer.
            let lengths = (0..seed.len() - if parser.name == "bundles" { 8 } else { 0 }).rev();
            // The start of a reply can be a request, which then names no export.
            for length in lengths
                .step_by(1 + seed.len() / 300)
                .filter(|&length| length != REQUEST_SIZE)
            {
                assert!(
                    !(parser.check)(&seed[..length]),
                    "{} of {length} bytes",
                    parser.name
                );
            }
        }
    }
}

/// Thousands of headers that describe the same bytes would take time and memory by the square.
#[test]
fn a_note_is_not_read_again_for_each_header_that_names_it() {
    const HEADER: usize = 56;
    let (table, count) = (usize::from(GFX908[32]), usize::from(GFX908[56]));
    let headers = &GFX908[table..][..count * HEADER];
    let note = headers
        .chunks(HEADER)
        .find(|header| header[..4] == [4, 0, 0, 0])
        .unwrap();
    let mut file = [GFX908, headers, &note.repeat(5000)].concat();
    file[32..40].copy_from_slice(&GFX908.len().to_le_bytes());
    file[56..58].copy_from_slice(&(count as u16 + 5000).to_le_bytes());
    assert!(CodeObject::parse(&file).is_err_and(|error| error.to_string().contains("overlap")));
}

/// Its check asserts that a block of the largest size is possible.
#[test]
fn a_largest_block_size_of_zero_sets_no_limit() {
    let (metadata, key) = (parser("metadata"), b".max_flat_workgroup_size\xcd");
    let mut note = (metadata.seeds)().remove(0);
    let value = note
        .windows(key.len())
        .position(|bytes| bytes == key)
        .unwrap()
        + key.len();
    note[value..][..2].fill(0);
    assert!((metadata.check)(&note));
}
