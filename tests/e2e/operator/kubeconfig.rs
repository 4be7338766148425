//! Kubeconfigs, plugins and proxies, with `kubectl` as the oracle, and Argo CD's Secret for its own cluster.

use std::fs;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::support::forward_proxy::ForwardProxy;
use crate::support::templates::*;
use crate::support::{BINARY, Cmd, TestEnv, oidc};

/// A project with the resource `x`, and a token that may list it.
struct Login {
    env: TestEnv<'static>,
    token: String,
}

impl Login {
    fn new(prefix: &str) -> Self {
        let env = TestEnv::new(prefix, &[]);
        env.apply_resource("x", json!({}), &[]);
        Self { token: env.kubectl("create token operator").run().trim().into(), env }
    }

    /// Writes the file `config`. `cluster` holds what differs from the real server and its CA.
    fn write(&self, cluster: Value, user: Value) {
        let server = format!("https://127.0.0.1:{}", self.env.cluster.port());
        let mut fields = json!({"server": server, "certificate-authority": self.env.cluster.ca_file()});
        fields.as_object_mut().unwrap().extend(cluster.as_object().unwrap().clone());
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "it",
            "clusters": [{"name": "it", "cluster": fields}], "users": [{"name": "it", "user": user}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it", "namespace": ""}}],
        });
        self.env.write("config", &kubeconfig.to_string());
    }

    fn kubectl(&self) -> Cmd {
        self.listing(self.env.cluster.kubectl("get"))
    }

    fn status(&self) -> Cmd {
        self.listing(Cmd::new(BINARY).arg("status"))
    }

    fn listing(&self, mut command: Cmd) -> Cmd {
        for name in ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"] {
            command = command.env(name, "");
        }
        command
            .words(&format!("apps.{} -n {}", self.env.group, self.env.name))
            .env("KUBECONFIG", self.env.dir().join("config"))
            .dir(self.env.dir())
    }

    /// A plugin that prints this `status`, and adds a line to the file `runs`.
    fn plugin(&self, status: Value) -> Value {
        let api_version = "client.authentication.k8s.io/v1beta1";
        let reply = json!({"apiVersion": api_version, "kind": "ExecCredential", "status": status}).to_string();
        let script = r#"echo >>runs; printf %s "$REPLY_TEXT""#;
        json!({"apiVersion": api_version, "command": "sh", "args": ["-c", script], "env": [{"name": "REPLY_TEXT", "value": reply}]})
    }

    fn take_plugin_runs(&self) -> usize {
        let runs = fs::read_to_string(self.env.dir().join("runs")).unwrap_or_default().len();
        self.env.write("runs", "");
        runs
    }
}

#[track_caller]
fn assert_lists_x(command: Cmd, case: &str) {
    let finished = command.output();
    assert!(
        finished.code == Some(0) && finished.stdout.split_whitespace().any(|word| word == "x"),
        "{case}: {finished:?}"
    );
}

#[test]
fn a_kubeconfig_that_works_with_kubectl_works_and_runs_its_plugin_as_often() {
    let login = Login::new("kubeconfig");
    let token = &login.token;
    login.env.write("token", &format!("{token}\n"));
    let ca = BASE64_STANDARD.encode(fs::read(login.env.cluster.ca_file()).unwrap());
    let wrapped = format!("{}\n{}\n", &ca[..76], &ca[76..]);
    let plugin = login.plugin(json!({"token": token}));
    let expiring = login.plugin(json!({"token": token, "expirationTimestamp": "2999-01-01T00:00:00Z"}));
    let identity = rcgen::generate_simple_self_signed([]).unwrap();
    let with_certificate = login.plugin(json!({
        "token": token, "clientCertificateData": identity.cert.pem(), "clientKeyData": identity.signing_key.serialize_pem(),
    }));
    let empty = json!({"token": token, "tokenFile": "", "username": "", "client-certificate": "", "client-key-data": "", "as": ""});
    let cases = [
        ("a token file with a newline", json!({}), json!({"tokenFile": "token"})),
        ("a stale token beside a token file", json!({}), json!({"token": "stale", "tokenFile": "token"})),
        ("empty fields", json!({"certificate-authority-data": "", "tls-server-name": "", "proxy-url": ""}), empty),
        (
            "wrapped base64",
            json!({"certificate-authority": "", "certificate-authority-data": wrapped}),
            json!({"token": token}),
        ),
        (
            "no verification",
            json!({"certificate-authority": "", "insecure-skip-tls-verify": true}),
            json!({"token": token}),
        ),
        ("a plugin", json!({}), json!({"exec": expiring})),
        ("a plugin that also gives a certificate", json!({}), json!({"exec": with_certificate})),
        ("an empty token beside a plugin", json!({}), json!({"token": "", "exec": plugin})),
        ("a token beside a plugin", json!({}), json!({"token": token, "exec": plugin})),
    ];
    for (name, cluster, user) in cases {
        login.write(cluster, user);
        assert_lists_x(login.kubectl(), name);
        let runs = login.take_plugin_runs();
        assert_lists_x(login.status(), name);
        assert_eq!(login.take_plugin_runs(), runs, "{name}");
    }

    login.env.write("unset", "apiVersion: v1\nkind: Config\nclusters: null\ncurrent-context: \"\"\n");
    login.env.write("blank", "");
    for command in [login.kubectl(), login.status()] {
        assert_lists_x(command.env("KUBECONFIG", "missing::unset:blank:config"), "a list of files");
    }
}

#[test]
fn a_proxy_is_used_when_and_as_kubectl_uses_it() {
    let login = Login::new("proxies");
    let port = login.env.cluster.port();
    let proxy = ForwardProxy::start(port);
    let at = format!("127.0.0.1:{}", proxy.port);
    // 0.0.0.0 also leads to this machine, but does not count as loopback. The last two are HTTPS_PROXY and NO_PROXY.
    let cases = [
        ("direct", "127.0.0.1", String::new(), format!("http://{at}"), String::new()),
        ("connect", "0.0.0.0", String::new(), at.clone(), "localhost, .corp.test,".into()),
        ("direct", "0.0.0.0", String::new(), at.clone(), format!("a.test,,0.0.0.0:{port}")),
        ("direct", "0.0.0.0", String::new(), at.clone(), "0.0.0.0/8".into()),
        ("connect me:p@ss", "0.0.0.0", String::new(), format!("http://me:p%40ss@{at}"), String::new()),
        ("socks", "0.0.0.0", String::new(), format!("socks5://{at}"), String::new()),
        ("socks me:p@ss", "127.0.0.1", format!("socks5://me:p%40ss@{at}"), String::new(), "*".into()),
    ];
    for (expected, host, proxy_url, https_proxy, no_proxy) in cases {
        let name = format!("{host} {proxy_url} {https_proxy} {no_proxy}");
        let cluster = json!({"server": format!("https://{host}:{port}"), "tls-server-name": "kubernetes", "proxy-url": proxy_url});
        login.write(cluster, json!({"token": login.token}));
        for command in [login.kubectl(), login.status()] {
            assert_lists_x(command.env("HTTPS_PROXY", &https_proxy).env("NO_PROXY", &no_proxy), &name);
            assert_eq!(proxy.take_use(), expected, "{name}");
        }
    }
}

#[test]
fn an_expired_oidc_token_is_refreshed_and_kubectl_stays_logged_in() {
    let login = Login::new("oidc");
    // A service account's token is a JWT too, and the API server accepts it.
    let provider = oidc::Provider::start(login.token.clone());
    login.env.write("provider.pem", &provider.certificate);
    let config = json!({
        "idp-issuer-url": provider.url, "idp-certificate-authority": "provider.pem", "client-id": "cli", "refresh-token": "refresh-0",
    });
    login.write(json!({}), json!({"auth-provider": {"name": "oidc", "config": config}}));
    let set = |key: &str, value: &str| {
        let command =
            login.env.cluster.kubectl(&format!("config set-credentials it --auth-provider-arg={key}={value}"));
        command.env("KUBECONFIG", login.env.dir().join("config")).run();
    };
    // Each refresh needs the refresh token that the one before has saved.
    for (name, command) in [("no ID token", login.status()), ("kubectl", login.kubectl()), ("expired", login.status())]
    {
        assert_lists_x(command, name);
        // The claims are `{"exp":1}`.
        set("id-token", "e30.eyJleHAiOjF9.c2ln");
    }

    set("refresh-token", "refresh-0");
    let message = login.status().fails();
    assert!(message.contains("the OIDC provider answered 400 Bad Request"), "{message}");
    set("id-token", &login.token);
    assert_lists_x(login.status(), "a valid ID token needs no refresh");
}

#[test]
fn a_kubeconfig_that_cannot_work_is_refused_with_its_cause_and_no_credential() {
    let login = Login::new("refused");
    let openssl = |words: &str| Cmd::new("openssl").words(words).dir(login.env.dir()).run();
    login.env.write("request.cnf", "[req]\ndistinguished_name = name\n[name]\n");
    openssl("genrsa -out key.pem 2048");
    openssl("req -new -config request.cnf -subj /CN=me -key key.pem -out request.pem");
    openssl("x509 -req -in request.pem -signkey key.pem -out v1.pem");
    let failing = json!({"command": "sh", "args": ["-c", "echo hunter2; exit 3"]});
    let cases = [
        (json!({}), json!({"exec": {"command": "absent-login", "installHint": "Ask IT."}}), "\"absent-login\""),
        (json!({}), json!({"exec": {"command": "absent-login", "installHint": "Ask IT."}}), "Ask IT."),
        (json!({}), json!({"exec": failing}), "exit status: 3"),
        (json!({}), json!({"exec": {"command": "echo", "args": ["hunter2"]}}), "printed no ExecCredential"),
        (json!({}), json!({"token": "hunter2\nhunter2"}), "line break"),
        (json!({}), json!({"tokenFile": "absent-token"}), "absent-token: No such file"),
        (json!({}), json!({"client-certificate": "v1.pem", "client-key": "key.pem"}), "X.509 version 1"),
        (json!({"server": "/api"}), json!({}), "`server` must be"),
        (json!({"proxy-url": "ftp://me:hunter2@127.0.0.1"}), json!({}), "`proxy-url` must be"),
    ];
    for (cluster, user, cause) in cases {
        login.write(cluster, user);
        let message = login.status().fails();
        assert!(message.contains(cause) && !message.contains("hunter2"), "{cause}: {message}");
    }
}

#[test]
fn argo_cds_in_cluster_secret_grants_nothing_beyond_the_watchs_service_account() {
    let env = TestEnv::new("in-cluster", &[MESSAGE]);
    env.grant("impersonate", "serviceaccounts");
    env.kubectl("create serviceaccount tenant").run();
    env.write_watch(json!({"allow": ["cluster"], "serviceAccountName": "tenant"}));
    let data =
        json!({"server": "https://kubernetes.default.svc", "config": r#"{"tlsClientConfig": {"insecure": false}}"#});
    let secret = |data: &Value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "in-cluster"}, "stringData": data});
    env.apply(secret(&data));
    let _operator = env.start_operator();
    env.apply_resource("x", json!({"message": "one"}), &[("cluster", "in-cluster")]);
    let refusal = format!("system:serviceaccount:{}:tenant", env.name);
    env.wait_until(&env.resource("x"), "is refused as the tenant", |found| {
        found["status"].to_string().contains(&refusal)
    });
    assert_eq!(env.config_map_data("x"), json!(null));

    env.grant_in_namespace("tenant", "*", "configmaps");
    env.force_reconcile("x");
    env.wait_for_ready("x");
    assert_eq!(env.config_map_data("x")["message"], "one");
    let status = env.cluster.helm_operator("status").args([&format!("app.{}", env.group), "x"]).run();
    assert!(status.contains("ConfigMap/x"), "{status}");

    // Even an address of the same cluster does not let a release cross between the two kinds of Secret.
    let token = env.kubectl("create token operator").run();
    let config = json!({"bearerToken": token.trim(), "tlsClientConfig": {"insecure": true}}).to_string();
    let remote = json!({"server": format!("https://127.0.0.1:{}", env.cluster.port()), "config": config});
    env.apply(secret(&remote));
    env.wait_until(&env.resource("x"), "may not move", |found| {
        found["status"].to_string().contains("the release is at in-cluster")
    });
    env.apply(secret(&data));
    env.wait_for_ready("x");
    env.delete_resource("x");
    assert_eq!(env.config_map_data("x"), json!(null));
}

#[test]
fn every_command_that_reads_a_cluster_takes_kubeconfig_and_context() {
    let env = TestEnv::new("flags", &[MESSAGE]);
    env.apply_resource("x", json!({}), &[]);
    // The current context leads nowhere, and so does `KUBECONFIG`.
    let mut config = helm_chart::yaml::parse(&fs::read_to_string(&env.kubeconfig).unwrap()).unwrap();
    let nowhere = json!({"name": "nowhere", "context": {"cluster": "absent"}});
    config["contexts"].as_array_mut().unwrap().push(nowhere);
    config["current-context"] = "nowhere".into();
    env.write("config", &config.to_string());
    let command = |words: &str, flags: &str| Cmd::new(BINARY).words(words).words(flags).dir(env.dir());
    let run = "run --metrics-bind-address=0 --health-probe-bind-address=0";

    let chosen = "--kubeconfig config --context local";
    let _operator = command(run, chosen).spawn();
    env.wait_for_ready("x");
    assert_eq!(command("status -o json", chosen).json()[0]["ready"], true);
    assert!(command("diff --all", chosen).run().contains("1 unchanged"));
    command("ui --no-open", chosen).spawn().wait_for_log("Showing App");
    command("status", "--kubeconfig= --context=local").env("KUBECONFIG", "config").run();

    let mistakes = [
        ("--kubeconfig absent", "the kubeconfig absent does not exist"),
        ("--kubeconfig config --context typo", "; its contexts are [local, nowhere]"),
        ("--kubeconfig config", "has no cluster"),
    ];
    for words in [run, "status", "diff --all", "ui --no-open"] {
        for (flags, expected) in mistakes {
            let error = command(words, flags).env("KUBECONFIG", &env.kubeconfig).fails();
            assert!(error.contains(expected), "{words} {flags}: {error}");
        }
    }
}
