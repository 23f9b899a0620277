fn main() -> std::process::ExitCode {
    test_envs::cli::main()
}
