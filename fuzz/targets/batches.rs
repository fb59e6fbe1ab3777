#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    shmem_core::fuzzing::check_batch(input);
    shmem_core::fuzzing::check_headers(input);
});
