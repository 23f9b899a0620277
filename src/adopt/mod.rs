//! Taking over an existing project: its registry, its editor config and its past results.
