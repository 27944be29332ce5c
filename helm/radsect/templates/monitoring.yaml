{{- with .Values.monitoring }}
{{- if .serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "radsect.metadata" (list $ "metrics") }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "radsect.selector" (list $ "metrics") | nindent 6 }}
  endpoints:
    - port: metrics
      interval: 30s
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
          targetLabel: component
{{- end }}
{{- if .dashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "radsect.metadata" (list $ "dashboard") }}
    grafana_dashboard: "1"
data:
  radsect.json: | {{- $.Files.Get "dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
