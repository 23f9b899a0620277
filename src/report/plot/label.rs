//! The text in a plot. A PNG can show only the Latin letters that are built in.

/// The room for one character.
pub const CHARACTER: f32 = 6.6;

/// At most `most` characters, each of which can be drawn.
pub fn plain(text: &str, most: usize) -> String {
    let spelt = text.replace(['\u{3a9}', '\u{2126}'], "Ohm").replace('\u{3bc}', "µ").replace('\u{2103}', "°C");
    let is_drawn = |sign: char| matches!(sign, ' '..='~' | '¡'..='¬' | '®'..='ž');
    spelt.chars().take(most).map(|sign| if is_drawn(sign) { sign } else { '?' }).collect()
}

pub fn width_of(text: &str) -> f32 {
    text.chars().count() as f32 * CHARACTER
}

pub fn for_svg(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
