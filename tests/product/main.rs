//! The product as its users meet it: the real binary, with real Python, git and Pandoc. One module a topic.

#[path = "../common/mod.rs"]
mod common;
