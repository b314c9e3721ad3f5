//! The `files` target.

#![no_main]

use hearth_fuzz::FILES;

libfuzzer_sys::fuzz_target!(init: FILES.write_corpus(), |input: &[u8]| {
    (FILES.run)(input);
});
