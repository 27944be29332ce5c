# For trying radsect out: one broker, no TLS, loopback only, and no data kept.
name: radsect

x-radsect: &radsect
  build: {context: ., dockerfile: Containerfile}
  read_only: true
  cap_drop: [ALL]
  tmpfs: [/tmp]
  stop_grace_period: 30s
  depends_on:
    topics: {condition: service_completed_successfully}
  environment: &settings
    RADSECT_BROKERS: kafka:19092
    RADSECT_TIMEZONE: ${RADSECT_TIMEZONE:-UTC}
    RADSECT_HOST: 0.0.0.0
    RADSECT_OUTBOUND: ${RADSECT_RECEIVER_HOST:+true}

services:
  kafka:
    image: &kafka apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:19093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: OUTSIDE://:9092,INSIDE://:19092,CONTROLLER://:19093
      KAFKA_ADVERTISED_LISTENERS: OUTSIDE://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: OUTSIDE:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /tmp/kafka
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --list
      interval: 30s
      timeout: 30s
      start_period: 2m

  topics:
    image: *kafka
    depends_on:
      kafka: {condition: service_healthy}
    entrypoint: [bash, -ec]
    command:
      - |
        create() {
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists \
            --partitions 3 --config max.message.bytes=22020096 --topic "$$@"
        }
        for name in oru reports pulmonary-arteries outbound dead-letters sink-dead-letters \
            forward-dead-letters; do
          create radsect.$$name
        done
        for name in current versions corrections; do
          create radsect.$$name --config cleanup.policy=compact \
            --config max.compaction.lag.ms=604800000 --config delete.retention.ms=604800000
        done

  worker:
    <<: *radsect
    command: [run]

  gateway:
    <<: *radsect
    command: [mllp, --port, "2575"]
    ports: ["127.0.0.1:2575:2575"]

  forward:
    <<: *radsect
    command: [forward, --metrics-port, "9464"]
    profiles: [forward]
    environment:
      <<: *settings
      # From the shell.
      RADSECT_RECEIVER_HOST:
      RADSECT_RECEIVER_PORT:
      RADSECT_RECEIVER_PLAINTEXT:
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:9464/readyz').raise_for_status()"]

  serve:
    <<: *radsect
    command: [serve, --port, "8080"]
    profiles: [review]
    ports: ["127.0.0.1:8080:8080"]
    environment:
      <<: *settings
      RADSECT_USERS: # From the shell, as name:password.
