# Three sentinels, three shards with a replica each, a proxy and an archiver. See docs/install.md.
#
# Plain clients connect to the proxy, from anywhere that reaches its port.
# Nodes announce their service names, which only containers on this network can resolve.
# For other cluster clients, set HOLDFAST_HOST to an address of this machine, other than loopback.
name: holdfast

x-holdfast: &holdfast
  image: holdfast
  pull_policy: never
  environment: &environment
    HOLDFAST_CLUSTER_SECRET: ${HOLDFAST_CLUSTER_SECRET:?set it to a long random text}
    HOLDFAST_REQUIREPASS: ${HOLDFAST_REQUIREPASS:?set it to the password for clients}
    HOLDFAST_SENTINELS: sentinel-1:26379,sentinel-2:26379,sentinel-3:26379

x-server: &server
  <<: *holdfast
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  stop_grace_period: 2m
  configs:
    - {source: holdfast, target: /etc/holdfast.conf}
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9379/readyz"]
    interval: 5s

configs:
  holdfast: {file: ./holdfast.conf}

services:
  sentinel-1:
    <<: *server
    command: sentinel /etc/holdfast.conf
    volumes: ["sentinel-1:/data"]
    ports: ["127.0.0.1:9379:9379"] # the status page
  sentinel-2:
    <<: *server
    command: sentinel /etc/holdfast.conf
    volumes: ["sentinel-2:/data"]
  sentinel-3:
    <<: *server
    command: sentinel /etc/holdfast.conf
    volumes: ["sentinel-3:/data"]

  node-1:
    <<: *server
    command: node /etc/holdfast.conf --cluster-enabled yes --memory-ceiling 15% --port 7001 --announce-ip ${HOLDFAST_HOST:-node-1}
    volumes: ["node-1:/data"]
    ports: ["${HOLDFAST_HOST:-127.0.0.1}:7001:7001", "${HOLDFAST_HOST:-127.0.0.1}:17001:17001"]
  node-2:
    <<: *server
    command: node /etc/holdfast.conf --cluster-enabled yes --memory-ceiling 15% --port 7002 --announce-ip ${HOLDFAST_HOST:-node-2}
    volumes: ["node-2:/data"]
    ports: ["${HOLDFAST_HOST:-127.0.0.1}:7002:7002", "${HOLDFAST_HOST:-127.0.0.1}:17002:17002"]
  node-3:
    <<: *server
    command: node /etc/holdfast.conf --cluster-enabled yes --memory-ceiling 15% --port 7003 --announce-ip ${HOLDFAST_HOST:-node-3}
    volumes: ["node-3:/data"]
    ports: ["${HOLDFAST_HOST:-127.0.0.1}:7003:7003", "${HOLDFAST_HOST:-127.0.0.1}:17003:17003"]
  node-4:
    <<: *server
    command: node /etc/holdfast.conf --cluster-enabled yes --memory-ceiling 15% --port 7004 --announce-ip ${HOLDFAST_HOST:-node-4}
    volumes: ["node-4:/data"]
    ports: ["${HOLDFAST_HOST:-127.0.0.1}:7004:7004", "${HOLDFAST_HOST:-127.0.0.1}:17004:17004"]
  node-5:
    <<: *server
    command: node /etc/holdfast.conf --cluster-enabled yes --memory-ceiling 15% --port 7005 --announce-ip ${HOLDFAST_HOST:-node-5}
    volumes: ["node-5:/data"]
    ports: ["${HOLDFAST_HOST:-127.0.0.1}:7005:7005", "${HOLDFAST_HOST:-127.0.0.1}:17005:17005"]
  node-6:
    <<: *server
    command: node /etc/holdfast.conf --cluster-enabled yes --memory-ceiling 15% --port 7006 --announce-ip ${HOLDFAST_HOST:-node-6}
    volumes: ["node-6:/data"]
    ports: ["${HOLDFAST_HOST:-127.0.0.1}:7006:7006", "${HOLDFAST_HOST:-127.0.0.1}:17006:17006"]

  proxy:
    <<: *server
    command: proxy /etc/holdfast.conf --memory-ceiling 5%
    ports: ["${HOLDFAST_HOST:-127.0.0.1}:${HOLDFAST_PROXY_PORT:-6379}:6379"]

  # Its volume is lost with this machine. To survive that, set HOLDFAST_ARCHIVE to s3://BUCKET/PREFIX.
  archiver:
    <<: *holdfast
    command: [archive, "${HOLDFAST_ARCHIVE:-/data/archive}", --keep=7d, --snapshot-every=6h]
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    volumes: ["archive:/data"]
    environment:
      <<: *environment
      # These are passed on if they are set.
      HOLDFAST_ARCHIVE_KEY:
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_SESSION_TOKEN:
      AWS_REGION:
      AWS_ENDPOINT_URL:

  create:
    <<: *holdfast
    command: create --shards 3 --replicas 1 --if-missing --yes
    restart: on-failure

volumes:
  sentinel-1:
  sentinel-2:
  sentinel-3:
  node-1:
  node-2:
  node-3:
  node-4:
  node-5:
  node-6:
  archive:
