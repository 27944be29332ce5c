{{- define "radsect.tcpPorts" -}}
{{- range uniq . }}
- {protocol: TCP, port: {{ . }}}
{{- end }}
{{- end }}

{{- define "radsect.urlPort" -}}
{{- $url := urlParse . -}}
{{- regexFind ":[0-9]+$" $url.host | trimPrefix ":" | default (ternary "443" "80" (eq $url.scheme "https")) -}}
{{- end }}

{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $kafkaPorts := list }}
{{- range .Values.brokers }}
{{- $kafkaPorts = append $kafkaPorts (regexFind "[0-9]+$" .) }}
{{- end }}
{{- range $name, $component := include "radsect.components" . | fromJson }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "radsect.metadata" (list $ $name) }}
spec:
  podSelector:
    matchLabels: {{- include "radsect.selector" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: {{- toYaml $policy.metricsFrom | nindent 8 }}
      ports: {{- include "radsect.tcpPorts" (list (include "radsect.metricsPort" $)) | indent 8 }}
    {{- if .listens }}
    {{- /* To Kubernetes, an empty list means everyone. */}}
    - from: {{- .allowFrom | default (list (dict "podSelector" dict)) | toYaml | nindent 8 }}
      ports: {{- include "radsect.tcpPorts" (list .listens.port) | indent 8 }}
    {{- end }}
  egress:
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    - to: {{- toYaml $policy.kafkaTo | nindent 8 }}
      ports: {{- include "radsect.tcpPorts" $kafkaPorts | indent 8 }}
    {{- with .settings.kafka_token_url }}
    - to: {{- toYaml $policy.kafkaTo | nindent 8 }}
      ports: {{- include "radsect.tcpPorts" (list (include "radsect.urlPort" .)) | indent 8 }}
    {{- end }}
    {{- if eq $name "sink" }}
    {{- $ports := list }}
    {{- range $setting, $value := .settings }}
    {{- if regexMatch "^fhir.*url$" $setting }}
    {{- $ports = append $ports (include "radsect.urlPort" $value) }}
    {{- end }}
    {{- end }}
    - to: {{- toYaml $policy.fhirTo | nindent 8 }}
      ports: {{- include "radsect.tcpPorts" $ports | indent 8 }}
    {{- end }}
    {{- if eq $name "forward" }}
    - to: {{- toYaml $policy.receiverTo | nindent 8 }}
      ports: {{- include "radsect.tcpPorts" (list (.settings.receiver_port | default 2575)) | indent 8 }}
    {{- end }}
    {{- with $policy.extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
{{- end }}
