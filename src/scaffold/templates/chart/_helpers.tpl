{{/* The manager's image. */}}
{{- define "CHART.image" -}}
{{ .Values.image.repository }}
{{- with .Values.image.tag }}:{{ . }}{{ end }}
{{- with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* The variables that the manager has unless the values replace them. */}}
{{- define "CHART.defaultEnv" -}}
VARIABLES
{{- end }}

{{/*
All of the manager's variables. The last one of a name takes the place of the first, because server-side apply refuses
a name that comes twice, and because $(NAME) depends on the order.
*/}}
{{- define "CHART.env" -}}
{{- $all := include "CHART.defaultEnv" . | fromYamlArray }}
{{- with .Values.watchNamespaces }}
{{- $all = append $all (dict "name" "WATCH_NAMESPACE" "value" (join "," .)) }}
{{- end }}
{{- $names := list }}
{{- $last := dict }}
{{- range concat $all (.Values.env | default list) }}
{{- $names = append $names .name }}
{{- $_ := set $last .name . }}
{{- end }}
{{- $env := list }}
{{- range uniq $names }}
{{- $env = append $env (get $last .) }}
{{- end }}
{{- toYaml $env }}
{{- end }}
