//! Keeps every reply within what hosts show to a model.

use serde::Serialize;
use serde_json::Value;

use crate::text;
pub use crate::text::{fitting as take, json_size as size};

/// VS Code moves a larger reply into a file.
pub const LIMIT: usize = 8000;
const SHORTEST_CUT: usize = 120;
const NEVER_CUT: [&str; 1] = ["unsafe_equipment"];

/// The bytes that `reply` can still take.
pub fn room_in(reply: &impl Serialize) -> usize {
    LIMIT.saturating_sub(size(reply))
}

/// Cuts `items` to `room` bytes. Returns how many there were, if any had to go.
pub fn cut<T: Serialize>(items: &mut Vec<T>, room: usize) -> Option<usize> {
    let total = items.len();
    items.truncate(take(items.iter(), room).len());
    (items.len() < total).then_some(total)
}

/// The last resort for a reply that is still too large. It says that it was cut.
pub fn fit(reply: Value) -> Value {
    if size(&reply) <= LIMIT {
        return reply;
    }
    let notice = "Long texts and lists were cut to fit. The result file and the log have them in full.";
    let mut reply = shrink(reply, LIMIT - notice.len() - 20);
    if let Some(fields) = reply.as_object_mut() {
        fields.insert("cut".into(), notice.into());
    }
    reply
}

/// Cuts the bulkiest text or list, again and again, until `value` fits in `room` bytes.
pub fn shrink(mut value: Value, room: usize) -> Value {
    while let Some(excess) = size(&value).checked_sub(room).filter(|excess| *excess > 0) {
        if !cut_bulkiest(&mut value, excess, true) {
            break;
        }
    }
    value
}

fn cut_bulkiest(value: &mut Value, excess: usize, is_top: bool) -> bool {
    match value {
        Value::String(whole) if whole.len() > SHORTEST_CUT => {
            *whole = text::head(whole, whole.len().saturating_sub(excess).max(whole.len() / 2).max(SHORTEST_CUT));
            true
        }
        Value::Array(items) if items.len() > 1 => {
            items.truncate(items.len() * 2 / 3);
            true
        }
        Value::Array(items) => items.first_mut().is_some_and(|item| cut_bulkiest(item, excess, false)),
        Value::Object(fields) => {
            let may_cut = fields.iter_mut().filter(|(key, _)| !NEVER_CUT.contains(&key.as_str()));
            let mut by_size: Vec<_> = may_cut.map(|(_, field)| field).collect();
            by_size.sort_by_cached_key(|field| std::cmp::Reverse(size(field)));
            // A map of the tests' own, such as `metrics`, can be bulky through its keys alone.
            let is_bulky_map = !is_top && by_size.len() > 40;
            if !is_bulky_map && by_size.into_iter().any(|field| cut_bulkiest(field, excess, false)) {
                return true;
            }
            let (before, mut kept) = (fields.len(), 0..fields.len() * 2 / 3);
            if !is_top && (is_bulky_map || fields.keys().any(|key| key.len() > SHORTEST_CUT)) {
                fields.retain(|_, _| kept.next().is_some());
            }
            fields.len() < before
        }
        _ => false,
    }
}
