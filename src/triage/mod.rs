//! What a senior engineer would look up about a failure, without running anything again.
