//! Findings, evaluations and proposals.

mod backtest;
mod backtest_cases;
mod backtest_climb;
mod backtest_future;
pub mod cases;
mod eval;
mod findings;
mod proposals;
