//! Everything that a person or an agent types.

fn main() -> std::process::ExitCode {
    kibitz::cli::main()
}
