//! XML in bounded memory. quick-xml reads the markup; text and CDATA, which it would hold whole, are excerpted here.

use std::io::{self, BufRead, BufReader, Read};

use memchr::memmem;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Error, Reader, escape};

use super::Unusable;
use super::decode::Decoder;
use crate::text;

const MAX_DEPTH: usize = 256;
/// Runners repeat a whole assertion diff in the `message` attribute.
const MAX_TAG_BYTES: usize = 128 << 20;
const MAX_NAME_BYTES: usize = 1024;
const CHUNK_BYTES: usize = 64 << 10;
const CDATA_OPEN: &[u8] = b"<![CDATA[";
/// Longer than `CDATA_OPEN` and than any character reference.
const LOOKAHEAD: usize = 16;

pub enum Node {
    Open(Tag),
    Close,
}

pub struct Tag {
    /// Without a namespace prefix, in lower case.
    pub name: String,
    attributes: Vec<(String, String)>,
}

impl Tag {
    fn of(start: &BytesStart) -> Result<Self, String> {
        if start.name().as_ref().len() > MAX_NAME_BYTES {
            return Err(format!("an element's name is longer than {MAX_NAME_BYTES} bytes"));
        }
        let mut attributes = Vec::new();
        for attribute in start.attributes().with_checks(false).take(256) {
            let attribute = attribute.map_err(|cause| cause.to_string())?;
            let value = unescaped(&text::head(&attribute.value, 4 * Excerpt::KEPT));
            attributes.push((attribute.key.as_ref().to_ascii_lowercase(), value));
        }
        Ok(Self { name: start.local_name().as_ref().to_ascii_lowercase(), attributes })
    }

    /// An empty value counts as none.
    pub fn get(&self, key: &str) -> Option<&str> {
        let (_, value) = self.attributes.iter().find(|(name, _)| name == key)?;
        Some(value.trim()).filter(|value| !value.is_empty())
    }
}

pub struct XmlStream {
    reader: Reader<XmlInput>,
    markup: Vec<u8>,
    depth: usize,
    owes_close: bool,
}

impl XmlStream {
    pub fn open(file: impl Read + 'static) -> Result<Self, Unusable> {
        let mut file = BufReader::with_capacity(CHUNK_BYTES, file);
        let decoder = Decoder::of(file.fill_buf()?)?;
        let (file, buffer) = (Some(Box::new(file) as Box<dyn BufRead>), Vec::new());
        let source = XmlInput { file, decoder, has_replaced: false, buffer, position: 0, allowance: 0, line: 1 };
        Ok(Self { reader: Reader::from_reader(source), markup: Vec::new(), depth: 0, owes_close: false })
    }

    /// The name of the encoding, if some of the bytes that were read did not fit it.
    pub fn undecodable(&self) -> Option<String> {
        let source = self.reader.get_ref();
        source.has_replaced.then(|| source.decoder.name())
    }

    /// The next start or end of an element. The text before it goes to `text`.
    pub fn next(&mut self, mut text: Option<&mut Excerpt>) -> Result<Option<Node>, Unusable> {
        if std::mem::take(&mut self.owes_close) {
            return Ok(Some(Node::Close));
        }
        loop {
            self.reader.get_mut().take_text(text.as_deref_mut())?;
            self.reader.get_mut().allowance = MAX_TAG_BYTES;
            self.markup.clear();
            let line = self.reader.get_ref().line;
            let malformed = |cause: String| Unusable::Malformed { line, cause: text::head(&cause, 200) };
            let start = match self.reader.read_event_into(&mut self.markup) {
                Ok(Event::Start(_)) if self.depth == MAX_DEPTH => return Err(Unusable::TooDeep(MAX_DEPTH)),
                Ok(Event::Start(start)) => {
                    self.depth += 1;
                    start
                }
                Ok(Event::Empty(start)) => {
                    self.owes_close = true;
                    start
                }
                Ok(Event::End(_)) => {
                    self.depth -= 1;
                    return Ok(Some(Node::Close));
                }
                Ok(Event::Eof) if self.depth == 0 => return Ok(None),
                Ok(Event::Eof) => return Err(Unusable::CutOff),
                Ok(_) => continue,
                Err(Error::Io(cause)) if cause.kind() == io::ErrorKind::FileTooLarge => {
                    return Err(Unusable::TooLarge(format!("{} MB for one tag or comment", MAX_TAG_BYTES >> 20)));
                }
                Err(Error::Syntax(_)) if self.reader.get_mut().ahead()?.is_empty() => return Err(Unusable::CutOff),
                Err(cause) => return Err(malformed(cause.to_string())),
            };
            return Tag::of(&start).map(|tag| Some(Node::Open(tag))).map_err(malformed);
        }
    }
}

/// Resolves XML's own five entities and character references. Any other stays as it is written.
fn unescaped(raw: &str) -> String {
    let mut plain = String::with_capacity(raw.len());
    let mut rest = raw;
    while let Some(start) = rest.find('&') {
        plain.push_str(&rest[..start]);
        rest = &rest[start..];
        let length = rest.bytes().take(LOOKAHEAD).position(|byte| byte == b';').map_or(1, |end| end + 1);
        let (resolved, length) = escape::unescape(&rest[..length]).map_or(("&".into(), 1), |text| (text, length));
        plain.push_str(&resolved);
        rest = &rest[length..];
    }
    plain + rest
}

/// The start and the end of a text of any length, still escaped.
#[derive(Default)]
pub struct Excerpt {
    start: Vec<u8>,
    end: Vec<u8>,
    is_cut: bool,
}

impl Excerpt {
    const KEPT: usize = 8 << 10;

    pub fn push(&mut self, bytes: &[u8]) {
        let (first, rest) = bytes.split_at(bytes.len().min(Self::KEPT - self.start.len()));
        self.start.extend_from_slice(first);
        self.end.extend_from_slice(rest);
        if self.end.len() > 2 * Self::KEPT {
            self.end.drain(..self.end.len() - Self::KEPT);
            self.is_cut = true;
        }
    }

    fn push_literal(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'&') {
            self.push(piece);
            if piece.ends_with(b"&") {
                self.push(b"amp;");
            }
        }
    }

    pub fn text(&self) -> String {
        let gap = if self.is_cut { "\n[…]\n" } else { "" };
        let raw = [&self.start, gap.as_bytes(), &self.end].concat();
        text::printable(unescaped(&String::from_utf8_lossy(&raw)).as_bytes()).trim().to_owned()
    }
}

/// The decoded file, with enough lookahead to recognise CDATA.
struct XmlInput {
    /// Until its end.
    file: Option<Box<dyn BufRead>>,
    decoder: Decoder,
    has_replaced: bool,
    buffer: Vec<u8>,
    position: usize,
    /// How much more quick-xml may take for the present tag.
    allowance: usize,
    line: usize,
}

impl XmlInput {
    /// At least `LOOKAHEAD` bytes, except at the end of the file.
    fn ahead(&mut self) -> io::Result<&[u8]> {
        while self.buffer.len() - self.position < LOOKAHEAD
            && let Some(file) = &mut self.file
        {
            self.buffer.drain(..std::mem::take(&mut self.position));
            let bytes = file.fill_buf()?;
            let ((text, replaced), length) = (self.decoder.decode(bytes), bytes.len());
            file.consume(length);
            self.buffer.extend_from_slice(text.as_bytes());
            self.has_replaced |= replaced;
            self.file.take_if(|_| length == 0);
        }
        Ok(&self.buffer[self.position..])
    }

    /// Moves to the next markup that is not CDATA.
    fn take_text(&mut self, mut text: Option<&mut Excerpt>) -> Result<(), Unusable> {
        loop {
            let ahead = self.ahead()?;
            if ahead.starts_with(CDATA_OPEN) {
                self.consume(CDATA_OPEN.len());
                self.take_cdata(text.as_deref_mut())?;
                continue;
            }
            let length = memchr::memchr(b'<', ahead).unwrap_or(ahead.len());
            if length == 0 {
                return Ok(());
            }
            if let Some(text) = &mut text {
                text.push(&ahead[..length]);
            }
            self.consume(length);
        }
    }

    fn take_cdata(&mut self, mut text: Option<&mut Excerpt>) -> Result<(), Unusable> {
        const CLOSE: &[u8] = b"]]>";
        loop {
            let ahead = self.ahead()?;
            let end = memmem::find(ahead, CLOSE);
            if end.is_none() && ahead.len() < LOOKAHEAD {
                return Err(Unusable::CutOff);
            }
            let length = end.unwrap_or(ahead.len() - CLOSE.len());
            if let Some(text) = &mut text {
                text.push_literal(&ahead[..length]);
            }
            self.consume(length);
            if end.is_some() {
                self.consume(CLOSE.len());
                return Ok(());
            }
        }
    }
}

impl BufRead for XmlInput {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.allowance == 0 { Err(io::ErrorKind::FileTooLarge.into()) } else { self.ahead() }
    }

    fn consume(&mut self, amount: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.buffer[self.position..][..amount]).count();
        self.position += amount;
        self.allowance = self.allowance.saturating_sub(amount);
    }
}

impl Read for XmlInput {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let amount = self.fill_buf()?.read(out)?;
        self.consume(amount);
        Ok(amount)
    }
}
