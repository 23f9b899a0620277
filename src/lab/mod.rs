//! Runs on other stations, over NATS JetStream.
