//! Downloads one file: `one_file URL PATH`.

#![allow(clippy::print_stdout)]

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [url, path] = Vec::from_iter(std::env::args().skip(1)).try_into().map_err(|_| "usage: one_file URL PATH")?;
    let bytes = haul_engine::download(&url, &path)?;
    println!("{path} has {bytes} bytes");
    Ok(())
}
