//! The `helm-operator` binary. The code is in the library, so that `cargo test --lib` can test it.

fn main() -> std::process::ExitCode {
    helm_operator::main()
}
