//! Drives the fuzz targets, which are the tests in each `fuzz` module.
//!
//! `cargo test` gives a target its seeds and some fixed mutations of them. `tests/fuzz.sh` gives it to libFuzzer.

#![expect(clippy::unwrap_used, reason = "only tests run this code")]

#[cfg(feature = "libfuzzer")]
pub use guided::fuzz;
#[cfg(not(feature = "libfuzzer"))]
pub use seeded::fuzz;

#[cfg(not(feature = "libfuzzer"))]
mod seeded {
    use fastrand::Rng;

    const MUTATIONS: usize = 600;
    const AWKWARD: [&str; 12] = [
        "\n",
        "\r\n",
        "\n\n",
        "é",
        "\u{feff}",
        "\0",
        "\"",
        "\\",
        "null",
        "-1",
        "99999999999999999999",
        "```",
    ];

    pub fn fuzz(seeds: &[impl AsRef<[u8]>], target: impl Fn(&[u8]) + Send + Sync + 'static) {
        let (seeds, mut random) = (
            Vec::from_iter(seeds.iter().map(AsRef::as_ref)),
            Rng::with_seed(1),
        );
        let mutants = (0..MUTATIONS).map(|_| mutant(&seeds, &mut random));
        for input in seeds.iter().map(|seed| seed.to_vec()).chain(mutants) {
            let survived =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| target(&input))).is_ok();
            assert!(survived, "the input was \"{}\"", input.escape_ascii());
        }
    }

    fn mutant(seeds: &[&[u8]], random: &mut Rng) -> Vec<u8> {
        let span = |bytes: &[u8], random: &mut Rng| {
            let start = random.usize(..=bytes.len());
            start..bytes.len().min(start + random.usize(..24))
        };
        let mut input = random.choice(seeds).unwrap().to_vec();
        for _ in 0..random.usize(1..4) {
            let donor = random.choice(seeds).unwrap();
            let patch = match random.u8(..4) {
                0 => Vec::new(),
                1 => vec![random.u8(..)],
                2 => random.choice(AWKWARD).unwrap().into(),
                _ => donor[span(donor, random)].repeat(random.usize(1..4)),
            };
            input.splice(span(&input, random), patch);
        }
        input
    }
}

#[cfg(feature = "libfuzzer")]
#[expect(unsafe_code, reason = "libFuzzer has only a C interface")]
mod guided {
    use std::ffi::{CString, c_char, c_int};
    use std::path::PathBuf;
    use std::sync::OnceLock;

    type Target = Box<dyn Fn(&[u8]) + Send + Sync>;
    type Callback = extern "C" fn(*const u8, usize) -> c_int;

    static TARGET: OnceLock<Target> = OnceLock::new();

    unsafe extern "C" {
        fn LLVMFuzzerRunDriver(
            argc: *mut c_int,
            argv: *mut *const *const c_char,
            call: Callback,
        ) -> c_int;
    }

    /// A panic cannot leave this function, so it aborts, and libFuzzer saves the input.
    extern "C" fn try_one(data: *const u8, size: usize) -> c_int {
        // SAFETY: libFuzzer lends `size` bytes for the length of the call.
        TARGET.wait()(if size == 0 {
            &[]
        } else {
            unsafe { std::slice::from_raw_parts(data, size) }
        });
        0
    }

    /// libFuzzer ends the process, so each target needs one of its own.
    pub fn fuzz(seeds: &[impl AsRef<[u8]>], target: impl Fn(&[u8]) + Send + Sync + 'static) {
        let corpus = PathBuf::from(std::env::var("FUZZ_CORPUS").unwrap());
        for (index, seed) in seeds.iter().enumerate() {
            std::fs::write(corpus.join(format!("seed-{index}")), seed).unwrap();
        }
        assert!(TARGET.set(Box::new(target)).is_ok());
        let options = std::env::var("FUZZ_OPTIONS").unwrap();
        let words = ["fuzz", corpus.to_str().unwrap()]
            .into_iter()
            .chain(options.split_whitespace());
        let words: Vec<_> = words.map(|word| CString::new(word).unwrap()).collect();
        let pointers: Vec<_> = words
            .iter()
            .map(|word| word.as_ptr())
            .chain([std::ptr::null()])
            .collect();
        // SAFETY: these are a C `main`'s arguments, and they outlive the call.
        assert_eq!(
            unsafe {
                LLVMFuzzerRunDriver(&mut (words.len() as c_int), &mut pointers.as_ptr(), try_one)
            },
            0
        );
    }
}
