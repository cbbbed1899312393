//! Criteria, proof, the judge and the controller.

mod controller;
mod criteria;
mod goals;
mod judge;
mod links;
mod oversized;
mod proof;
