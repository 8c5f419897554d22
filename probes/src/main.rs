fn main() -> std::process::ExitCode {
    blackwall_probes::main()
}
