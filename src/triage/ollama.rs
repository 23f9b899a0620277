//! The little of Ollama's HTTP API that is needed: one question, and which models it has.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use url::Url;

use crate::registry::format::OllamaTable;
use crate::{host, text};

const DEFAULT_PORT: u16 = 11434;
const CONTEXT_TOKENS: u32 = 8192;
const ANSWER_TOKENS: u32 = 900;
/// For a model that cannot be stopped from thinking. With the longest question it still fits the context.
const THINKING_TOKENS: u32 = 2000;
const MAX_REPLY_BYTES: u64 = 1 << 20;
const CONNECT_LIMIT: Duration = Duration::from_secs(5);
const LONGEST_LIMIT: Duration = Duration::from_secs(24 * 3600);

/// Why there is no answer, and the fix.
#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    /// No model was put to work, so asking again costs nothing.
    #[error("{0}")]
    NotAsked(String),
    #[error("{0}")]
    NoAnswer(String),
}

pub struct Ollama<'a> {
    pub url: Url,
    settings: &'a OllamaTable,
}

impl<'a> Ollama<'a> {
    pub fn of(settings: &'a OllamaTable) -> Result<Self, Trouble> {
        let address = settings.url.clone().or_else(|| host::setting("OLLAMA_HOST")).unwrap_or_default();
        let url = base_url(&address).ok_or_else(|| {
            Trouble::NotAsked(format!(
                "`{}` is not an http:// address. Set [ollama] url or OLLAMA_HOST like http://127.0.0.1:{DEFAULT_PORT}.",
                text::head(address.rsplit('@').next().unwrap_or_default(), 100)
            ))
        })?;
        Ok(Self { url, settings })
    }

    /// Whether it is up and has the model. Loads nothing.
    pub fn check(&self, limit: Duration) -> Result<(), Trouble> {
        let reply = self.reply(agent(limit).get(self.endpoint("tags")).call(), limit)?;
        let tagged =
            |name: &str| if name.contains(':') { name.to_lowercase() } else { name.to_lowercase() + ":latest" };
        let mut names = reply["models"].as_array().into_iter().flatten().filter_map(|model| model["name"].as_str());
        if names.any(|name| tagged(name) == tagged(&self.settings.model)) { Ok(()) } else { Err(self.lacks_model()) }
    }

    /// What the model says, which should fit `schema` but need not.
    pub fn ask(&self, instructions: &str, question: &str, schema: &Value) -> Result<String, Trouble> {
        let limit = Duration::from_secs(self.settings.timeout_seconds).min(LONGEST_LIMIT);
        let deadline = Instant::now() + limit;
        let chat = |thinks: bool| {
            let tokens = if thinks { ANSWER_TOKENS + THINKING_TOKENS } else { ANSWER_TOKENS };
            let request = json!({
                "model": self.settings.model,
                "messages": [{"role": "system", "content": instructions}, {"role": "user", "content": question}],
                "format": schema,
                "stream": false,
                "think": if thinks { json!("low") } else { json!(false) },
                "options": {"temperature": 0, "num_ctx": CONTEXT_TOKENS, "num_predict": tokens},
            });
            let agent = agent(deadline.saturating_duration_since(Instant::now()));
            Ok((self.reply(agent.post(self.endpoint("chat")).send_json(request), limit)?, tokens))
        };
        // gpt-oss answers nothing unless it is given a level of thinking, and other models refuse a level.
        let needs_level = self.settings.model.to_lowercase().contains("gpt-oss");
        let (mut reply, mut tokens) = chat(needs_level)?;
        if !needs_level && has_only_thought(&reply) {
            match chat(true) {
                Err(Trouble::NotAsked(_)) => {}
                again => (reply, tokens) = again?,
            }
        }
        if reply["done_reason"] == "length" {
            return Err(Trouble::NoAnswer(format!(
                "The model had not finished after {tokens} tokens. Try another [ollama] model."
            )));
        }
        Ok(reply["message"]["content"].as_str().unwrap_or_default().to_owned())
    }

    /// The address without a user name and password.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    fn endpoint(&self, name: &str) -> String {
        format!("{}/api/{name}", self.url.as_str().trim_end_matches('/'))
    }

    fn reply(
        &self,
        sent: Result<ureq::http::Response<ureq::Body>, ureq::Error>,
        limit: Duration,
    ) -> Result<Value, Trouble> {
        let origin = self.origin();
        let trouble = |cause| match cause {
            ureq::Error::Timeout(ureq::Timeout::Global) => Trouble::NoAnswer(format!(
                "Ollama at {origin} gave no answer within {} s. Raise [ollama] timeout_seconds or use a smaller model.",
                limit.as_secs()
            )),
            ureq::Error::BodyExceedsLimit(_) => {
                Trouble::NoAnswer(format!("{origin} sent over 1 MB, which cannot be an answer. Check [ollama] url."))
            }
            cause => Trouble::NotAsked(format!(
                "Cannot reach Ollama at {origin} ({cause}). Start it with `ollama serve`, or correct [ollama] url."
            )),
        };
        let mut response = sent.map_err(trouble)?;
        let body = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec().map_err(trouble)?;
        let (status, reply) = (response.status(), serde_json::from_slice::<Value>(&body).unwrap_or_default());
        match reply["error"].as_str() {
            Some(_) if status == 404 => Err(self.lacks_model()),
            Some(error) => Err(Trouble::NotAsked(format!(
                "Ollama at {origin} answered {status}: {}. Its own log says more.",
                text::head(&text::printable(error.as_bytes()), 300)
            ))),
            None if status.is_success() && reply.is_object() => Ok(reply),
            None => Err(Trouble::NotAsked(format!(
                "{origin} answered {status}, and does not seem to be Ollama. Check [ollama] url."
            ))),
        }
    }

    fn lacks_model(&self) -> Trouble {
        let model = text::head(&self.settings.model, 100);
        Trouble::NotAsked(format!("Ollama at {} lacks the model {model}. Run `ollama pull {model}`.", self.origin()))
    }
}

/// The model worked and gave no text, as gpt-oss does under another name.
fn has_only_thought(reply: &Value) -> bool {
    let has = |key: &str| reply["message"][key].as_str().is_some_and(|text| !text.trim().is_empty());
    !has("content") && (has("thinking") || reply["eval_count"].as_u64() > Some(1))
}

/// Source code goes to the given address alone: through no proxy, and after no redirect.
fn agent(limit: Duration) -> ureq::Agent {
    let config = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
    config.timeout_connect(Some(CONNECT_LIMIT)).timeout_global(Some(limit)).build().into()
}

/// Reads an address as Ollama reads `OLLAMA_HOST`. One that means "every interface" to a server means this machine.
fn base_url(address: &str) -> Option<Url> {
    let address = address.trim().trim_matches(['"', '\'']);
    let mut url = if address.contains("://") {
        Url::parse(address).ok()?
    } else {
        let (authority, path) = address.split_once('/').unwrap_or((address, ""));
        let authority = match authority.parse::<std::net::Ipv6Addr>() {
            Ok(bare) => format!("[{bare}]"),
            Err(_) if authority.is_empty() || authority.starts_with(':') => format!("127.0.0.1{authority}"),
            Err(_) => authority.to_owned(),
        };
        let has_port = authority.rsplit(']').next()?.contains(':');
        let port = if has_port { String::new() } else { format!(":{DEFAULT_PORT}") };
        Url::parse(&format!("http://{authority}{port}/{path}")).ok()?
    };
    if matches!(url.host_str()?, "0.0.0.0" | "[::]") {
        url.set_host(Some("127.0.0.1")).ok()?;
    }
    (url.scheme() == "http").then_some(url)
}

#[cfg(test)]
mod tests {
    #[test]
    fn addresses_are_read_as_ollama_reads_them() {
        for (written, meant) in [
            ("", "http://127.0.0.1:11434/"),
            ("0.0.0.0", "http://127.0.0.1:11434/"),
            (":8080", "http://127.0.0.1:8080/"),
            ("::1", "http://[::1]:11434/"),
            ("[::]:9", "http://127.0.0.1:9/"),
            ("\"localhost:80\"", "http://localhost/"),
            ("localhost/ollama", "http://localhost:11434/ollama"),
            ("HTTP://0.0.0.0:9/", "http://127.0.0.1:9/"),
        ] {
            assert_eq!(super::base_url(written).map(String::from).as_deref(), Some(meant), "{written}");
        }
        for written in ["file:///x", "https://localhost", "localhost:port", "a b"] {
            assert_eq!(super::base_url(written), None, "{written}");
        }
    }
}
