//! Running a program to its end.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, thread};

use serde_json::Value;

use super::Process;

/// The binary under test.
pub const BINARY: &str = env!("CARGO_BIN_EXE_helm-operator");

/// A path inside this repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The binary under test, with no cluster in reach.
pub fn helm_operator() -> Cmd {
    Cmd::new(BINARY)
}

/// Whether a test must return early because `probe` fails here. Says so, or panics where `E2E_SKIP_NOTHING` is set.
pub fn skip_without(what: &str, mut probe: Cmd) -> bool {
    if probe.command.output().is_ok_and(|output| output.status.success()) {
        return false;
    }
    assert!(env::var_os("E2E_SKIP_NOTHING").is_none(), "this test needs {what}");
    // The notice bypasses the test runner, which would swallow `eprintln!` from a test that passes.
    let notice = format!("SKIPPED {}: it needs {what}\n", thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(notice.as_bytes()).unwrap();
    true
}

/// Runs a `docker` command when dropped.
pub struct Cleanup(pub String);

impl Drop for Cleanup {
    fn drop(&mut self) {
        Cmd::new("docker").words(&self.0).output();
    }
}

/// A command that finds the binary under test and the pinned tools first, and cannot reach the user's own cluster.
#[must_use]
pub struct Cmd {
    command: Command,
    stdin: Vec<u8>,
}

/// The exit code and the output of a program.
#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Cmd {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        command.env("PATH", search_path()).env("KUBECONFIG", "/nonexistent/kubeconfig");
        // The control plane, kubectl and Helm take most of the tests' time, and much of that is garbage collection.
        command.env("GOGC", "400");
        let of_cluster = ["KUBERNETES_SERVICE_HOST", "WATCH_NAMESPACE", "HELM_NAMESPACE"];
        // These would carry the variables of `make test` into the Makefiles under test.
        let of_make = ["MAKEFLAGS", "MAKELEVEL", "ARGS", "LICENSES"];
        for name in of_cluster.into_iter().chain(of_make) {
            command.env_remove(name);
        }
        Self { command, stdin: Vec::new() }
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    /// Adds each word of `line` as an argument. There is no quoting.
    pub fn words(self, line: &str) -> Self {
        self.args(line.split_whitespace())
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.command.current_dir(dir);
        self
    }

    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.stdin = input.into();
        self
    }

    /// Runs the program to its end, whatever its exit code.
    #[track_caller]
    pub fn output(mut self) -> Finished {
        self.finish()
    }

    /// Standard output of a run that must succeed.
    #[track_caller]
    pub fn run(mut self) -> String {
        let Finished { code, stdout, stderr } = self.finish();
        assert!(code == Some(0), "{} exited with {code:?}:\n{stdout}{stderr}", self.line());
        stdout
    }

    /// Standard output, as JSON, of a run that must succeed.
    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.run();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in:\n{text}"))
    }

    /// Standard error of a run that must exit with a failure.
    #[track_caller]
    pub fn fails(mut self) -> String {
        let Finished { code, stdout, stderr } = self.finish();
        // 101 is a panic, which no input may cause.
        assert!(!matches!(code, None | Some(0 | 101)), "{} exited with {code:?}:\n{stdout}{stderr}", self.line());
        stderr
    }

    /// Starts the program in the background, until the result is dropped.
    #[track_caller]
    pub fn spawn(self) -> Process {
        Process::start(self.line(), self.command)
    }

    pub(super) fn into_command(self) -> Command {
        self.command
    }

    #[track_caller]
    fn finish(&mut self) -> Finished {
        let spawned = self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child =
            spawned.unwrap_or_else(|error| panic!("{}: {error}; `make test` provides the tools", self.line()));
        let mut pipe = child.stdin.take().unwrap();
        let input = &self.stdin;
        let output = thread::scope(|scope| {
            // A program may exit without reading its input.
            scope.spawn(move || pipe.write_all(input).ok());
            child.wait_with_output().unwrap()
        });
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Finished { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    fn line(&self) -> String {
        let words = std::iter::once(self.command.get_program()).chain(self.command.get_args());
        format!("`{}`", words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" "))
    }
}

fn search_path() -> OsString {
    let first = [Path::new(BINARY).parent().unwrap().to_owned(), repository(".tools/bin")];
    env::join_paths(first.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap_or_default()))).unwrap()
}
