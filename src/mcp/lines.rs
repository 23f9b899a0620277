//! One line from the host: the message in it, or the JSON-RPC error that it is owed.
//! rmcp's own reader drops a line that it cannot parse, and the host would then wait for ever.

use std::fmt;

use rmcp::ErrorData;
use rmcp::model::ClientJsonRpcMessage;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::text;

pub const MAX_LINE_BYTES: usize = 16 << 20;

/// Marks a `tools/call` that has `task`, a parameter of protocol 2025-11-25 that rmcp drops.
#[derive(Clone)]
pub struct AsksForTask;

pub enum InputLine {
    Message(Box<ClientJsonRpcMessage>),
    Bad(Rejection),
    /// Blank, or broken but owed no reply.
    Ignored,
}

/// Unlike rmcp's error, it can repeat any id, and has JSON-RPC's `null` where there is none.
#[derive(Serialize)]
pub struct Rejection {
    jsonrpc: &'static str,
    id: Value,
    error: ErrorData,
}

/// `line` is without its line end. Of a line that is too long, the start is enough.
pub fn parse(line: &[u8]) -> InputLine {
    if line.len() > MAX_LINE_BYTES {
        let message = format!("The message is longer than {} MiB. Send a shorter one.", MAX_LINE_BYTES >> 20);
        return Envelope::of(line).reject(ErrorData::invalid_request(message, None));
    }
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    if line.is_empty() {
        return InputLine::Ignored;
    }
    let json: Value = match serde_json::from_slice(line) {
        Ok(json) => json,
        Err(cause) => {
            let message = format!(
                "The line cannot be read: {cause}. Send one JSON object a line, in UTF-8, nested at most 127 deep."
            );
            return Envelope::of(line).reject(ErrorData::parse_error(message, None));
        }
    };
    if let Ok(mut message) = ClientJsonRpcMessage::deserialize(&json) {
        if json["params"]["task"].is_object() {
            message.insert_extension(AsksForTask);
        }
        return InputLine::Message(Box::new(message));
    }
    let invalid = |message| ErrorData::invalid_request(message, None);
    let error = match (json["method"].as_str(), json.get("id")) {
        _ if json.is_array() => invalid("MCP has no batches. Send each request on a line of its own."),
        _ if json["jsonrpc"] != "2.0" => invalid(r#"A request is a JSON object with "jsonrpc": "2.0"."#),
        (None, _) => invalid("A request needs a `method`, as a string."),
        (Some(_), None) => return InputLine::Ignored,
        (_, Some(id)) if !id.is_string() && !id.is_i64() => invalid("`id` must be a string or a whole number."),
        _ if json.get("result").or(json.get("error")).is_some() => invalid("A request has no `result` or `error`."),
        (Some(method), _) if json["params"].is_object() || json["params"].is_array() => bad_params(method),
        _ => invalid("`params` must be an object."),
    };
    Envelope::of(line).reject(error)
}

pub fn bad_params(method: &str) -> ErrorData {
    ErrorData::invalid_params(format!("`params` does not have the shape that {} takes.", text::head(method, 100)), None)
}

/// What the top level of a line shows, up to the place where it breaks. The depth of the values does not matter.
#[derive(Default)]
struct Envelope {
    id: Value,
    has_method: bool,
    has_answer: bool,
}

impl Envelope {
    fn of(line: &[u8]) -> Self {
        let (mut envelope, line) = (Self::default(), String::from_utf8_lossy(line));
        let _ = serde_json::Deserializer::from_str(&line).deserialize_map(&mut envelope);
        envelope
    }

    /// A broken response gets no reply, or the two sides could answer each other without end.
    fn reject(self, error: ErrorData) -> InputLine {
        if self.has_answer && !self.has_method {
            return InputLine::Ignored;
        }
        InputLine::Bad(Rejection { jsonrpc: "2.0", id: self.id, error })
    }
}

impl<'de> Visitor<'de> for &mut Envelope {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let mut next = fields.next_key::<String>()?;
        while let Some(key) = next {
            self.has_method |= key == "method";
            self.has_answer |= key == "result" || key == "error";
            let id =
                if key == "id" { fields.next_value()? } else { fields.next_value().map(|IgnoredAny| Value::Null)? };
            // A number is only known to be whole once something follows it.
            next = fields.next_key()?;
            if id.is_string() || id.is_number() {
                self.id = id;
            }
        }
        Ok(())
    }
}
