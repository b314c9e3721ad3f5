//! The `stored` target.

#![no_main]

use hearth_fuzz::STORED;

libfuzzer_sys::fuzz_target!(init: STORED.write_corpus(), |input: &[u8]| {
    (STORED.run)(input);
});
