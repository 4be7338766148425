//! A headless Chromium, driven through WebDriver.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Cmd, Process, free_port, skip_without, wait_for};

/// WebDriver's codes for keys that have no character.
pub const ARROW_DOWN: &str = "\u{e015}";
pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    port: u16,
    session: String,
    _driver: Process,
    _profile: TempDir,
}

impl Browser {
    /// `None` if the test must be skipped.
    pub fn start() -> Option<Self> {
        if skip_without("Chromium and chromedriver", Cmd::new("chromedriver").arg("--version")) {
            return None;
        }
        let port = free_port();
        let profile = TempDir::new().unwrap();
        let driver = Cmd::new("chromedriver").arg(format!("--port={port}")).env("TMPDIR", profile.path()).spawn();
        driver.wait_for_log("started successfully");
        let arguments = [
            "--headless",
            // The sandbox does not start for root, and the browser sees only our own pages.
            "--no-sandbox",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--disable-dev-shm-usage",
            "--window-size=1280,800",
        ];
        let wanted = json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": arguments}}}});
        let session = call(port, "POST", "/session", &wanted).unwrap()["sessionId"].as_str().unwrap().to_owned();
        Some(Self { port, session, _driver: driver, _profile: profile })
    }

    #[track_caller]
    fn command(&self, path: &str, body: Value) -> Value {
        let reply = call(self.port, "POST", &format!("/session/{}/{path}", self.session), &body);
        reply.unwrap_or_else(|error| panic!("{path} {body}: {error}"))
    }

    #[track_caller]
    pub fn open(&self, url: &str) {
        self.command("url", json!({"url": url}));
    }

    #[track_caller]
    pub fn go_back(&self) {
        self.command("back", json!({}));
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        self.command("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text of each visible element that matches, with its spaces and line breaks collapsed.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let visible = format!("[...document.querySelectorAll({})].filter(it => it.checkVisibility())", json!(selector));
        let texts = self.eval(&format!(r"{visible}.map(it => it.innerText.replace(/\s+/g, ' ').trim())"));
        serde_json::from_value(texts).unwrap()
    }

    /// Waits until a visible element that matches has `text` in it.
    #[track_caller]
    pub fn wait_for_text(&self, selector: &str, text: &str) {
        wait_for(&format!("{selector} shows {text:?}"), || {
            if self.texts(selector).iter().any(|shown| shown.contains(text)) {
                Ok(())
            } else {
                Err(self.texts("body").concat())
            }
        });
    }

    /// Waits until the visible elements that match have exactly these texts.
    #[track_caller]
    pub fn wait_for_texts(&self, selector: &str, expected: &[&str]) {
        wait_for(&format!("{selector} shows {expected:?}"), || {
            let shown = self.texts(selector);
            if shown == expected { Ok(()) } else { Err(format!("{shown:?}")) }
        });
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        let found = self.command("element", json!({"using": "css selector", "value": selector}));
        let element = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.command(&format!("element/{element}/click"), json!({}));
    }

    /// Presses each key in turn, wherever the focus is.
    #[track_caller]
    pub fn press(&self, keys: &str) {
        let stroke = |key: char| ["keyDown", "keyUp"].map(|action| json!({"type": action, "value": key}));
        let strokes: Vec<Value> = keys.chars().flat_map(stroke).collect();
        self.command("actions", json!({"actions": [{"type": "key", "id": "keyboard", "actions": strokes}]}));
    }

    /// `scheme` is `light` or `dark`.
    pub fn prefer_color_scheme(&self, scheme: &str) {
        let params = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.command("goog/cdp/execute", json!({"cmd": "Emulation.setEmulatedMedia", "params": params}));
    }

    pub fn set_width(&self, width: u32) {
        let params = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.command("goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": params}));
    }

    /// The errors in the console since the last call, which include failed loads and violations of the CSP.
    pub fn errors(&self) -> Vec<String> {
        let log = self.command("se/log", json!({"type": "browser"}));
        let errors = log.as_array().unwrap().iter().filter(|entry| entry["level"] == "SEVERE");
        errors.map(|entry| entry["message"].to_string()).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // This ends Chromium, which would outlive a killed driver. It fails only if the driver has gone already.
        let _ = call(self.port, "DELETE", &format!("/session/{}", self.session), &json!({}));
    }
}

/// The driver needs HTTP/1.1 and keeps the connection open, so the reply is read by its length.
fn call(port: u16, method: &str, path: &str, body: &Value) -> io::Result<Value> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    let body = body.to_string();
    let head = format!("{method} {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
    let mut reply: Value = serde_json::from_reader(reader.take(length.unwrap_or(0)))?;
    if head[0].contains(" 200 ") {
        Ok(reply["value"].take())
    } else {
        Err(io::Error::other(reply["value"].to_string()))
    }
}
