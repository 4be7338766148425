//! How `ui` starts, and whom it answers.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;

use super::{Ui, create_app, release_path};
use crate::support::{TestEnv, eventually, free_port, helm_operator};

#[test]
fn every_address_needs_the_token_or_its_cookie_and_our_own_host() {
    let env = TestEnv::new("ui-access", &[]);
    create_app(&env, "private-name", "Healthy", "");
    let ui = Ui::start(&env);
    let other = Ui::start(&env);
    ui.wait_for_page("/", &["private-name"]);
    let Ui { port, token, .. } = &ui;
    let host = format!("Host: 127.0.0.1:{port}");
    let cookie = format!("Cookie: helm-operator-ui-{port}={token}");

    for path in ["/", &release_path(&env, "private-name"), "/assets/app.js", "/absent"] {
        let refusals = [
            ui.send(&format!("GET {path}"), &[&host]),
            ui.send(&format!("GET {path}"), &[&host, "Accept: text/event-stream"]),
            ui.send(&format!("GET {path}?token={}", other.token), &[&host]),
            ui.send(&format!("GET {path}?token={token}"), &[&format!("Host: example.test:{port}"), &cookie]),
            ui.send(&format!("GET {path}?token={token}"), &[]),
        ];
        for reply in refusals {
            assert!(reply.starts_with("HTTP/1.0 403"), "{reply}");
            assert!(!reply.contains("private-name") && !reply.contains(token), "{reply}");
        }
    }
    let reply = ui.send(&format!("GET /?token={token}"), &[&host]);
    let set_cookie = format!("set-cookie: helm-operator-ui-{port}={token}; Path=/; HttpOnly; SameSite=Strict");
    for part in ["HTTP/1.0 200", &set_cookie, "default-src 'none'", "nosniff", "no-referrer", "private-name"] {
        assert!(reply.contains(part), "{part} is not in:\n{reply}");
    }
    assert!(ui.send("POST /", &[&host, &cookie]).starts_with("HTTP/1.0 405"));
    for path in ["/releases/secrets./default/a", &release_path(&env, "..%2F..%2Fsecrets")] {
        assert!(ui.get(path).starts_with("HTTP/1.0 404"), "{path}");
    }
}

#[test]
fn the_browser_is_opened_on_the_printed_address_and_a_missing_one_is_only_a_warning() {
    let env = TestEnv::new("ui-open", &[]);
    let opened = env.dir().join("opened");
    env.write("bin/xdg-open", &format!("#!/bin/sh\necho \"$1\" >>{}\n", opened.display()));
    fs::set_permissions(env.dir().join("bin/xdg-open"), fs::Permissions::from_mode(0o755)).unwrap();
    let start = |flags: &str, path: &str| {
        Ui::spawn(env.cluster.helm_operator("ui").words(flags).env("PATH", env.dir().join(path)).dir(env.dir()))
    };

    start("--no-open", "bin").wait_for_page("/", &["No releases yet"]);
    let port = free_port();
    let ui = start(&format!("--port {port}"), "bin");
    assert_eq!(ui.port, port);
    eventually("only this one is opened", || fs::read_to_string(&opened).is_ok_and(|it| it.trim() == ui.address));

    let ui = start("", "empty");
    ui.process.wait_for_log("cannot open a browser");
    ui.wait_for_page("/", &["No releases yet"]);
}

#[test]
fn what_keeps_it_from_starting_is_named() {
    let env = TestEnv::new("ui-start", &[]);
    let ui = |flags: &str| env.cluster.helm_operator("ui --no-open").words(flags).dir(env.dir()).fails();
    assert!(ui("nonesuch").contains("the cluster serves no kind nonesuch"));
    assert!(ui("--watches-file absent.yaml").contains("absent.yaml"));
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = taken.local_addr().unwrap();
    assert!(ui(&format!("--port {}", address.port())).contains(&format!("cannot listen on {address}")));

    let kubeconfig = fs::read_to_string(&env.kubeconfig).unwrap();
    let closed = format!("127.0.0.1:{}", free_port());
    env.write("closed", &kubeconfig.replace(&format!("127.0.0.1:{}", env.cluster.port()), &closed));
    let error = helm_operator().words("ui --no-open --kubeconfig closed").dir(env.dir()).fails();
    assert!(error.contains(&format!("cannot reach https://{closed}")), "{error}");
}
