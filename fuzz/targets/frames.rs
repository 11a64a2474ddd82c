#![no_main]

libfuzzer_sys::fuzz_target!(|input| ottla_fuzz::frames::run(input));
