//! Templates that tests build their charts from.

/// A ConfigMap with the release's name and `message`.
pub const MESSAGE: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}"}
data: {message: "{{ .Values.message }}"}
"#;

/// The ConfigMap `extra`, if `extra` is set.
pub const EXTRA: &str = r#"{{ if .Values.extra }}
apiVersion: v1
kind: ConfigMap
metadata: {name: extra}
data: {message: extra}
{{ end }}"#;

/// A Secret with the value `password`, or with a random password.
pub const SECRET: &str = r#"apiVersion: v1
kind: Secret
metadata: {name: "{{ .Release.Name }}"}
stringData: {password: "{{ .Values.password | default (randAlphaNum 20) }}"}
"#;

/// A Service. Tests set `type: NodeIP` to have the API server reject it.
pub const SERVICE: &str = r#"apiVersion: v1
kind: Service
metadata: {name: "{{ .Release.Name }}"}
spec:
  type: {{ .Values.type | default "ClusterIP" }}
  ports: {{ .Values.ports | default (list (dict "port" 80)) | toJson }}
"#;

pub const CLAIM: &str = r#"apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, annotations: {{ .Values.claimAnnotations | default dict | toJson }}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"#;

/// A Deployment whose Pods have the labels `app=<release>` and `image=<image>`.
pub const DEPLOYMENT: &str = r#"apiVersion: apps/v1
kind: Deployment
metadata: {name: "{{ .Release.Name }}"}
spec:
  replicas: {{ .Values.replicas | default 1 }}
  selector: {matchLabels: {app: "{{ .Release.Name }}"}}
  template:
    metadata: {labels: {app: "{{ .Release.Name }}", image: {{ .Values.image | default "one" }}}}
    spec:
      containers:
      - name: c
        image: {{ .Values.image | default "one" }}
        resources: {limits: {cpu: 1000m, memory: 1024Mi}}
"#;

/// A ClusterRole named after the release's namespace.
pub const CLUSTER_ROLE: &str = r#"apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "{{ .Release.Namespace }}"}
rules: [{apiGroups: [""], resources: [namespaces], verbs: [get]}]
"#;

/// A hook Pod called `name`, with the label `hook=<name>`. `more` holds further annotations, each with a comma in front.
pub fn hook_pod(name: &str, events: &str, more: &str) -> String {
    format!(
        r#"apiVersion: v1
kind: Pod
metadata: {{name: {name}, labels: {{hook: {name}}}, annotations: {{helm.sh/hook: "{events}"{more} }} }}
spec: {{restartPolicy: Never, containers: [{{name: c, image: "hook:{{{{ .Values.hookImage | default 1 }}}}"}}]}}
"#
    )
}

/// A Job called `name`, whose image is the value `image`. `metadata` and `spec` hold further fields, each with a comma
/// in front.
pub fn job(name: &str, metadata: &str, spec: &str) -> String {
    format!(
        r#"apiVersion: batch/v1
kind: Job
metadata: {{name: {name}{metadata} }}
spec: {{backoffLimit: 0{spec}, template: {{spec: {{restartPolicy: Never, containers: [{{name: c, image: "{{{{ .Values.image | default "one" }}}}"}}]}}}}}}
"#
    )
}

/// An object of the test's own kind `Widget`, with the value `widget` as its spec.
pub fn widget(version: &str) -> String {
    format!(
        "apiVersion: '{{{{ .Release.Namespace }}}}.example.com/{version}'\nkind: Widget\nmetadata: {{name: w}}\n\
         spec: {{{{ .Values.widget | default dict | toJson }}}}\n"
    )
}

/// `template`, if the value `flag` is set.
pub fn when(flag: &str, template: &str) -> String {
    format!("{{{{ if .Values.{flag} }}}}\n{template}{{{{ end }}}}\n")
}
