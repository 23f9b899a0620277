//! A file's bytes as text, in the encoding that the file names.

use encoding_rs::{Encoding, UTF_8};
use oem_cp::code_table::DECODING_TABLE_CP_MAP;
use oem_cp::code_table_type::TableType;
use quick_xml::Reader;
use quick_xml::events::Event;

use super::Unusable;
use crate::text;

/// What stands before a code page's number, as Windows, Python, Java and .NET write it.
const CODE_PAGE_PREFIXES: [&str; 7] = ["cp", "ms", "ibm", "oem", "windows", "xwindows", "xibm"];

pub enum Decoder {
    Standard(encoding_rs::Decoder),
    /// A code page of the Windows console, such as 850.
    Console(u16, &'static TableType),
}

impl Decoder {
    /// By the byte order mark at the `start` of the file, or else by its declaration.
    pub fn of(start: &[u8]) -> Result<Self, Unusable> {
        let label = declared_label(start).filter(|_| Encoding::for_bom(start).is_none());
        let Some(label) = label else { return Ok(Self::Standard(UTF_8.new_decoder())) };
        let plain = label.to_ascii_lowercase().replace(['-', '_', ' '], "");
        let page = CODE_PAGE_PREFIXES.iter().find_map(|prefix| plain.strip_prefix(prefix)?.parse().ok());
        let spellings = [label.clone(), label.replace('_', "-"), plain];
        let by_name = spellings.iter().find_map(|name| Encoding::for_label_no_replacement(name.as_bytes()));
        let standard = by_name.or_else(|| codepage::to_encoding_no_replacement(page?));
        // A declaration that reads as ASCII is not UTF-16, whatever it says.
        (standard.map(|encoding| Self::Standard(encoding.output_encoding().new_decoder())))
            .or_else(|| Some(Self::Console(page?, DECODING_TABLE_CP_MAP.get(&page?)?)))
            .ok_or_else(|| Unusable::UnknownEncoding(text::head(&label, 40)))
    }

    /// The text of the next bytes, and whether some of them had to be replaced. No bytes mean the end of the file.
    pub fn decode(&mut self, bytes: &[u8]) -> (String, bool) {
        match self {
            Self::Standard(decoder) => {
                let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
                let (.., replaced) = decoder.decode_to_string(bytes, &mut text, bytes.is_empty());
                (text, replaced)
            }
            Self::Console(_, table) => {
                let text = table.decode_string_lossy(bytes);
                let replaced = text.contains(char::REPLACEMENT_CHARACTER);
                (text, replaced)
            }
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Standard(decoder) => decoder.encoding().name().to_owned(),
            Self::Console(page, _) => format!("cp{page}"),
        }
    }
}

fn declared_label(start: &[u8]) -> Option<String> {
    let Ok(Event::Decl(declaration)) = Reader::from_reader(start.trim_ascii_start()).read_event() else { return None };
    Some(declaration.encoding()?.ok()?.to_string())
}
