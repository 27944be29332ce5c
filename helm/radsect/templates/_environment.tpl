{{/* A setting as a variable spells it. toJson keeps a large number out of exponent form. */}}
{{- define "radsect.spelled" -}}
{{- if kindIs "string" . -}}
{{- . -}}
{{- else if kindIs "slice" . -}}
{{- $items := list -}}
{{- range . }}{{ $items = append $items (include "radsect.spelled" .) }}{{ end -}}
{{- join "," $items -}}
{{- else if kindIs "map" . -}}
{{- $pairs := list -}}
{{- range $key, $value := . }}{{ $pairs = append $pairs (printf "%s=%s" $key $value) }}{{ end -}}
{{- join "," $pairs -}}
{{- else -}}
{{- toJson . -}}
{{- end -}}
{{- end }}

{{/* Takes (list $ COMPONENT), and gives its RADSECT_* variables. */}}
{{- define "radsect.environment" -}}
{{- $root := first . -}}
{{- $component := last . -}}
{{- $settings := deepCopy $component.settings -}}
{{- $_ := set $settings "timezone" $root.Values.timezone -}}
{{- $_ := set $settings "brokers" $root.Values.brokers -}}
{{- $_ := set $settings "metrics_host" "0.0.0.0" -}}
{{- $_ := set $settings "metrics_port" (include "radsect.metricsPort" .) -}}
{{- with $component.listens -}}
{{- $_ := set $settings "host" "0.0.0.0" -}}
{{- $_ := set $settings "port" .port -}}
{{- end -}}
{{- if and $component.loadsModel $root.Values.model.version -}}
{{- $_ := set $settings "model" (printf "/models/%s" $root.Values.model.version) -}}
{{- end -}}
{{- if $component.cacheSize -}}
{{- /* The volume itself is open to the pod's group, and radsect makes this folder private. */ -}}
{{- $_ := set $settings "cache_dir" "/cache/radsect" -}}
{{- end -}}
{{- if eq $component.name "serve" -}}
{{- $service := printf "%s.%s" $component.fullName $root.Release.Namespace -}}
{{- $names := list $component.fullName $service (printf "%s.svc" $service) (printf "%s.svc.cluster.local" $service) -}}
{{- $_ := set $settings "allowed_hosts" (concat $names ($settings.allowed_hosts | default list)) -}}
{{- end -}}
{{- if and (eq $component.name "worker") $root.Values.forward.enabled (not (hasKey $settings "outbound")) -}}
{{- $_ := set $settings "outbound" true -}}
{{- end -}}
{{- with $settings.facilities -}}
{{- $_ := set $settings "facilities" (toJson .) -}}
{{- end -}}
{{- range $name, $_ := $component.secrets -}}
{{- $_ := set $settings $name (printf "/secrets/%s" $name) -}}
{{- end -}}
{{- range $name, $value := $settings }}
- name: RADSECT_{{ upper $name }}
  {{- /* Kubernetes would expand "$(NAME)". */}}
  value: {{ include "radsect.spelled" $value | replace "$" "$$" | quote }}
{{- end }}
{{- if eq $component.name "worker" }}
{{- /*
It ends the transactional id. No two pods share a name, even during a rolling update, so none
fences another. A restarted container keeps it, and so aborts what its crash left open.
*/}}
- name: RADSECT_INSTANCE
  valueFrom:
    fieldRef:
      fieldPath: metadata.name
{{- end }}
{{- end }}
