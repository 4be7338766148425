//! Programs that run in the background, and ports for them to listen on.

use std::net::{Ipv4Addr, TcpListener};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::NamedTempFile;

use super::{Cmd, eventually, wait_for};

/// A running program. Dropping it kills it, and prints the end of its output if the test is failing.
pub struct Process {
    name: String,
    child: Child,
    log: NamedTempFile,
}

impl Process {
    #[track_caller]
    pub(super) fn start(name: String, mut command: Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let sink = || log.as_file().try_clone().unwrap();
        let spawned = command.stdin(Stdio::null()).stdout(sink()).stderr(sink()).spawn();
        let child = spawned.unwrap_or_else(|error| panic!("{name}: {error}"));
        Self { name, child, log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Standard output and standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(&format!("{} prints {text:?}", self.name), || self.log().contains(text));
    }

    /// Sends a signal, such as `TERM` or `KILL`.
    #[track_caller]
    pub fn signal(&self, name: &str) {
        Cmd::new("kill").args(["-s", name, &self.id().to_string()]).run();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_for(&format!("{} exits", self.name), || self.child.try_wait().unwrap().ok_or("it is running"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // A program that a signal has ended leaves no sign of that in its log.
        let ending = self.child.try_wait().ok().flatten().map_or("running".into(), |status| status.to_string());
        // Both calls fail only if the program has exited already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- {} ({ending}) ---\n{}", self.name, lines[lines.len().saturating_sub(60)..].join("\n"));
        }
    }
}

/// A loopback port that is free and that this run has not handed out.
///
/// It lies below the control planes' ports and the kernel's own range, so it stays free until the test binds it.
pub fn free_port() -> u16 {
    static HANDED_OUT: AtomicU32 = AtomicU32::new(0);
    loop {
        // Runs that share a machine start far apart.
        let offset = std::process::id() % 50 * 200 + HANDED_OUT.fetch_add(1, Ordering::Relaxed);
        let port = 10_000 + u16::try_from(offset % 10_000).unwrap();
        if TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() {
            return port;
        }
    }
}
