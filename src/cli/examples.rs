//! The examples at the end of each `--help`.

/// Lays examples out as kubectl does: each is a comment, and then a command line.
macro_rules! examples {
    ($($purpose:literal: $line:literal,)+) => {
        concat!("Examples:", $("\n  # ", $purpose, "\n  ", $line, "\n",)+)
    };
}

pub const ROOT: &str = examples! {
    "Make an operator from a chart, in an empty folder": "helm-operator init --domain example.com --helm-chart ../shop",
    "Run it against the cluster of your kubeconfig": "helm-operator run",
    "See its releases in your browser": "helm-operator ui",
};

pub const RUN: &str = examples! {
    "Run the project in this folder against the cluster of your kubeconfig": "helm-operator run --zap-devel",
    "Run as one of several replicas in a cluster":
        "helm-operator run --leader-elect --leader-election-id shop-operator",
};

pub const TEMPLATE: &str = examples! {
    "Render a chart from a folder": "helm-operator template web ./shop --set replicaCount=2",
    "Render a chart from a registry, as Helm 4 does":
        "helm-operator template web oci://registry.example.com/charts/shop --version 1.2.0 --helm-version 4",
};

pub const STATUS: &str = examples! {
    "List the releases of every kind in ./watches.yaml": "helm-operator status",
    "Show one release, with its objects, Pods and history": "helm-operator status nginx/web -n shop",
    "Follow the releases that have a label": "helm-operator status nginx -A -l tier=frontend --watch",
    "List the releases in another cluster as JSON": "helm-operator status nginx --context staging -o json",
};

pub const UI: &str = examples! {
    "Show every kind in ./watches.yaml, or else every kind that has releases": "helm-operator ui",
    "Show two kinds in one namespace of another cluster": "helm-operator ui nginx redis -n shop --context staging",
    "Only print the address, on a port that SSH forwards": "helm-operator ui --port 8800 --no-open",
};

pub const VERSION: &str = examples! {
    "Print the version, the commit and the platform": "helm-operator version",
};

pub const INIT: &str = examples! {
    "Start a project from a chart": "helm-operator init --domain example.com --helm-chart ../shop",
    "Start a project with an Nginx chart to edit": "helm-operator init --domain example.com --group demo --kind Web",
};

pub const CREATE_API: &str = examples! {
    "Add a kind, and copy its chart into the project": "helm-operator create api --kind Cache --helm-chart ../redis",
    "Add a kind whose chart the operator fetches":
        "helm-operator create api --helm-chart oci://registry.example.com/charts/shop --remote",
};

pub const UPDATE_API: &str = examples! {
    "Regenerate the CRD and the role after an edit to the chart": "helm-operator update api --kind Shop",
    "Replace the chart with a newer copy": "helm-operator update api --kind Shop --helm-chart ../shop",
};

pub const MIGRATE: &str = examples! {
    "Show the edits, and change nothing": "helm-operator migrate --base registry.example.com/helm-operator:v0.1.0",
    "Make them": "helm-operator migrate --base registry.example.com/helm-operator:v0.1.0 --write",
};

pub const CHECK: &str = examples! {
    "Check the project in this folder, and fail on warnings too": "helm-operator check --strict",
};

pub const RENDER: &str = examples! {
    "Print the objects of the sample resources": "helm-operator render -f config/samples",
    "Show where each value of a resource comes from": "helm-operator render -f web.yaml --values",
};

pub const DIFF: &str = examples! {
    "Show what applying an edited resource would change": "helm-operator diff -f web.yaml",
    "Show what a new version of the chart would do to a whole cluster":
        "helm-operator diff --all --chart-version 2.0.0 --context staging",
};

pub const IMAGE: &str = examples! {
    "Push the operator's image, with the logins of `docker login`":
        "helm-operator image --base registry.example.com/helm-operator:v0.1.0 --push registry.example.com/shop:v1",
    "Write it as an OCI image layout":
        "helm-operator image --base registry.example.com/helm-operator:v0.1.0 --output dist/image",
};

pub const CHART: &str = examples! {
    "Write dist/chart":
        "kubectl kustomize config/default | helm-operator chart --version 0.1.0 --image example.com/shop:v0.1.0",
};

pub const BUNDLE: &str = examples! {
    "Write bundle/ and bundle.Dockerfile": "kubectl kustomize config/manifests | helm-operator bundle --version 0.1.0",
    "Write the bundle of an upgrade":
        "kubectl kustomize config/manifests | helm-operator bundle --version 0.2.0 --replaces 0.1.0",
};

pub const CATALOG: &str = examples! {
    "Add bundle/ to catalog/": "helm-operator catalog --bundle-image registry.example.com/shop-bundle:v0.1.0",
};

pub const COMPLETION: &str = examples! {
    "Install completion for bash":
        "helm-operator completion bash > ~/.local/share/bash-completion/completions/helm-operator",
    "Load completion into this fish shell": "helm-operator completion fish | source",
};

#[cfg(test)]
mod tests {
    use clap::{Command, CommandFactory};

    use crate::cli::Cli;

    /// The words that the shell would give to our program.
    fn arguments(line: &str) -> Vec<String> {
        let words = shlex::split(line).unwrap().into_iter().skip_while(|word| word != "helm-operator");
        words.take_while(|word| word != "|" && word != ">").collect()
    }

    fn check(command: &mut Command, path: &[String]) {
        let help = command.render_long_help().to_string();
        let (_, examples) = help.split_once("\nExamples:\n").unwrap_or_else(|| panic!("{path:?} has no examples"));
        let lines: Vec<_> =
            examples.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#')).collect();
        assert!(!lines.is_empty(), "{path:?} has no examples");
        for line in lines {
            let arguments = arguments(line);
            assert!(arguments.starts_with(path), "`{line}` is not an example of {path:?}");
            if let Err(error) = Cli::command().try_get_matches_from(arguments) {
                panic!("`{line}` does not parse: {error}");
            }
        }
        for subcommand in command.get_subcommands_mut().filter(|subcommand| subcommand.get_name() != "help") {
            check(subcommand, &[path, &[subcommand.get_name().to_owned()]].concat());
        }
    }

    #[test]
    fn the_help_of_every_command_has_examples_that_parse() {
        check(&mut Cli::command(), &["helm-operator".into()]);
    }
}
