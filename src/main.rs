fn main() -> std::process::ExitCode {
    gpudist::main()
}
