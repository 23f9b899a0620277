//! Embeds the Python runners, so that the binary is all that a user installs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{env, fs, io};

const PACKAGE: &str = "python/pytest_test_envs";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={PACKAGE}");
    let mut files = Vec::new();
    for entry in fs::read_dir(PACKAGE)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.ends_with(".py") {
            files.push((fs::read_to_string(Path::new(PACKAGE).join(&name))?, name));
        }
    }
    files.sort();
    let mut digest = DefaultHasher::new();
    files.hash(&mut digest);
    let source =
        format!("const DIGEST: &str = \"{:016x}\";\nconst FILES: &[(&str, &str)] = &{files:?};", digest.finish());
    fs::write(Path::new(&env::var("OUT_DIR").map_err(io::Error::other)?).join("python.rs"), source)
}
