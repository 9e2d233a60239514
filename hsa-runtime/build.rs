//! Writes the C function of each call that `src/api` declares, and the table of them.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use hsa_declarations::Declaration;

fn main() -> Result<(), Box<dyn Error>> {
    let declarations = hsa_declarations::read(Path::new("src/api"))?;
    let fingerprint = hsa_declarations::fingerprint(&declarations);
    let mut table = format!("const FINGERPRINT: u64 = {fingerprint};\n");
    table += "const FUNCTIONS: &[*const c_void] = &[\n";
    for declaration in &declarations {
        writeln!(table, "{} as *const c_void,", declaration.name)?;
    }
    table += "];\n";
    table.extend(declarations.iter().map(c_function));
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("table.rs"), table)?;
    Ok(())
}

fn c_function(declaration: &Declaration) -> String {
    let Declaration {
        name,
        module,
        function,
        result,
        ..
    } = declaration;
    let mut parameters = String::new();
    let mut arguments = String::new();
    for (index, kind) in declaration.parameters.iter().enumerate() {
        parameters += &format!("a{index}: {kind}, ");
        arguments += &format!("a{index}, ");
    }
    let (boundary, context) = if declaration.needs_init {
        ("call", "hsa")
    } else {
        ("anywhere", "")
    };
    let comma = if declaration.needs_init { "," } else { "" };
    let mut body = format!("super::{module}::{function}({context}{comma} {arguments})");
    if declaration.is_unsafe {
        body = format!("\n// SAFETY: the caller keeps HSA's contract.\nunsafe {{ {body} }}");
    }
    let body = if declaration.needs_init || !arguments.is_empty() {
        format!("|{context}| {body}")
    } else {
        format!("super::{module}::{function}")
    };
    format!(
        "unsafe extern \"C\" fn {name}({parameters}) -> <{result} as Answer>::C {{
            boundary::{boundary}({name:?}, {body})
        }}\n"
    )
}
