//! Runs each target on its seeds, and writes them to `corpus/`.

use std::path::Path;
use std::{fs, io};

fn main() -> io::Result<()> {
    for (name, run, seeds) in ottla_fuzz::TARGETS {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("corpus")
            .join(name);
        fs::create_dir_all(&folder)?;
        for (number, seed) in seeds().iter().enumerate() {
            run(seed);
            fs::write(folder.join(format!("seed-{number}")), seed)?;
        }
    }
    Ok(())
}
