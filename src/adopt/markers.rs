//! Finds a Python file's tests and their `ct` markers in its syntax tree.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use tree_sitter::{Node, Parser, Tree};

use super::pytest_settings::PytestSettings;

/// Python itself allows 100 levels of indentation.
const MAX_DEPTH: usize = 100;
/// Classes that inherit nested classes multiply their tests.
const MAX_TESTS: usize = 100_000;
const BASES_WITHOUT_TESTS: [&str; 4] = ["object", "ABC", "TestCase", "IsolatedAsyncioTestCase"];

#[derive(Debug, Clone, PartialEq)]
pub struct Marker {
    pub line: usize,
    /// An argument that only running the file would tell has no value.
    pub arguments: HashMap<String, Option<String>>,
}

impl Marker {
    pub fn text(&self, argument: &str) -> Option<&str> {
        self.arguments.get(argument)?.as_deref()
    }
}

#[derive(Default)]
pub struct Module {
    /// Each test's node id after the file's `::`, and its closest marker. A class with a base from another file is
    /// listed too, and stands for the tests that it may inherit.
    pub tests: Tests,
    /// Lines with a `ct` marker that is on none of `tests`.
    pub stray_lines: Vec<usize>,
    pub has_syntax_error: bool,
    /// It has a test function, or a test class that is known to be no `TestCase`.
    pub needs_pytest: bool,
}

type Tests = IndexMap<String, Option<Marker>>;

/// A class's or module's tests, before its own marker is applied to them.
#[derive(Default, Clone)]
struct Body {
    tests: Tests,
    marker: Option<Marker>,
    is_test_case: bool,
    has_unknown_base: bool,
    has_functions: bool,
}

impl Body {
    fn marked_tests(self) -> impl Iterator<Item = (String, Option<Marker>)> {
        self.tests.into_iter().map(move |(name, own)| (name, own.or_else(|| self.marker.clone())))
    }
}

fn parse(source: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_python::LANGUAGE.into()).expect("the grammar is built with this parser");
    parser.parse(source, None)
}

/// The plain strings in the list that the file assigns to `name` under no condition.
pub fn strings_in(source: &str, name: &str, settings: &PytestSettings) -> Vec<String> {
    let Some(tree) = source.contains(name).then(|| parse(source)).flatten() else { return Vec::new() };
    let scanner = Scanner::new(source, settings);
    let statements = children(tree.root_node()).filter(|statement| statement.kind() == "expression_statement");
    let assigned =
        statements.flat_map(children).filter(|one| one.kind() == "assignment" && scanner.field(*one, "left") == name);
    let list = assigned
        .last()
        .and_then(|assignment| assignment.child_by_field_name("right"))
        .filter(|value| value.kind() == "list");
    list.into_iter().flat_map(children).filter_map(|item| scanner.literal(item)).collect()
}

pub fn scan(source: &str, settings: &PytestSettings) -> Module {
    let Some(tree) = parse(source) else { return Module::default() };
    let mut scanner = Scanner::new(source, settings);
    let mut body = Body::default();
    scanner.read_block(tree.root_node(), &mut body, 0);
    let mut used: HashSet<_> = body.tests.values().chain([&body.marker]).flatten().map(|marker| marker.line).collect();
    used.extend(scanner.classes.values().filter_map(|class| Some(class.marker.as_ref()?.line)));
    let lines = scanner.marker_lines(tree.root_node());
    Module {
        needs_pytest: body.has_functions || !scanner.pytest_classes.is_empty(),
        tests: body.marked_tests().collect(),
        stray_lines: lines.into_iter().filter(|line| !used.contains(line)).collect(),
        has_syntax_error: tree.root_node().has_error(),
    }
}

struct Scanner<'a> {
    source: &'a str,
    settings: &'a PytestSettings,
    /// What each name was last assigned.
    values: HashMap<&'a str, Node<'a>>,
    classes: HashMap<&'a str, Body>,
    /// Test classes that are no `TestCase`, and no mixin of one.
    pytest_classes: HashSet<&'a str>,
}

impl<'a> Scanner<'a> {
    fn new(source: &'a str, settings: &'a PytestSettings) -> Self {
        Self { source, settings, values: HashMap::new(), classes: HashMap::new(), pytest_classes: HashSet::new() }
    }

    fn text(&self, node: Node) -> &'a str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }

    fn field(&self, node: Node, name: &str) -> &'a str {
        node.child_by_field_name(name).map_or("", |child| self.text(child))
    }

    fn read_block(&mut self, block: Node<'a>, body: &mut Body, depth: usize) {
        if depth > MAX_DEPTH {
            return;
        }
        for statement in children(block) {
            let definition = statement.child_by_field_name("definition").unwrap_or(statement);
            match definition.kind() {
                "function_definition" => {
                    let name = self.field(definition, "name");
                    let is_fixture = decorators(statement).any(|decorator| self.is_fixture(decorator));
                    if self.settings.is_test_function(name) && !is_fixture {
                        body.tests.insert(name.to_owned(), self.closest_marker(statement));
                        body.has_functions = true;
                    }
                }
                "class_definition" => self.read_class(statement, definition, body, depth),
                "assignment" => match (self.field(definition, "left"), definition.child_by_field_name("right")) {
                    ("pytestmark", Some(value)) => body.marker = body.marker.take().or(self.marker_among(value)),
                    (name, Some(value)) => drop(self.values.insert(name, self.resolved(value))),
                    _ => {}
                },
                kind if kind.ends_with("_statement") || kind.ends_with("_clause") || kind == "block" => {
                    self.read_block(statement, body, depth + 1);
                }
                _ => {}
            }
        }
    }

    fn read_class(&mut self, statement: Node<'a>, class: Node<'a>, outer: &mut Body, depth: usize) {
        let name = self.field(class, "name");
        let mut body = Body { marker: self.closest_marker(statement), ..Body::default() };
        if let Some(block) = class.child_by_field_name("body") {
            self.read_block(block, &mut body, depth + 1);
        }
        for base in class.child_by_field_name("superclasses").into_iter().flat_map(children) {
            body.is_test_case |= self.text(base).ends_with("TestCase");
            if let Some(base) = self.classes.get(self.text(base)) {
                body.is_test_case |= base.is_test_case;
                body.has_unknown_base |= base.has_unknown_base;
                body.marker = body.marker.or_else(|| base.marker.clone());
                for (test, marker) in &base.tests {
                    body.tests.entry(test.clone()).or_insert_with(|| marker.clone());
                }
            } else if base.kind() != "keyword_argument" {
                let name = self.text(base);
                let name = name.strip_prefix("unittest.").or(name.strip_prefix("abc.")).unwrap_or(name);
                body.has_unknown_base |= !BASES_WITHOUT_TESTS.contains(&name);
            }
        }
        self.classes.insert(name, body.clone());
        if !body.is_test_case && !self.settings.is_test_class(name) {
            return;
        }
        if body.is_test_case {
            for base in class.child_by_field_name("superclasses").into_iter().flat_map(children) {
                self.pytest_classes.remove(self.text(base));
            }
        } else if !body.has_unknown_base {
            self.pytest_classes.insert(name);
        }
        if body.has_unknown_base || body.tests.is_empty() && body.marker.is_some() {
            outer.tests.insert(name.to_owned(), body.marker.clone());
        }
        let room = MAX_TESTS.saturating_sub(outer.tests.len());
        outer.tests.extend(body.marked_tests().take(room).map(|(test, marker)| (format!("{name}::{test}"), marker)));
    }

    fn is_fixture(&self, decorator: Node) -> bool {
        self.text(decorator.child_by_field_name("function").unwrap_or(decorator)).ends_with("fixture")
    }

    /// pytest takes the decorator that is nearest to the definition.
    fn closest_marker(&self, statement: Node<'a>) -> Option<Marker> {
        decorators(statement).filter_map(|decorator| self.marker(decorator)).last()
    }

    fn marker_among(&self, value: Node<'a>) -> Option<Marker> {
        let value = self.resolved(value);
        let is_several = matches!(value.kind(), "list" | "tuple" | "expression_list");
        if is_several { children(value).find_map(|item| self.marker(item)) } else { self.marker(value) }
    }

    fn marker(&self, expression: Node<'a>) -> Option<Marker> {
        let call = Some(self.resolved(expression)).filter(|call| self.is_marker_call(*call))?;
        let mut arguments = HashMap::new();
        for argument in children(call.child_by_field_name("arguments")?) {
            if let Some(value) = argument.child_by_field_name("value") {
                arguments.insert(self.field(argument, "name").to_owned(), self.literal(value));
            } else if argument.kind() == "dictionary_splat" {
                // It may well hold the mode.
                arguments.entry("fixture_mode".into()).or_insert(None);
            } else if arguments.is_empty() {
                arguments.insert("test_id".into(), self.literal(argument));
            }
        }
        Some(Marker { line: call.start_position().row + 1, arguments })
    }

    fn is_marker_call(&self, node: Node<'a>) -> bool {
        let function = node.child_by_field_name("function").map(|function| self.text(self.resolved(function)));
        function.is_some_and(|function| function == "mark.ct" || function.ends_with(".mark.ct"))
    }

    fn marker_lines(&self, root: Node<'a>) -> Vec<usize> {
        let (mut pending, mut lines) = (vec![root], Vec::new());
        while let Some(node) = pending.pop() {
            if node.kind() == "call" && self.is_marker_call(node) {
                lines.push(node.start_position().row + 1);
            }
            pending.extend(children(node));
        }
        lines.sort_unstable();
        lines
    }

    /// Looks through parentheses, and through a name to what it was assigned.
    fn resolved(&self, mut node: Node<'a>) -> Node<'a> {
        while let Some(inner) = children(node).next().filter(|_| node.kind() == "parenthesized_expression") {
            node = inner;
        }
        if node.kind() == "identifier" { self.values.get(self.text(node)).copied().unwrap_or(node) } else { node }
    }

    fn literal(&self, expression: Node<'a>) -> Option<String> {
        let node = self.resolved(expression);
        match node.kind() {
            "concatenated_string" => children(node).map(|part| self.literal(part)).collect(),
            "string" => children(node).map(|part| self.string_part(part)).collect(),
            _ => None,
        }
    }

    fn string_part(&self, part: Node<'a>) -> Option<String> {
        if part.kind() != "string_content" {
            return (part.kind() != "interpolation").then(String::new);
        }
        let (mut plain, mut position) = (String::new(), part.start_byte());
        for escape in children(part) {
            plain += self.source.get(position..escape.start_byte())?;
            plain += match self.text(escape) {
                "\\n" => "\n",
                "\\t" => "\t",
                "\\\n" | "\\\r\n" => "",
                quoted @ ("\\\\" | "\\\"" | "\\'") => &quoted[1..],
                other => other,
            };
            position = escape.end_byte();
        }
        Some(plain + self.source.get(position..part.end_byte())?)
    }
}

fn children(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let all: Vec<_> = node.named_children(&mut node.walk()).collect();
    all.into_iter().filter(|child| !matches!(child.kind(), "comment" | "line_continuation"))
}

/// The expressions after each `@`.
fn decorators(statement: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    children(statement).filter(|child| child.kind() == "decorator").filter_map(|decorator| children(decorator).next())
}
