//! `kibitz policy new`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::cli::ui;
use crate::ids::PolicyName;

/// The new project's own files, in which `NAME` stands for the policy's name and `CRATE` for its file's.
const PROJECT: [(&str, &str); 4] = [
    ("Cargo.toml", include_str!("template/Cargo.toml.in")),
    (".cargo/config.toml", include_str!("template/config.toml.in")),
    (".gitignore", "/target\n"),
    ("src/lib.rs", include_str!("template/lib.rs.in")),
];

macro_rules! copies {
    ($to:literal, $from:literal, [$($file:literal),*]) => {
        [$((concat!($to, $file), include_str!(concat!($from, $file)))),*]
    };
}

/// The SDK goes with the project, so that it builds anywhere and matches this kibitz. It is reached through
/// links under `template/`, since `cargo package` leaves out any folder that has a `Cargo.toml`.
const SDK: [(&str, &str); 5] =
    copies!("sdk/src/", "template/sdk/", ["lib.rs", "build.rs", "fake.rs", "machine.rs", "project.rs"]);
const SDK_MANIFEST: (&str, &str) = ("sdk/Cargo.toml", include_str!("template/sdk/Cargo.toml.in"));
const WIT: [(&str, &str); 18] = copies!(
    "sdk/wit/",
    "../../../wit/",
    [
        "actions.wit",
        "classifier.wit",
        "facts.wit",
        "files.wit",
        "filter.wit",
        "guard.wit",
        "panes.wit",
        "handler.wit",
        "log.wit",
        "manifest.wit",
        "records.wit",
        "send.wit",
        "settings.wit",
        "stash.wit",
        "timer.wit",
        "transcript.wit",
        "types.wit",
        "world.wit"
    ]
);

pub fn cmd_new(name: &PolicyName) -> Result<()> {
    let (root, file) = (Path::new(name.as_str()), name.as_str().replace('-', "_"));
    fs::create_dir(root).with_context(|| format!("cannot create the folder {name}"))?;
    let own = PROJECT.map(|(path, text)| (path, text.replace("CRATE", &file).replace("NAME", name.as_str())));
    let copied = SDK.into_iter().chain([SDK_MANIFEST]).chain(WIT).map(|(path, text)| (path, text.to_owned()));
    for (path, text) in own.into_iter().chain(copied) {
        let path = root.join(path);
        fs::create_dir_all(path.parent().unwrap_or(root))
            .and_then(|()| fs::write(&path, text))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(ui::progress(format_args!(
        "created {name}/. Edit src/lib.rs there, then:\n  cargo test\n  rustup target add wasm32-unknown-unknown\n  \
         cargo build --release --target wasm32-unknown-unknown\n  kibitz policy add target/wasm32-unknown-unknown/release/{file}.wasm"
    ))?)
}
