//! Removes old runs, when asked to.
