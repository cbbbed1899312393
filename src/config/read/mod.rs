//! Reads the files that operators write, and reports what is wrong with them. It knows no particular file.
//!
//! A [`SourceFile`] is parsed into a type, and a [`Validator`] then checks the values. Both add to [`Problems`]
//! and carry on, so that an operator sees every mistake at once.

mod explain;
mod files;
mod names;
mod problem;
mod source;
mod validator;
pub mod values;

pub use explain::explain;
pub use files::{
    BROKEN_LINK_HINT, file_name, file_stem, files_with_extension, load_json_schema, normalize_text,
    read_text, visible_entries,
};
pub use names::{has_duplicates, validate_name};
pub use problem::{Problem, Problems};
pub use source::SourceFile;
pub use validator::Validator;
