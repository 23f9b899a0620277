//! Imports point down. That also rules out cycles between the top-level modules.

use std::fs;
use std::path::Path;

use regex::Regex;

/// From the top down. A module may use only those that come after it.
const ORDER: &str = "cli station mcp service cause campaign launch lab api adopt run triage evidence firmware report requirements equipment run_plan gate \
    scratch harness git junit store registry record process state_folder files host refusal text";

fn rank(module: &str) -> Option<usize> {
    ORDER.split(' ').position(|name| name == module)
}

/// The names at the crate's root that `source` refers to, each with its line. `depth` is that of the file's module.
fn names_from_root(source: &str, depth: usize) -> Vec<(usize, String)> {
    let comment_or_literal =
        r###"//.*|(?s:/\*.*?\*/|\br##".*?"##|\br#".*?"#|\br".*?"|"(?:\\.|[^"\\])*")|'(?:\\.|[^'\\])'"###;
    let token = Regex::new(&format!(r"{comment_or_literal}|\w+|::|\S")).unwrap();
    let found: Vec<_> = token.find_iter(source).filter(|token| !token.as_str().starts_with('/')).collect();
    let tokens: Vec<_> = found.iter().map(regex::Match::as_str).collect();
    // For each open brace, whether it is that of a module inside the file.
    let (mut braces, mut names) = (Vec::new(), Vec::new());
    for (place, word) in tokens.iter().enumerate() {
        match *word {
            "{" => braces.push(place >= 2 && tokens[place - 2] == "mod"),
            "}" => drop(braces.pop()),
            _ => {}
        }
        let steps_up = tokens[place..].chunks(2).take_while(|pair| *pair == ["super", "::"]).count();
        let rest = match tokens[place..] {
            ["crate", "::", ..] => &tokens[place + 2..],
            ["crate", "as", ..] => &tokens[place..],
            _ if steps_up == depth + braces.iter().filter(|is_module| **is_module).count() => {
                &tokens[place + 2 * steps_up..]
            }
            _ => continue,
        };
        let line = source[..found[place].start()].matches('\n').count() + 1;
        names.extend(first_names(rest).into_iter().map(|name| (line, name.to_owned())));
    }
    names
}

/// `a` of `a::b`, and `a` and `d` of `{a::{b, c}, d}`.
fn first_names<'a>(path: &[&'a str]) -> Vec<&'a str> {
    if path[0] != "{" {
        return vec![path[0]];
    }
    let (mut open, mut names) = (0, Vec::new());
    for pair in path.windows(2) {
        open += i32::from(pair[0] == "{") - i32::from(pair[0] == "}");
        if open == 0 {
            break;
        } else if open == 1 && ["{", ","].contains(&pair[0]) && pair[1] != "}" {
            names.push(pair[1]);
        }
    }
    names
}

#[test]
fn no_import_points_upwards() {
    let (root, mut wrong) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Vec::new());
    let files = walkdir::WalkDir::new(&root).sort_by_file_name().into_iter().map(|entry| entry.unwrap().into_path());
    let sources: Vec<_> = files
        .filter(|file| file.extension().is_some_and(|extension| extension == "rs"))
        .map(|file| (file.strip_prefix(&root).unwrap().with_extension(""), fs::read_to_string(&file).unwrap()))
        .filter(|(path, _)| path != Path::new("lib") && path != Path::new("main"))
        .collect();
    let top_of = |path: &Path| path.iter().next().unwrap().to_str().unwrap().to_owned();
    // An exported macro stands at the root, but belongs to the module that defines it.
    let owner_of = |name: String| {
        let definition = format!("macro_rules! {name} ");
        sources.iter().find(|(_, source)| source.contains(&definition)).map_or(name, |(path, _)| top_of(path))
    };
    for (path, source) in &sources {
        let module = top_of(path);
        let own = rank(&module).unwrap_or_else(|| panic!("give `{module}` its place in ORDER, in {}", file!()));
        for (line, name) in names_from_root(source, path.iter().filter(|part| *part != "mod").count()) {
            if rank(&name).or_else(|| rank(&owner_of(name.clone()))).is_none_or(|used| used < own) {
                wrong.push(format!("src/{}.rs:{line} uses {name}", path.display()));
            }
        }
    }
    assert!(wrong.is_empty(), "a module may use only those after it in: {ORDER}\n{}", wrong.join("\n"));
}

#[test]
fn every_way_to_name_another_module_is_seen() {
    let source = r##"
        use crate::{a::{x, y}, b, c::*,};
        use super::sibling;
        fn it() -> crate::d::T { let _ = ('"', '{', "crate::no", r#"{"crate::no""#); super::super::e::it() } // crate::no
        macro_rules! it { () => { $crate::f::it() } }
        mod tests { use super::super::sibling; use super::super::super::{g, h}; }
        use super::super::*;
        use crate as root;"##;
    let names: Vec<_> = names_from_root(source, 2).into_iter().map(|(_, name)| name).collect();
    assert_eq!(names, ["a", "b", "c", "d", "e", "f", "g", "h", "*", "crate"]);
}
