//! No damage to a real `_metadata` makes its parser panic, or allocate out of proportion.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

#[allow(dead_code, unused_imports)]
#[path = "../../src/savepoint/format/mod.rs"]
mod format;

use format::metadata::{self, Stream};

/// Parses the bytes as `inspect` does, but skips the state that is in other files.
fn is_readable(bytes: &[u8]) -> bool {
    let Ok(metadata) = metadata::parse(bytes) else { return false };
    metadata.operators.iter().flat_map(|operator| &operator.heads).all(|head| match head.stream {
        Stream::Inline(bytes) => {
            format::head::parse(&bytes[..head.length as usize], head.is_keyed).is_ok()
        }
        Stream::File { .. } => true,
    })
}

pub fn survives(whole: &[u8]) {
    assert!(is_readable(whole));
    let config = Config {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let telling = prop_oneof![Just(i32::MAX), Just(-1), Just(0), 0..20, any::<i32>()];
    let damage = (any::<Index>(), prop::collection::vec((any::<Index>(), telling), 1..30));
    let result = TestRunner::new(config).run(&damage, |(cut, overwrites)| {
        // The last bytes only close the serialized Java object that ends the file.
        prop_assert!(!is_readable(&whole[..cut.index(whole.len() - 400)]));
        let mut damaged = whole.to_vec();
        for (at, number) in overwrites {
            damaged[at.index(whole.len() - 4)..][..4].copy_from_slice(&number.to_be_bytes());
            let peak = allocation_counter::measure(|| _ = is_readable(&damaged)).bytes_max;
            prop_assert!(peak < 10 * whole.len() as u64);
        }
        Ok(())
    });
    result.unwrap();
}
