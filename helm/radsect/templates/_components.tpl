{{/* The longest suffix is "-dashboard", and a name has at most 63 characters. */}}
{{- define "radsect.name" -}}
{{- $name := ternary .Release.Name (printf "%s-radsect" .Release.Name) (contains "radsect" .Release.Name) -}}
{{- if gt (len $name) 53 -}}
{{- $name = printf "%s-%s" (trunc 44 $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{/*
The enabled components by name, as JSON. Each has its own values laid over the shared ones, and
what the chart knows of its command.
*/}}
{{- define "radsect.components" -}}
{{- $commands := dict
  "worker" (dict "command" "run" "loadsModel" true)
  "gateway" (dict "command" "mllp" "listens" (dict "name" "mllp" "port" 2575))
  "sink" (dict "command" "sink" "loadsModel" true)
  "forward" (dict "command" "forward")
  "serve" (dict "command" "serve" "listens" (dict "name" "web" "port" 8080) "loadsModel" true)
-}}
{{- $enabled := dict -}}
{{- range $name, $known := $commands -}}
{{- $own := get $.Values $name -}}
{{- if $own.enabled -}}
{{- $shared := deepCopy (pick $.Values "settings" "secrets" "pod") -}}
{{- $component := mergeOverwrite $shared (deepCopy $own) $known -}}
{{- $_ := set $component "name" $name -}}
{{- $_ := set $component "kind" (empty $own.cacheStorageClass | ternary "Deployment" "StatefulSet") -}}
{{- $_ := set $component "fullName" (printf "%s-%s" (include "radsect.name" $) $name) -}}
{{- $_ := set $enabled $name $component -}}
{{- end -}}
{{- end -}}
{{- toJson $enabled -}}
{{- end }}

{{/* Takes (list $ COMPONENT), where an empty component selects the whole release. */}}
{{- define "radsect.selector" -}}
app.kubernetes.io/name: radsect
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{/* Takes (list $ SUFFIX). It ends inside `labels`, so that a caller can add more. */}}
{{- define "radsect.metadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ list (include "radsect.name" $root) (last .) | compact | join "-" }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    {{- include "radsect.selector" . | nindent 4 }}
    app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
    app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{- define "radsect.metricsPort" }}9464{{ end }}
