//! What the `[lab]` table may say.

use url::Url;

pub const MAX_QUEUE_SECONDS: u64 = 3600;

/// The broker's address, or why the registry may not have it.
pub fn broker_url(written: &str) -> Result<Url, &'static str> {
    let url = Url::parse(written)
        .ok()
        .filter(|url| matches!(url.scheme(), "tls" | "nats") && url.host().is_some())
        .ok_or("`url` must look like \"tls://broker.example:4222\".")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("`url` cannot hold credentials. Remove them, and set TEST_ENVS_LAB_CREDENTIALS.");
    }
    if url.scheme() == "nats" && !is_loopback(url.host_str().unwrap_or_default()) {
        return Err(
            "an unencrypted connection is allowed only to this machine (loopback). Use tls://, with credentials from \
             `test-envs lab init`.",
        );
    }
    Ok(url)
}

pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}
