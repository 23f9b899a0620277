//! What one ELF file says of an address.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ops::Range;

use addr2line::gimli::{Dwarf, EndianSlice, RunTimeEndian};
use object::{Architecture, Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use super::dumps::{Address, CodePlace};
use super::source_path;
use crate::record::{Elf, FirmwareFrame};
use crate::text;

const MAX_NAME_BYTES: usize = 200;

pub struct Symbols<'a> {
    pub elf: &'a Elf,
    /// On Arm the lowest bit of an address says Thumb, and is no part of it.
    address_mask: u64,
    code: Vec<Range<u64>>,
    /// By address.
    functions: Vec<(Range<u64>, &'a str)>,
    lines: Option<addr2line::Context<EndianSlice<'a, RunTimeEndian>>>,
    source_files: OnceCell<BTreeSet<String>>,
}

impl<'a> Symbols<'a> {
    pub fn read(elf: &'a Elf, content: &'a [u8]) -> Option<Self> {
        let file = object::File::parse(content).ok()?;
        let address_mask = if file.architecture() == Architecture::Arm { !1 } else { !0 };
        let span = |start: u64, size: u64| start..start.saturating_add(size);
        let code = file.sections().filter(|section| section.kind() == SectionKind::Text);
        let symbols = file.symbols().filter(|symbol| symbol.is_definition());
        let mut symbols: Vec<_> =
            symbols.filter(|it| matches!(it.kind(), SymbolKind::Text | SymbolKind::Data)).collect();
        // Of the names for one address, a strong one says most: every unused handler is a weak alias.
        symbols.sort_by_key(|symbol| (symbol.address() & address_mask, symbol.size() > 0, !symbol.is_weak()));
        let functions = symbols.iter().enumerate().filter_map(|(position, symbol)| {
            let start = symbol.address() & address_mask;
            // One that is written in assembly may have no size.
            let next = || symbols.get(position + 1).map_or(start, |next| next.address() & address_mask);
            let range = if symbol.size() > 0 { span(start, symbol.size()) } else { start..next() };
            (symbol.kind() == SymbolKind::Text && !range.is_empty()).then_some((range, symbol.name().ok()?))
        });
        let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        let dwarf =
            Dwarf::load(|id| match file.section_by_name(id.name()).map(|section| section.uncompressed_data()) {
                None => Ok(EndianSlice::new(&[], endian)),
                Some(Ok(Cow::Borrowed(data))) => Ok(EndianSlice::new(data, endian)),
                Some(_) => Err("it is compressed"),
            });
        Some(Self {
            elf,
            address_mask,
            code: code.map(|section| span(section.address(), section.size())).collect(),
            functions: functions.collect(),
            source_files: OnceCell::new(),
            lines: dwarf
                .ok()
                .filter(|_| file.has_debug_symbols())
                .and_then(|it| addr2line::Context::from_dwarf(it).ok()),
        })
    }

    pub fn has_lines(&self) -> bool {
        self.lines.is_some()
    }

    /// Whether `address` is in its code, although it has no name for any.
    pub fn is_stripped_at(&self, address: u64) -> bool {
        self.functions.is_empty() && self.code.iter().any(|section| section.contains(&address))
    }

    /// The start and the name of the function that holds `address`. A table or a text between functions is in none.
    pub fn function_at(&self, address: Address) -> Option<(u64, &'a str)> {
        let address = self.instruction(address)?;
        let before = self.functions.partition_point(|(range, _)| range.start <= address);
        let (range, name) = self.functions[..before].last().filter(|(range, _)| range.contains(&address))?;
        Some((range.start, name))
    }

    /// Several where functions were inlined, the innermost first. None if `address` is not code.
    pub fn frames_at(&self, address: Address) -> Vec<FirmwareFrame> {
        let Some(((_, symbol), address)) = self.function_at(address).zip(self.instruction(address)) else {
            return Vec::new();
        };
        let symbol = addr2line::demangle_auto(symbol.into(), None);
        let mut found = self.lines.as_ref().and_then(|lines| lines.find_frames(address).skip_all_loads().ok());
        let described = std::iter::from_fn(|| found.as_mut()?.next().ok()?).map(|frame| {
            let function = frame.function.as_ref().and_then(|name| name.demangle().ok());
            let place = frame.location.and_then(|place| Some((place.file?, place.line?)));
            self.frame(function.as_deref().unwrap_or(&symbol), place)
        });
        let frames: Vec<_> = described.collect();
        if frames.is_empty() { vec![self.frame(&symbol, None)] } else { frames }
    }

    /// A debugger may print only a file's name. The debug information has its path.
    pub fn frame_of(&self, CodePlace { function, file, line }: &CodePlace) -> FirmwareFrame {
        let is_it = |path: &&str| path.strip_suffix(file).is_some_and(|folder| folder.ends_with(['/', '\\']));
        let namesakes = self.functions.iter().filter(|(_, name)| name == function);
        let mut own = namesakes.filter_map(|(range, _)| self.lines.as_ref()?.find_location(range.start).ok()??.file);
        // An inlined function has no symbol.
        let whole = own.find(is_it).or_else(|| {
            let mut all = self.source_files().iter().map(String::as_str).filter(is_it);
            all.next().filter(|_| all.next().is_none())
        });
        self.frame(function, Some((whole.unwrap_or(file), *line)))
    }

    fn source_files(&self) -> &BTreeSet<String> {
        self.source_files.get_or_init(|| {
            let rows = self.lines.iter().filter_map(|lines| lines.find_location_range(0, u64::MAX).ok()).flatten();
            let files: BTreeSet<_> = rows.filter_map(|(_, _, place)| place.file).collect();
            files.into_iter().map(str::to_owned).collect()
        })
    }

    fn frame(&self, function: &str, place: Option<(&str, u32)>) -> FirmwareFrame {
        let location = place.map(|(file, line)| {
            let path = source_path::in_project(&self.elf.root, file).unwrap_or_else(|| file.replace('\\', "/"));
            format!("{}:{line}", text::tail(&path, MAX_NAME_BYTES))
        });
        FirmwareFrame { function: text::head(function, MAX_NAME_BYTES), location, found_in: String::new() }
    }

    fn instruction(&self, address: Address) -> Option<u64> {
        let address = match address {
            Address::Exact(address) => address & self.address_mask,
            // The next instruction may be on another line, or after a call that never returns, in another function.
            Address::Return(address) => (address & self.address_mask).checked_sub(1)?,
        };
        self.code.iter().any(|section| section.contains(&address)).then_some(address)
    }
}
