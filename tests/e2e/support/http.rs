//! Plain HTTP on loopback: the operator's probes and metrics, and etcd.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use super::wait_for;

/// The status code and the body, or `None` if nothing listens on the port.
pub fn http_get(port: u16, path: &str) -> Option<(u16, String)> {
    exchange(port, &format!("GET {path} HTTP/1.0\r\n\r\n"))
}

/// The status code and the body, or `None` if nothing listens on the port.
pub fn http_post(port: u16, path: &str, body: &str) -> Option<(u16, String)> {
    exchange(port, &format!("POST {path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()))
}

/// Waits until the operator with this metrics port has finished at least `count` reconciles without an error.
#[track_caller]
pub fn wait_for_reconciles(metrics_port: u16, count: u64) {
    const SERIES: &str = r#"controller_runtime_reconcile_total{controller="app-controller",result="requeue_after"} "#;
    wait_for(&format!("{count} reconciles have finished"), || {
        let (_, metrics) = http_get(metrics_port, "/metrics").ok_or("no metrics")?;
        let finished = metrics.lines().find_map(|line| line.strip_prefix(SERIES)).ok_or("no such series")?;
        if finished.parse::<u64>().unwrap() >= count { Ok(()) } else { Err(finished.to_owned()) }
    });
}

fn exchange(port: u16, request: &str) -> Option<(u16, String)> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok()?;
    stream.write_all(request.as_bytes()).ok()?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).ok()?;
    Some((reply.split(' ').nth(1)?.parse().ok()?, reply.split_once("\r\n\r\n")?.1.to_owned()))
}
