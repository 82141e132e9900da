//! Compiled guests and their descriptions, keyed by digest.
//!
//! Compiled code is native code. It is trusted because only this module writes it, from a component whose
//! digest it has checked, to a file that only the user can write. Nothing precompiled is ever taken from a
//! policy's author. An entry that is missing or damaged is made again.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail, ensure};
use wasmtime::Engine;
use wasmtime::component::Component;

use super::{Loaded, engine};
use crate::ids::PolicyName;
use crate::paths::Paths;
use crate::policy::manifest::Manifest;
use crate::policy::module::Module;
use crate::text::one_line;
use crate::{files, limits, log};

fn manifest_path(paths: &Paths, module: &Module) -> PathBuf {
    paths.cache.join(format!("{}.json", module.digest))
}

pub fn component_path(paths: &Paths, module: &Module) -> PathBuf {
    static ENGINE: LazyLock<u64> = LazyLock::new(|| {
        let mut hasher = DefaultHasher::new();
        engine().precompile_compatibility_hash().hash(&mut hasher);
        hasher.finish()
    });
    paths.cache.join(format!("{}.{:016x}.cwasm", module.digest, *ENGINE))
}

/// Opens an entry, unless someone else could have written it.
fn open(path: &Path) -> Result<Option<File>> {
    let Some(file) = files::optional(files::open_regular(path))? else { return Ok(None) };
    let metadata = file.metadata()?;
    ensure!(
        metadata.uid() == nix::unistd::geteuid().as_raw() && metadata.mode() & 0o022 == 0,
        "others can write to it"
    );
    Ok(Some(file))
}

/// The entry at `path`, or else what `make` returns with the bytes to store there.
fn entry<T>(
    paths: &Paths,
    policy: &PolicyName,
    path: &Path,
    read: impl FnOnce(File) -> Result<T>,
    make: impl FnOnce() -> Result<(T, Vec<u8>)>,
) -> Result<T> {
    match open(path).and_then(|file| file.map(read).transpose()) {
        Ok(Some(value)) => return Ok(value),
        Ok(None) => {}
        Err(error) => {
            let text = format!("policy {policy}: refused {} and made it again: {error:#}", path.display());
            log::write(paths, "cache", &text);
        }
    }
    let (value, bytes) = make()?;
    if let Err(error) = files::write_durable(path, &bytes) {
        log::write(paths, "cache", &format!("{error:#}; hooks are slow until that is fixed"));
    }
    Ok(value)
}

pub fn manifest<'a>(
    paths: &Paths,
    policy: &PolicyName,
    module: &Module,
    load: impl FnOnce() -> Result<&'a Loaded>,
) -> Result<Manifest> {
    let read = |file| Ok(serde_json::from_str(&std::io::read_to_string(file)?)?);
    entry(paths, policy, &manifest_path(paths, module), read, || {
        let manifest = load()?.describe()?;
        let bytes = serde_json::to_vec(&manifest)?;
        Ok((manifest, bytes))
    })
}

pub fn component(paths: &Paths, policy: &PolicyName, module: &Module) -> Result<Component> {
    let (bytes, path) = (module.bytes()?, component_path(paths, module));
    #[allow(unsafe_code)]
    // SAFETY: wasmtime cannot verify compiled code, so it must be what `serialize` wrote, and must not change
    // while it is mapped. `open` checked that only this user could have written the file, its folder is in the
    // user's own cache, and kibitz replaces an entry by renaming a complete new file over it, never in place.
    let read = |_| Ok(unsafe { Component::deserialize_file(engine(), &path) }?);
    entry(paths, policy, &path, read, || {
        let component = compile(&bytes)?;
        let bytes = component.serialize()?;
        Ok((component, bytes))
    })
}

fn compile(bytes: &[u8]) -> Result<Component> {
    match bytes {
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => bail!("it is a core WebAssembly module, not a component"),
        [0, b'a', b's', b'm', ..] => Component::from_binary(engine(), bytes).map_err(|error| {
            anyhow!("it is not a valid component: {}", one_line(&error.root_cause().to_string(), 200))
        }),
        _ if Engine::detect_precompiled(bytes).is_some() => {
            bail!("it is precompiled native code, which kibitz never takes from others; it needs the .wasm component")
        }
        _ => bail!("it is not WebAssembly"),
    }
}

/// The files that are the cache's own. Its folder may be the config's too.
pub fn entries(paths: &Paths) -> impl Iterator<Item = PathBuf> + use<> {
    let is_digest = |stem: &str| stem.parse::<crate::ids::Digest>().is_ok();
    files::entries(&paths.cache).filter(move |path| files::name(path).split('.').next().is_some_and(is_digest))
}

/// Deletes the entries, older than [`limits::STATE_AGE`], that belong to none of `modules` on this engine.
pub fn prune<'a>(paths: &Paths, modules: impl Iterator<Item = &'a Module>) {
    let keep: Vec<_> =
        modules.flat_map(|module| [manifest_path(paths, module), component_path(paths, module)]).collect();
    for path in entries(paths).filter(|path| !keep.contains(path) && files::is_older(path, limits::STATE_AGE)) {
        let _ = std::fs::remove_file(path);
    }
}
