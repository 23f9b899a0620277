//! Reads JUnit XML as a stream.
