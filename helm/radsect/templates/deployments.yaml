{{- range $name, $component := include "radsect.components" . | fromJson }}
{{- $selector := include "radsect.selector" (list $ $name) }}
{{- $mountsModel := and .loadsModel $.Values.model.version }}
---
apiVersion: apps/v1
kind: {{ .kind }}
{{ include "radsect.metadata" (list $ $name) }}
spec:
  {{- if not (dig "autoscaling" "enabled" false .) }}
  replicas: {{ .replicas }}
  {{- end }}
  {{- if .cacheStorageClass }}
  serviceName: {{ include "radsect.name" $ }}-metrics
  podManagementPolicy: Parallel
  # A cache that no worker uses would never hear of an erasure.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}
  volumeClaimTemplates:
    - metadata: {name: cache}
      spec:
        storageClassName: {{ quote .cacheStorageClass }}
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ .cacheSize }}}
  {{- else }}
  # An old pod leaves only once a new one is ready, so a bad model or setting stops nothing.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- end }}
  minReadySeconds: 10
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (fromYaml $selector) (.pod.labels | default dict) | toYaml | nindent 8 }}
      annotations: {{- .pod.annotations | default dict | toYaml | nindent 8 }}
    spec:
      {{- omit .pod "labels" "annotations" | toYaml | nindent 6 }}
      serviceAccountName: {{ include "radsect.name" $ }}
      automountServiceAccountToken: false
      # A Service named radsect would otherwise set RADSECT_PORT to "tcp://…".
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      containers:
        - name: {{ $name }}
          {{- with $.Values.image }}
          image: {{ printf "%s:%s" .repository (.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          command: [radsect, {{ .command }}]
          env: {{- include "radsect.environment" (list $ .) | trim | nindent 12 }}
          ports:
            - {name: metrics, containerPort: {{ include "radsect.metricsPort" $ }}}
            {{- with .listens }}
            - {name: {{ .name }}, containerPort: {{ .port }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if .cacheSize }}
            - {name: cache, mountPath: /cache}
            {{- end }}
            {{- if .secrets }}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            {{- end }}
            {{- if $mountsModel }}
            - {name: models, mountPath: /models, readOnly: true}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        {{- if and .cacheSize (not .cacheStorageClass) }}
        - name: cache
          emptyDir: {sizeLimit: {{ .cacheSize }}}
        {{- end }}
        {{- with .secrets }}
        - name: secrets
          projected:
            defaultMode: 288 # 0440
            sources:
              {{- range $setting, $secret := . }}
              - secret:
                  name: {{ quote $secret.name }}
                  items:
                    - {key: {{ quote $secret.key }}, path: {{ $setting }}}
              {{- end }}
        {{- end }}
        {{- if $mountsModel }}
        - name: models
          {{- toYaml $.Values.model.volume | nindent 10 }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "radsect.metadata" (list $ $name) }}
spec:
  maxUnavailable: 1
  # Pods are not ready while Kafka or the FHIR server is away, which must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
