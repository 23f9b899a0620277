//! Parameters, and questions to a person.

#[path = "../common/mod.rs"]
mod common;

mod forms;
mod questions;
mod values;
