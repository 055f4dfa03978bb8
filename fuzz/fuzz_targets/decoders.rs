//! Checks the core's decoders. The first byte selects the decoder, and the second the chunk size.

#![no_main]

use ascprof_fuzz::decoders::DECODER_CHECKS;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [decoder_index, chunk_size, bytes @ ..] = input {
        let check = DECODER_CHECKS[usize::from(*decoder_index) % DECODER_CHECKS.len()];
        check(bytes, usize::from(*chunk_size) + 1);
    }
});
