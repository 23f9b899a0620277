//! Speed and memory, each against plain pytest or a smaller job measured beside it. Linux only: it reads /proc.
//!
//!     scripts/bench speed [NAME...]

#[cfg(target_os = "linux")]
#[path = "../../tests/common/mod.rs"]
mod common;
#[cfg(target_os = "linux")]
mod measures;

fn main() {
    #[cfg(target_os = "linux")]
    {
        let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
        for (name, measure) in measures::ALL {
            if wanted.is_empty() || wanted.iter().any(|word| word == name) {
                println!("{name:<12} {}", measure());
            }
        }
    }
}
