#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    ferrite_fuzz::pmi_lines::check(input);
    ferrite_fuzz::pmi_values::check(input);
});
