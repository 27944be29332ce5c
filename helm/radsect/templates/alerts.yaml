{{/*
Takes (list SERIES LABEL), and holds for an hour after the counter rises. increase() alone misses
what a new pod counted before its first scrape.
*/}}
{{- define "radsect.rose" -}}
{{- $series := first . -}}
sum by ({{ last . }}) (
  increase({{ $series }}[1h]) > 0
  or ({{ $series }} > 0 unless last_over_time({{ $series }}[1d] offset 1h))
)
{{- end }}

{{/* Takes (list SCOPE WINDOW FEWEST). With too few sentences to judge by, it has no value. */}}
{{- define "radsect.flaggedShare" -}}
{{- $range := printf "{%s}%s" (index . 0) (index . 1) -}}
(
  sum by (facility) (increase(radsect_flagged_sentences_total{{ $range }}))
  / (sum by (facility) (increase(radsect_sentences_total{{ $range }})) >= {{ toJson (index . 2) }})
)
{{- end }}

{{- if .Values.monitoring.rules }}
{{- $components := include "radsect.components" . | fromJson }}
{{- $limits := .Values.monitoring.thresholds }}
{{- $job := printf "%s-metrics" (include "radsect.name" .) }}
{{- $scope := printf "namespace=%q, job=%q" .Release.Namespace $job }}
{{- /* serve counts outcomes too, and a pasted report must neither raise an alert nor hide one. */}}
{{- $workers := printf `%s, component="worker"` $scope }}
{{- $today := include "radsect.flaggedShare" (list $workers "[1d]" $limits.flaggedSentences) }}
{{- $lastWeek := include "radsect.flaggedShare" (list $workers "[7d] offset 1d" $limits.flaggedSentences) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "radsect.metadata" (list $ "alerts") }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    - name: radsect
      rules:
        {{- $page := dict "severity" "critical" "namespace" .Release.Namespace "job" $job | toJson }}
        {{- $warn := merge (dict "severity" "warning") (fromJson $page) | toJson }}
        {{- range $name, $_ := $components }}
        - alert: RadsectDown
          expr: absent(up{ {{- $scope }}, component="{{ $name }}"} == 1)
          for: 5m
          labels: {{ merge (dict "component" $name) (ternary $warn $page (eq $name "serve") | fromJson) | toJson }}
          annotations:
            summary: No {{ $name }} pod is running.
        {{- end }}
        - alert: RadsectRestarting
          expr: max by (component) (changes(process_start_time_seconds{ {{- $scope -}} }[30m])) > 2
          labels: {{ $warn }}
          annotations:
            summary: A pod keeps restarting.
        - alert: RadsectKafkaFailing
          expr: sum by (component) (increase(radsect_reconnects_total{ {{- $scope -}} }[3m])) > 0
          for: 5m
          labels: {{ $page }}
          annotations:
            summary: Connections to Kafka keep failing.
        - alert: RadsectLag
          expr: sum by (component) (radsect_lag_records{ {{- $scope }}, component=~"worker|sink|forward"}) > {{ toJson $limits.lagRecords }}
          for: 10m
          labels: {{ $warn }}
          annotations:
            summary: Records are waiting to be read.
        - alert: RadsectRecordsLost
          expr: | {{- include "radsect.rose" (list (printf "radsect_lost_records_total{%s}" $scope) "component, cause") | nindent 12 }}
          labels: {{ $page }}
          annotations:
            summary: 'About {{ `{{ printf "%.0f" $value }}` }} records were never read.'
        - alert: RadsectTopicReplaced
          expr: | {{- include "radsect.rose" (list (printf `radsect_topic_gaps_total{%s, cause=~"remade|truncated"}` $scope) "component, cause") | nindent 12 }}
          labels: {{ $page }}
          annotations:
            summary: A topic was made again or cut short, and what it held unread is gone.
        {{- if $components.worker }}
        - alert: RadsectFeedSilent
          expr: sum(increase(radsect_outcomes_total{ {{- $workers -}} }[5m])) == 0
          for: {{ $limits.silentFeed }}
          labels: {{ $page }}
          annotations:
            summary: No message has been processed for {{ $limits.silentFeed }}.
        - alert: RadsectNoChestCt
          expr: sum(increase(radsect_outcomes_total{ {{- $workers }}, outcome="sectioned"}[5m])) == 0
          for: {{ $limits.noChestCt }}
          labels: {{ $warn }}
          annotations:
            summary: No exam has been sectioned for {{ $limits.noChestCt }}.
        - alert: RadsectDeadLetters
          expr: | {{- include "radsect.rose" (list (printf `radsect_outcomes_total{%s, outcome="rejected"}` $workers) "reason") | nindent 12 }}
          labels: {{ $page }}
          annotations:
            summary: A message was rejected, so its report has reached no one.
        - alert: RadsectMergeBehind
          expr: sum(radsect_merge_behind{ {{- $workers -}} }) > 0
          for: 10m
          labels: {{ $page }}
          annotations:
            summary: Some reports are converted, but reach neither the current topic nor an alert.
        - alert: RadsectModelDrift
          expr: |
            {{- $today | nindent 12 }} > {{ $limits.flaggedShare }}
            or {{ $today | indent 12 | trim }} > {{ $limits.flaggedRise }} * {{ $lastWeek | indent 12 | trim }}
          for: 1h
          labels: {{ $warn }}
          annotations:
            summary: The model is unsure of more sentences than usual.
        - alert: RadsectModelsDiffer
          expr: count(count by (sha256) (radsect_model_info{ {{- $workers -}} })) > 1
          for: 30m
          labels: {{ $warn }}
          annotations:
            summary: The workers are running different models.
        {{- end }}
        {{- if $components.gateway }}
        - alert: RadsectFramesRefused
          expr: | {{- include "radsect.rose" (list (printf `radsect_mllp_frames_total{%s, result="too-large"}` $scope) "result") | nindent 12 }}
          labels: {{ $page }}
          annotations:
            summary: The gateway refused a message for good, and only the sender has it.
        - alert: RadsectGatewayNotStoring
          expr: sum by (result) (increase(radsect_mllp_frames_total{ {{- $scope }}, result=~"unavailable|busy"}[3m])) > 0
          for: 5m
          labels: {{ $page }}
          annotations:
            summary: The gateway keeps asking senders to send again.
        {{- end }}
        {{- if $components.sink }}
        - alert: RadsectSinkWaiting
          expr: max(radsect_sink_waiting{ {{- $scope -}} }) == 1
          for: 10m
          labels: {{ $page }}
          annotations:
            summary: Reports are waiting for the FHIR server.
        - alert: RadsectSinkSetAside
          expr: | {{- include "radsect.rose" (list (printf "radsect_sink_set_aside_total{%s}" $scope) "reason") | nindent 12 }}
          labels: {{ $page }}
          annotations:
            summary: A report was set aside, and is not on the FHIR server.
        {{- end }}
        {{- if $components.forward }}
        - alert: RadsectForwardWaiting
          expr: max(radsect_forward_waiting{ {{- $scope -}} }) == 1
          for: 10m
          labels: {{ $page }}
          annotations:
            summary: Reports are waiting for the MLLP receiver.
        - alert: RadsectForwardRefused
          expr: | {{- include "radsect.rose" (list (printf `radsect_forward_messages_total{%s, outcome="dead-letter"}` $scope) "outcome") | nindent 12 }}
          labels: {{ $page }}
          annotations:
            summary: The MLLP receiver refused a report, and may still show an older version.
        {{- end }}
{{- end }}
