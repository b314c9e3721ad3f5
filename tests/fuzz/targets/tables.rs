//! The `tables` target.

#![no_main]

use hearth_fuzz::TABLES;

libfuzzer_sys::fuzz_target!(init: TABLES.write_corpus(), |input: &[u8]| {
    (TABLES.run)(input);
});
