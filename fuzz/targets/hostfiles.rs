#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    ferrite_fuzz::hostfiles::check(input);
});
