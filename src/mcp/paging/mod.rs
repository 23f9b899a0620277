//! How each reply is cut to a page that a host shows whole.

use serde::Serialize;
use serde_json::{Value, json};

use super::budget;

pub trait Paged: Serialize + Sized {
    /// What fits in the budget, with a cursor to the rest. A reply that is always short stays as it is.
    fn page(self) -> Self {
        self
    }

    fn to_json(self) -> Value {
        budget::fit(json!(self.page()))
    }
}

impl Paged for Value {}
