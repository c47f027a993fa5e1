# A device for each HIDL version and the newest AIDL one, and a client that tests them all. See docs/deploy.md.
name: nnhal

x-container: &container
  image: nnhal
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-device: &device
  <<: *container
  restart: unless-stopped
  stop_grace_period: 30s # The server gives running calls 25.

services:
  device-1-0:
    <<: *device
    environment: { HAL_VERSION: "1.0", HAL_TOKEN: "${HAL_TOKEN:-}" }
    ports: ["127.0.0.1:50010:50051"]

  device-1-1:
    <<: *device
    environment: { HAL_VERSION: "1.1", HAL_TOKEN: "${HAL_TOKEN:-}" }
    ports: ["127.0.0.1:50011:50051"]

  device-1-2:
    <<: *device
    environment: { HAL_VERSION: "1.2", HAL_TOKEN: "${HAL_TOKEN:-}" }
    ports: ["127.0.0.1:50012:50051"]

  device-1-3:
    <<: *device
    environment: { HAL_VERSION: "1.3", HAL_TOKEN: "${HAL_TOKEN:-}" }
    ports: ["127.0.0.1:50013:50051"]

  device-aidl4:
    <<: *device
    environment: { HAL_VERSION: aidl4, HAL_TOKEN: "${HAL_TOKEN:-}" }
    ports: ["127.0.0.1:50024:50051"]

  # Arguments of `docker compose run vts` go to hal-vts.
  vts:
    <<: *container
    profiles: [test]
    depends_on:
      device-1-0: { condition: service_healthy }
      device-1-1: { condition: service_healthy }
      device-1-2: { condition: service_healthy }
      device-1-3: { condition: service_healthy }
      device-aidl4: { condition: service_healthy }
    environment: { HAL_TOKEN: "${HAL_TOKEN:-}" }
    healthcheck: { disable: true }
    init: true
    tmpfs: ["/data:mode=1777"]
    entrypoint:
      - sh
      - -c
      - |
        status=0
        for device in device-1-0 device-1-1 device-1-2 device-1-3 device-aidl4; do
          hal-vts --target "$$device:50051" "$$@" || status=$$?
        done
        exit "$$status"
      - vts
    command: []
