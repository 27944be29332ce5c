# Every part of the chart, turned on.
timezone: Europe/Oslo
brokers: [kafka-0.kafka.svc:9093, kafka-1.kafka.svc:9093]
settings:
  kafka_security: SASL_SSL
  kafka_username: radsect
secrets:
  kafka_ca: {name: kafka-ca, key: ca.crt}
  kafka_password_file: {name: kafka-user, key: password}
pod:
  labels: {team: imaging}
  annotations: {example.org/owner: imaging}
  imagePullSecrets: [{name: registry}]
  nodeSelector: {kubernetes.io/os: linux}
model:
  volume: {persistentVolumeClaim: {claimName: models}}
  version: site-2
worker:
  settings:
    statuses: {A: appended}
    facilities:
      GENERAL: {patient_system: "https://general.example/mrn", chest_ct_codes: [CTCH2]}
    chest_ct_codes: [CTCH1, 71999]
  autoscaling: {enabled: true}
gateway:
  settings: {max_frame_bytes: 10000000}
  service: {type: LoadBalancer}
  allowFrom:
    - ipBlock: {cidr: 192.0.2.0/24}
sink:
  enabled: true
  settings:
    fhir_url: https://fhir.hospital.example/fhir
    fhir_refusals: [400, 422]
  secrets:
    fhir_token_file: {name: fhir, key: token}
forward:
  enabled: true
  settings: {receiver_host: engine.hospital.example, receiver_port: 6661}
serve:
  enabled: true
  settings:
    allowed_hosts: [review.hospital.example]
  secrets:
    users_file: {name: reviewers, key: users}
monitoring:
  serviceMonitor: true
  rules: true
  dashboard: true
  labels: {release: prometheus}
