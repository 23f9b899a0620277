//! Embeds the Python runners, so that the binary is all that a user installs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{env, fs, io};

const PACKAGE: &str = "python/pytest_test_envs";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={PACKAGE}");
    let mut files = Vec::new();
    read_sources("", &mut files)?;
    files.sort();
    let mut digest = DefaultHasher::new();
    files.hash(&mut digest);
    let source =
        format!("const DIGEST: &str = \"{:016x}\";\nconst FILES: &[(&str, &str)] = &{files:?};", digest.finish());
    fs::write(Path::new(&env::var("OUT_DIR").map_err(io::Error::other)?).join("python.rs"), source)
}

/// Adds the text of each Python file below `folder`, and its path in the package.
fn read_sources(folder: &str, files: &mut Vec<(String, String)>) -> io::Result<()> {
    for entry in fs::read_dir(Path::new(PACKAGE).join(folder))? {
        let entry = entry?;
        let name = format!("{folder}{}", entry.file_name().to_string_lossy());
        if entry.file_type()?.is_dir() {
            read_sources(&format!("{name}/"), files)?;
        } else if name.ends_with(".py") {
            files.push((fs::read_to_string(entry.path())?, name));
        }
    }
    Ok(())
}
