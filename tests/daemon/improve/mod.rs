//! Findings, evaluations and proposals.

pub mod cases;
mod eval;
mod findings;
mod proposals;
