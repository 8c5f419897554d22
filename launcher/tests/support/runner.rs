//! Running tests from a program with a `main` of its own, as the stand-in for `sandbox-exec` needs.

use libtest_mimic::{Arguments, Trial};

/// Each function, with its name.
#[macro_export]
macro_rules! tests {
    ($($test:path),* $(,)?) => { [$((stringify!($test), $test as fn())),*] };
}

pub fn run(tests: &[(&str, fn())]) {
    let trial = |&(name, test): &(&str, fn())| {
        Trial::test(name, move || {
            test();
            Ok(())
        })
    };
    libtest_mimic::run(&Arguments::from_args(), tests.iter().map(trial).collect()).exit();
}
