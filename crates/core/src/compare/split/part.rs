//! The parts into which a change's files are divided.

/// A changed file, or all that belongs to one role in a file that has several.
pub struct ChangedPart {
    pub path: String,
    pub role: Role,
    /// This is `None` if the change adds the file.
    pub before: Option<String>,
    /// This is `None` if the change removes the file.
    pub after: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Code,
    /// Tests, and their helpers and data.
    Tests,
    /// A script or a setting that selects or runs the tests.
    Runner,
}

/// A changed file that holds both code and tests, with the two separated.
pub struct MixedFile {
    /// The role of the part that is not code.
    pub test_role: Role,
    pub tests: Versions,
    pub code: Versions,
    pub new_code_with_old_tests: String,
    pub old_code_with_new_tests: String,
}

/// A text before and after the change.
pub struct Versions {
    pub before: String,
    pub after: String,
}

impl Versions {
    pub fn differ(&self) -> bool {
        self.before != self.after
    }
}
