{{- /* What values.schema.json could refuse too, but not with the way out. */}}
{{- $_ := required "set timezone to the site's zone, such as Europe/Oslo: HL7 times often carry none, and pods run in UTC" .Values.timezone }}
{{- if not .Values.brokers }}
{{- fail "set brokers to Kafka's bootstrap servers, such as {kafka:9092}" }}
{{- end }}
{{- if and .Values.model.version (not .Values.model.volume) }}
{{- fail "model.version needs model.volume, the volume that holds that folder" }}
{{- end }}
{{- if and .Values.monitoring.rules (not .Values.monitoring.serviceMonitor) }}
{{- fail "monitoring.rules needs monitoring.serviceMonitor, which gives the metrics the labels that the rules use" }}
{{- end }}
{{- range $name, $component := include "radsect.components" . | fromJson }}
{{- if and (eq $name "serve") (not (or .secrets.users_file .settings.user_header)) }}
{{- fail "serve shows patient text, so it needs authentication: set serve.secrets.users_file to a Secret with the file that `radsect passwords` writes, or serve.settings.user_header" }}
{{- end }}
{{- if and (eq $name "sink") (not .settings.fhir_url) }}
{{- fail "set sink.settings.fhir_url to the FHIR server's base" }}
{{- end }}
{{- if and (eq $name "forward") (not .settings.receiver_host) }}
{{- fail "set forward.settings.receiver_host to the MLLP receiver" }}
{{- end }}
{{- if and .listens $.Values.networkPolicy.enabled (ne .service.type "ClusterIP") (not .allowFrom) }}
{{- fail (printf "the network policy would drop every client of this %s: list their addresses in %s.allowFrom" .service.type $name) }}
{{- end }}
{{- if and (dig "autoscaling" "enabled" false .) (has (.settings.kafka_mechanism | default "" | upper) (list "OAUTHBEARER" "AWS_MSK_IAM")) }}
{{- fail "worker.autoscaling logs in to Kafka only by a password or a certificate: turn it off, and write a ScaledObject of your own" }}
{{- end }}
{{- if and (dig "autoscaling" "enabled" false .) (gt .replicas .autoscaling.maxReplicas) }}
{{- fail "worker.autoscaling.maxReplicas is below worker.replicas" }}
{{- end }}
{{- end }}
