//! The files of a project, compiled into the binary.
//!
//! A file that is the same in every project is this repository's own copy. One that varies is a Tera template, unless it
//! has `{{ }}` of its own: the chart, the alerts and the dashboard are our copies with a name replaced.

use tera::{Context, Tera};

use super::names::{self, Api};
use super::text::scalar;

/// Pairs each path with the content of that file in this repository, below a folder.
macro_rules! own_files {
    ($folder:literal: $($path:literal),* $(,)?) => {
        [$(($path, include_str!(concat!("../../", $folder, $path)))),*]
    };
}

/// Everything that `init` writes, by path.
pub fn project(name: &str, domain: &str) -> Vec<(String, String)> {
    let fixed = own_files!["":
        ".dockerignore",
        "Dockerfile",
        "config/default/manager_metrics_patch.yaml",
        "config/manager/kustomization.yaml",
        "config/network-policy/kustomization.yaml",
        "config/prometheus/kustomization.yaml",
        "config/rbac/leader_election_role.yaml",
        "config/rbac/leader_election_role_binding.yaml",
        "config/rbac/metrics_auth_role.yaml",
        "config/rbac/metrics_auth_role_binding.yaml",
        "config/rbac/metrics_reader_role.yaml",
        "config/rbac/role_binding.yaml",
        "config/rbac/service_account.yaml",
        "config/scorecard/bases/config.yaml",
        "config/scorecard/kustomization.yaml",
        "config/scorecard/patches/basic.config.yaml",
        "config/scorecard/patches/olm.config.yaml",
        "hack/manifests.sh",
        "hack/remove.sh",
        "hack/rootfs.sh",
        "hack/test-alerts.sh",
    ];
    let csv = format!("config/manifests/bases/{name}.clusterserviceversion.yaml");
    let varying = [
        ("PROJECT", include_str!("templates/PROJECT.tera")),
        ("Makefile", concat!(include_str!("templates/Makefile.tera"), include_str!("templates/operator.mk"))),
        ("watches.yaml", include_str!("templates/watches.yaml.tera")),
        ("config/default/kustomization.yaml", include_str!("templates/default-kustomization.yaml.tera")),
        ("config/default/metrics_service.yaml", include_str!("templates/metrics_service.yaml.tera")),
        ("config/manager/manager.yaml", include_str!("templates/manager.yaml.tera")),
        ("config/manifests/kustomization.yaml", include_str!("templates/manifests-kustomization.yaml.tera")),
        (&csv, include_str!("templates/clusterserviceversion.yaml.tera")),
        ("config/network-policy/allow-metrics-traffic.yaml", include_str!("templates/allow-metrics-traffic.yaml.tera")),
        ("config/prometheus/monitor.yaml", include_str!("templates/monitor.yaml.tera")),
        ("config/rbac/kustomization.yaml", include_str!("templates/rbac-kustomization.yaml.tera")),
        ("config/rbac/role.yaml", include_str!("templates/role.yaml.tera")),
    ];

    let mut context = Context::new();
    context.insert("project", name);
    context.insert("project_name", &scalar(name));
    context.insert("domain", &scalar(domain));
    context.insert("image", &format!("{domain}/{name}"));
    context.insert("namespace", &names::namespace(name));
    context.insert("prefix", &names::name_prefix(name));
    let fixed = fixed.map(|(path, content)| (path.to_owned(), content.to_owned()));
    let varying = varying.map(|(path, template)| (path.to_owned(), render(template, &context)));
    fixed.into_iter().chain(varying).chain(monitoring(name)).collect()
}

/// The alerts and the dashboard, which select the operator's metrics by the project's name.
fn monitoring(name: &str) -> impl Iterator<Item = (String, String)> {
    let files = own_files!["":
        "config/grafana/dashboard.json",
        "config/grafana/kustomization.yaml",
        "config/prometheus/alerts.yaml",
        "config/prometheus/alerts_test.yaml",
    ];
    files.into_iter().map(move |(path, content)| (path.to_owned(), content.replace("nginx-operator", name)))
}

/// The Nginx chart under another name, by path within the chart.
pub fn chart(name: &str) -> impl Iterator<Item = (String, Vec<u8>)> {
    let files = own_files!["helm-charts/nginx/":
        ".helmignore",
        "Chart.yaml",
        "values.schema.json",
        "values.yaml",
        "templates/NOTES.txt",
        "templates/_helpers.tpl",
        "templates/deployment.yaml",
        "templates/hpa.yaml",
        "templates/ingress.yaml",
        "templates/service.yaml",
        "templates/serviceaccount.yaml",
    ];
    files.into_iter().map(move |(path, content)| {
        let renamed = match path {
            "Chart.yaml" => content.replace("name: nginx", &format!("name: {}", scalar(name))),
            _ => content.replace("\"nginx.", &format!("\"{name}.")),
        };
        (path.to_owned(), renamed.into_bytes())
    })
}

/// The names of `api`, each ready to stand as a YAML scalar, apart from `stem`, which begins longer names.
pub fn api_context(api: &Api) -> Context {
    let mut context = Context::new();
    context.insert("stem", &api.singular());
    for (name, text) in [
        ("api_version", &api.api_version()),
        ("crd_name", &api.crd_name()),
        ("group", &api.group),
        ("kind", &api.kind),
        ("list_kind", &format!("{}List", api.kind)),
        ("plural", &api.plural),
        ("singular", &api.singular()),
        ("status", &format!("{}/status", api.plural)),
        ("version", &api.version),
    ] {
        context.insert(name, &scalar(text));
    }
    context
}

pub fn render(template: &str, context: &Context) -> String {
    Tera::one_off(template, context, false).expect("templates are constants, and the tests render each of them")
}
