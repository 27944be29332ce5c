# docs/deploying.md explains these, and docs/settings.md lists radsect's own settings.

# Required. The site's zone, such as Europe/Oslo. HL7 times often carry none, and pods run in UTC.
timezone: ""
# Required. Kafka's bootstrap servers, as host:port.
brokers: []

image:
  repository: radsect
  tag: "" # The chart's appVersion.
  pullPolicy: IfNotPresent

# Each component also takes `settings`, `secrets` and `pod`, which are laid over these three.

# Settings by their TOML names, such as `kafka_security: SASL_SSL`.
settings: {}
# Settings that name a file, each from an existing Secret:
# `kafka_password_file: {name: kafka-user, key: password}`.
secrets: {}
# Also: annotations, labels, imagePullSecrets, nodeSelector, affinity, tolerations and
# priorityClassName.
pod:
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    seccompProfile: {type: RuntimeDefault}

# For a cloud's workload identity, such as `eks.amazonaws.com/role-arn` for MSK's IAM login.
serviceAccountAnnotations: {}

model:
  # A volume with a folder for each bundle: `persistentVolumeClaim: {claimName: models}`.
  volume: {}
  # The folder to load. Empty is the shipped model.
  version: ""

# radsect run
worker:
  enabled: true
  replicas: 2
  # The most that its copy of the merge's state may take: about 3 GB a million messages. It is
  # patient data. On the node's disk, it is rebuilt from Kafka in each new pod.
  cacheSize: 20Gi
  # With a storage class, the workers are a StatefulSet whose caches outlast their pods.
  cacheStorageClass: ""
  resources:
    requests: {cpu: 250m, memory: 384Mi}
    limits: {memory: 1Gi}
  # Needs KEDA. `replicas` becomes the minimum.
  autoscaling:
    enabled: false
    maxReplicas: 6
    lagPerReplica: 10000

# radsect mllp
gateway:
  enabled: true
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 768Mi}
  service: {type: ClusterIP, port: 2575, annotations: {}}
  # NetworkPolicy peers that may connect. Empty is the pods of this namespace.
  allowFrom: []

# radsect sink. It needs settings.fhir_url.
sink:
  enabled: false
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 768Mi}

# radsect forward. It needs settings.receiver_host, and turns the workers' `outbound` on.
forward:
  enabled: false
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}

# radsect serve. It shows patient text, so it needs secrets.users_file or settings.user_header.
serve:
  enabled: false
  replicas: 1
  # The most that its copy of the reports may take on the node's disk. It is patient data.
  cacheSize: 20Gi
  resources:
    requests: {cpu: 100m, memory: 384Mi}
    limits: {memory: 2Gi}
  service: {type: ClusterIP, port: 8080, annotations: {}}
  allowFrom: []

networkPolicy:
  enabled: true
  # Who may read the metrics, which hold no patient data.
  metricsFrom:
    - namespaceSelector: {}
  # Where pods may connect on the ports of `brokers`, the sink on those of its URLs, and forward
  # on its receiver's. Empty is any address.
  kafkaTo: []
  fhirTo: []
  receiverTo: []
  # Whole egress rules, for a port that those do not name.
  extraEgress: []

monitoring:
  # These two need the Prometheus Operator. `labels` are those that it selects them by.
  serviceMonitor: false
  rules: false
  labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # docs/runbook.md says what each one means.
  thresholds:
    silentFeed: 1h
    noChestCt: 24h
    lagRecords: 1000
    flaggedShare: 0.3
    flaggedRise: 2
    flaggedSentences: 500
