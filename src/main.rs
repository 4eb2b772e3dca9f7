fn main() -> std::process::ExitCode {
    flinkup::main()
}
