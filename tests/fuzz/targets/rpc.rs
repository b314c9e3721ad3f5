//! The `rpc` target.

#![no_main]

use hearth_fuzz::RPC;

libfuzzer_sys::fuzz_target!(init: RPC.write_corpus(), |input: &[u8]| {
    (RPC.run)(input);
});
