# Apart from the others, so that a load balancer never exposes the metrics.
apiVersion: v1
kind: Service
{{ include "radsect.metadata" (list $ "metrics") }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "radsect.selector" (list $ "") | nindent 4 }}
  ports:
    - {name: metrics, port: {{ include "radsect.metricsPort" $ }}, targetPort: metrics}
{{- range $name, $component := include "radsect.components" . | fromJson }}
{{- if .listens }}
---
apiVersion: v1
kind: Service
{{ include "radsect.metadata" (list $ $name) }}
  annotations: {{- toYaml .service.annotations | nindent 4 }}
spec:
  type: {{ .service.type }}
  {{- if ne .service.type "ClusterIP" }}
  # Keeps the client's address, which the network policy goes by.
  externalTrafficPolicy: Local
  {{- end }}
  selector: {{- include "radsect.selector" (list $ $name) | nindent 4 }}
  ports:
    - {name: {{ .listens.name }}, port: {{ .service.port }}, targetPort: {{ .listens.name }}}
{{- end }}
{{- end }}
