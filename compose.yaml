# FOREACT_API_KEY=... docker compose up     See docs/deployment.md.
name: foreact

x-confined: &confined
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  logging: {driver: local}

x-broker: &broker mqtt://foreact:${FOREACT_MQTT_PASSWORD:-${FOREACT_API_KEY}}@mosquitto

x-replica: &replica
  <<: *confined
  environment:
    FOREACT_API_KEY: ${FOREACT_API_KEY:?set FOREACT_API_KEY to a long random key}
    FOREACT_PATHS: ${FOREACT_PATHS:-} # /models serves what is published there.
    FOREACT_RECORD: ${FOREACT_RECORD:-} # /recordings saves streams there.
    FOREACT_ALLOW_HOST: ${FOREACT_ALLOW_HOST:-}
    FOREACT_MQTT: *broker # So that any replica can show any stream.
  volumes:
    - models:/models:ro
    - recordings:/recordings
  networks:
    default:
      aliases: [replica] # nginx and Prometheus find every replica under this name.
  read_only: true
  tmpfs: [/tmp]
  ulimits: {nofile: 65536}
  stop_grace_period: 30s # Longer than a drain.
  restart: unless-stopped

services:
  cpu:
    <<: *replica
    build: {context: ., target: cpu}
    deploy:
      replicas: ${FOREACT_REPLICAS:-2}

  gpu:
    <<: *replica
    profiles: [gpu]
    build: {context: ., target: cuda}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  nginx:
    <<: *confined
    image: nginx:1.28-alpine
    user: nginx
    entrypoint: [nginx, -p, /tmp, -e, stderr, -c, /etc/foreact/nginx.conf]
    command: []
    volumes: [./deploy/nginx:/etc/foreact:ro]
    ports: ["${FOREACT_LISTEN:-127.0.0.1:8000}:8080"]
    read_only: true
    tmpfs: [/tmp]
    ulimits: {nofile: 65536}
    restart: unless-stopped

  mosquitto:
    <<: *confined
    image: eclipse-mosquitto:2.0
    user: mosquitto
    environment:
      PASSWORD: ${FOREACT_MQTT_PASSWORD:-${FOREACT_API_KEY}}
    entrypoint:
      - sh
      - -c
      - mosquitto_passwd -b -c /tmp/passwords foreact "$$PASSWORD" && exec mosquitto -c /etc/foreact/mosquitto.conf
    command: []
    volumes: [./deploy/mosquitto:/etc/foreact:ro]
    ports: ["${FOREACT_MQTT_LISTEN:-127.0.0.1:1883}:1883"]
    read_only: true
    tmpfs: [/tmp]
    restart: unless-stopped

  bridge:
    <<: *confined
    profiles: [bridge]
    build: {context: ., target: cpu}
    environment:
      FOREACT_API_KEY: ${FOREACT_API_KEY}
      FOREACT_MQTT: *broker
      FOREACT_URL: http://nginx:8080
    command: bridge ${FOREACT_BRIDGE_OPTIONS:---horizon 30}
    healthcheck: {disable: true}
    read_only: true
    restart: unless-stopped

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - metrics:/prometheus
    secrets: [foreact_api_key]
    ports: [127.0.0.1:9090:9090]
    restart: unless-stopped

  retrain:
    <<: *confined
    profiles: [retrain]
    build: {context: ., target: train}
    entrypoint: [foreact, retrain, --models, /models]
    command: [--help]
    volumes:
      - models:/models
      - recordings:/recordings:ro
      - cache:/home/foreact/.cache
      - ${FOREACT_DATASET:-./data}:/data

secrets:
  foreact_api_key: {environment: FOREACT_API_KEY}

volumes:
  models:
  recordings:
  metrics:
  cache:
