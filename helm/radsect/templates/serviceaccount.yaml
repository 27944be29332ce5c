apiVersion: v1
kind: ServiceAccount
{{ include "radsect.metadata" (list $ "") }}
