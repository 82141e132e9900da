//! `make hot`: lists the functions that hooks run, in the order of their first use.
//!
//!     hot BINARIES LIST COMMAND...
//!
//! It runs COMMAND under a debugger of its own, which puts a breakpoint on every function of the two programs in
//! BINARIES wherever they are started. They must still have their symbols.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod trace;

fn main() -> anyhow::Result<()> {
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    if let [binaries, list, command @ ..] = &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        return Ok(std::fs::write(list, trace::functions(binaries.as_ref(), command)?.join("\n") + "\n")?);
    }
    anyhow::bail!("usage, on x86-64 Linux: hot BINARIES LIST COMMAND...")
}
