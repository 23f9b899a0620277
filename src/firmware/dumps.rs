//! Finds the program counters and backtraces in what a board or a debugger printed.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text;

/// The lines of one dump are no further apart. ESP-IDF may print a part of the stack between them.
const LONGEST_GAP: usize = 40;
const MAX_ENTRIES: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Address {
    /// Of the instruction itself.
    Exact(u64),
    /// Of the instruction after a call.
    Return(u64),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct DumpEntry {
    pub address: Option<Address>,
    /// Where a debugger has already said that it is.
    pub place: Option<CodePlace>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct CodePlace {
    pub function: String,
    pub file: String,
    pub line: u32,
}

#[derive(Debug, Default, PartialEq)]
pub struct Dump {
    pub program_counter: Option<u64>,
    /// It may be left over from a call that has returned.
    pub link_register: Option<u64>,
    /// From the innermost out.
    pub backtrace: Vec<DumpEntry>,
}

struct Patterns {
    bytes_repr: Regex,
    register: Regex,
    /// ESP-IDF: `Backtrace: PC:SP PC:SP`.
    backtrace_line: Regex,
    address_in_backtrace: Regex,
    /// Zephyr: `0: fp: X ra: Y` or `0: ra: Y` on RISC-V, with `lr` on Arm64.
    call_trace: Regex,
    /// GDB: `#1  0x6e38 in name (arguments) at file.c:242`. A long one is wrapped.
    gdb_frame: Regex,
    gdb_place: Regex,
    /// A local variable in `bt full`, or a line of `info registers`.
    gdb_value: Regex,
    /// ESP-IDF's task watchdog names the cores that stalled, and may print the stack of both.
    stalled_core: Regex,
    printed_core: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let regex = |pattern: &str| Regex::new(pattern).expect("the pattern is valid");
    Patterns {
        bytes_repr: regex(r#"(?:^|[^[:alnum:]_])b['"]"#),
        register: regex(
            r#"(?xi) (?: ^ | [^a-z0-9] )
            (?: (?<old> saved\ pc )
              | (?<pc> pc | r15 | [ms]epc | elr(?:_el[n123])? | [er]ip | program\ counter | return_address
                     | faulting\ instruction\ address )
              | lr | r14 | ra | link\ register )
            (?<alias> \ * [\[(] [a-z0-9/]{2,6} [\])] )? ["')\]]? [\ \t]* [:=]? [\ \t]* ["']?
            (?<prefix> 0x )? (?<digits> [0-9a-f]{1,16} ) (?-u:\b)"#,
        ),
        backtrace_line: regex(r"(?i)backtrace: *(0x.*)"),
        // Some releases print no space between two pairs.
        address_in_backtrace: regex(r"0x([[:xdigit:]]{1,16})(:0x[[:xdigit:]]{1,8})?"),
        call_trace: regex(
            r"(?:^|\s)([0-9]{1,3}): +(?:[fs]p: (?:0x)?[[:xdigit:]]+ +)?(ra|lr): (?:0x)?([[:xdigit:]]{1,16})",
        ),
        gdb_frame: regex(
            r"(?:^|[ \t\]:>])#([0-9]+) +(?:0x([[:xdigit:]]{1,16})(?: in |$| ))?(?:(.+?) \(|(<signal handler))?",
        ),
        gdb_place: regex(r"(?:^|[ \t])at (\S.*):([0-9]+)\s*$"),
        gdb_value: regex(r"^\s+\w+ = |^\w+ {2,}0x[[:xdigit:]]+\s+\S"),
        stalled_core: regex(r"task_wdt: +- .*\(CPU ([0-9/]+)\)"),
        printed_core: regex(r"Print CPU ([0-9]) .*backtrace"),
    }
});

/// In the order in which they were printed.
pub fn find(text: &str) -> Vec<Dump> {
    // In a message, the console's text is often a Python `repr`. A Windows path has `\n` in it too, as in `src\net.c`.
    let is_repr = |line: &str| ["\\r\\n", "\\n'", "\\n\"", "\\x1b["].iter().any(|sign| line.contains(sign));
    let unescaped = |line: &str| match is_repr(line) || PATTERNS.bytes_repr.is_match(line) {
        true => line.replace("\\r", "").replace("\\n", "\n").replace("\\t", " ").replace("\\x1b", "\x1b"),
        false => line.into(),
    };
    let text = text::printable(text.lines().map(unescaped).collect::<Vec<_>>().join("\n").as_bytes());
    let mut reader = DumpReader::default();
    text.split(['\n', '\r']).filter(|line| !line.is_empty()).for_each(|line| reader.read(line));
    reader.close();
    reader.dumps
}

#[derive(Default)]
struct DumpReader {
    dumps: Vec<Dump>,
    open: Dump,
    lines_since_entry: usize,
    /// ESP-IDF dumps the core that failed, and then the other one.
    cores_in_panic: Option<u8>,
    stalled_cores: String,
    /// GDB is listing its threads, and the one that runs has had its turn.
    has_running_thread: bool,
    /// The next backtrace is that of a core or a thread that has no part in the failure.
    is_bystander: bool,
    is_after_exception: bool,
}

impl DumpReader {
    fn close(&mut self) {
        if self.open != Dump::default() {
            self.dumps.push(std::mem::take(&mut self.open));
        }
    }

    fn read(&mut self, line: &str) {
        self.lines_since_entry += 1;
        if self.lines_since_entry > LONGEST_GAP {
            self.close();
            self.has_running_thread = false;
        }
        if self.is_of_bystander(line) {
            return;
        }
        if line.contains("panic'ed") {
            self.close();
            self.cores_in_panic = Some(0);
        } else if line.contains("Rebooting") || line.contains("rst:0x") {
            self.cores_in_panic = None;
        } else if line.contains("register dump:") {
            self.cores_in_panic = self.cores_in_panic.map(|cores| cores.saturating_add(1));
        }
        if self.cores_in_panic <= Some(1) && (self.read_backtrace(line) || self.read_registers(line)) {
            self.lines_since_entry = 0;
        }
    }

    fn is_of_bystander(&mut self, line: &str) -> bool {
        if line.contains("Task watchdog got triggered") {
            self.stalled_cores.clear();
        } else if let Some(found) = PATTERNS.stalled_core.captures(line) {
            self.stalled_cores += &found[1];
        } else if let Some(found) = PATTERNS.printed_core.captures(line) {
            self.is_bystander = !self.stalled_cores.is_empty() && !self.stalled_cores.contains(&found[1]);
        } else if line.starts_with("Thread ") && line.ends_with("):") {
            self.is_bystander = self.has_running_thread && !line.contains("Running");
            self.has_running_thread |= line.contains("Running");
        } else if PATTERNS.backtrace_line.is_match(line) {
            return std::mem::take(&mut self.is_bystander);
        } else {
            self.is_bystander &= line.starts_with(['#', ' ', '\t']);
        }
        self.is_bystander
    }

    fn read_backtrace(&mut self, line: &str) -> bool {
        if let Some(found) = PATTERNS.backtrace_line.captures(line) {
            for (number, pair) in PATTERNS.address_in_backtrace.captures_iter(&found[1]).enumerate() {
                // ESP-IDF has already moved each address of a pair back into its call.
                let kind = if number == 0 || pair.get(2).is_some() { Address::Exact } else { Address::Return };
                if number == 0 && pair.get(2).is_none() {
                    self.begin_trace(hex(&pair, 1), false);
                } else {
                    self.add(number == 0, DumpEntry { address: hex(&pair, 1).map(kind), place: None });
                }
            }
        } else if let Some(found) = PATTERNS.call_trace.captures(line) {
            match &found[1] {
                // On Arm64 the trace always starts with the caller.
                "0" => self.begin_trace(hex(&found, 3), &found[2] == "lr"),
                _ => self.add(false, DumpEntry { address: hex(&found, 3).map(Address::Return), place: None }),
            }
        } else if let Some(found) = PATTERNS.gdb_frame.captures(line).filter(|it| (2..5).any(|n| it.get(n).is_some())) {
            let is_first = &found[1] == "0";
            if !is_first && self.open.backtrace.is_empty() && found.get(2).is_none() {
                return false;
            }
            let was_interrupted = std::mem::replace(&mut self.is_after_exception, found.get(4).is_some());
            let kind = if is_first || was_interrupted { Address::Exact } else { Address::Return };
            let place =
                found.get(3).map(|name| CodePlace { function: name.as_str().into(), file: String::new(), line: 0 });
            self.add(is_first, DumpEntry { address: hex(&found, 2).map(kind), place });
            self.read_gdb_place(line);
        } else if self.lines_since_entry <= 4 && (line.starts_with([' ', '\t']) || line.contains("    ")) {
            self.read_gdb_place(line);
            return false;
        } else {
            return false;
        }
        true
    }

    /// Some traces start where the program counter is, and some with its caller.
    fn begin_trace(&mut self, first: Option<u64>, is_caller: bool) {
        if !self.open.backtrace.is_empty() {
            self.close();
        }
        let counter = self.open.program_counter;
        let is_caller = is_caller || counter.zip(first).is_some_and(|(counter, first)| counter | 1 != first | 1);
        let addresses = match is_caller {
            true => vec![counter.map(Address::Exact), first.map(Address::Return)],
            false => vec![first.map(Address::Exact)],
        };
        addresses.into_iter().for_each(|address| self.add(false, DumpEntry { address, place: None }));
    }

    fn read_gdb_place(&mut self, line: &str) {
        let place = self.open.backtrace.last_mut().and_then(|entry| entry.place.as_mut());
        // An argument may have ` at ` in it too.
        let end = line.rfind(") at ").map_or(line, |start| &line[start + 1..]);
        if let Some((place, found)) = place.filter(|place| place.line == 0).zip(PATTERNS.gdb_place.captures(end)) {
            (place.file, place.line) = (found[1].to_owned(), found[2].parse().unwrap_or(0));
        }
    }

    fn add(&mut self, is_first: bool, entry: DumpEntry) {
        if is_first && !self.open.backtrace.is_empty() {
            self.close();
        }
        if self.open.backtrace.len() < MAX_ENTRIES {
            self.open.backtrace.push(entry);
        }
    }

    fn read_registers(&mut self, line: &str) -> bool {
        if self.open.backtrace.iter().any(|entry| entry.place.is_some()) && PATTERNS.gdb_value.is_match(line) {
            return true;
        }
        let mut has_any = false;
        // The boot ROM of an ESP32 prints a `Saved PC`, which is in the code that restarted it.
        for found in PATTERNS.register.captures_iter(line).filter(|found| found.name("old").is_none()) {
            // Without these, a short number is more likely a count, or a word such as `add`.
            let is_hex = found.name("prefix").or(found.name("alias")).is_some() || found["digits"].len() >= 6;
            let Some(value) = u64::from_str_radix(&found["digits"], 16).ok().filter(|_| is_hex) else { continue };
            let is_counter = found.name("pc").is_some();
            let earlier = if is_counter { self.open.program_counter } else { self.open.link_register };
            // A dump may name its program counter twice. Registers after a backtrace belong to the next dump.
            if earlier.is_some_and(|earlier| earlier != value || !is_counter) || !self.open.backtrace.is_empty() {
                self.close();
            }
            *if is_counter { &mut self.open.program_counter } else { &mut self.open.link_register } = Some(value);
            has_any = true;
        }
        has_any
    }
}

fn hex(found: &Captures, group: usize) -> Option<u64> {
    u64::from_str_radix(found.get(group)?.as_str(), 16).ok()
}
