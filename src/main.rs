fn main() -> std::process::ExitCode {
    ratchetd::main()
}
