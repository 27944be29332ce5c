apiVersion: v1
kind: ServiceAccount
{{ include "radsect.metadata" (list $ "") }}
  annotations: {{- toYaml .Values.serviceAccountAnnotations | nindent 4 }}
