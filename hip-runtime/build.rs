//! Writes the tables that come from the `#[entry_point]` attributes in `src/api`.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use hip_declarations::MAJORS;

fn main() -> Result<(), Box<dyn Error>> {
    let declarations = hip_declarations::read(Path::new("src/api"))?;
    let mut names = String::new();
    let mut functions = String::new();
    for (id, declaration) in declarations.iter().enumerate() {
        writeln!(names, "{:?},", declaration.export.name)?;
        let function = format!(
            "super::{0}::{1}::{1}",
            declaration.module, declaration.function
        );
        let instances = MAJORS.map(|major| {
            if declaration.export.majors.contains(&major) {
                format!("{function}::<{id}, {major}> as *const c_void")
            } else {
                "std::ptr::null()".into()
            }
        });
        writeln!(functions, "[{}],", instances.join(", "))?;
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("names.rs"), format!("&[{names}]"))?;
    fs::write(out.join("functions.rs"), format!("&[{functions}]"))?;
    fs::write(
        out.join("fingerprint.rs"),
        hip_declarations::fingerprint(&declarations).to_string(),
    )?;
    Ok(())
}
