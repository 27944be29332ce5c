{{- $worker := get (include "radsect.components" . | fromJson) "worker" }}
{{- if and $worker $worker.autoscaling.enabled }}
{{- $settings := $worker.settings }}
{{- $security := $settings.kafka_security | default "PLAINTEXT" }}
{{- $parameters := dict "kafka_ca" "ca" "kafka_certificate" "cert" "kafka_key" "key" "kafka_password_file" "password" }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
{{ include "radsect.metadata" (list $ "worker") }}
spec:
  scaleTargetRef:
    kind: {{ $worker.kind }}
    name: {{ $worker.fullName }}
  minReplicaCount: {{ $worker.replicas }}
  maxReplicaCount: {{ $worker.autoscaling.maxReplicas }}
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: {{ join "," .Values.brokers | quote }}
        consumerGroup: {{ $settings.group | default "radsect" | quote }}
        topic: {{ $settings.input_topic | default "radsect.oru" | quote }}
        lagThreshold: {{ toJson $worker.autoscaling.lagPerReplica | quote }}
        offsetResetPolicy: earliest
        # The first with the transactions that the worker uses. KEDA would assume 1.0.
        version: "2.5.0"
        {{- if contains "SSL" $security }}
        tls: enable
        {{- end }}
        {{- if contains "SASL" $security }}
        {{- $mechanisms := dict "SCRAM-SHA-512" "scram_sha512" "SCRAM-SHA-256" "scram_sha256" "PLAIN" "plaintext" }}
        sasl: {{ get $mechanisms ($settings.kafka_mechanism | default "SCRAM-SHA-512") }}
        {{- end }}
      {{- if $worker.secrets }}
      authenticationRef:
        name: {{ $worker.fullName }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
{{ include "radsect.metadata" (list $ "worker") }}
spec:
  secretTargetRef:
    {{- range $setting, $secret := $worker.secrets }}
    - {parameter: {{ get $parameters $setting }}, name: {{ quote $secret.name }}, key: {{ quote $secret.key }}}
    {{- end }}
  {{- if $settings.kafka_username }}
  env:
    - {parameter: username, name: RADSECT_KAFKA_USERNAME, containerName: worker}
  {{- end }}
      {{- end }}
{{- end }}
