# shellcheck shell=bash
# Sourced by a check: a work directory that goes when it ends, a broker, and assertions.

patience=20 # seconds; only a failing run waits this long
work=$(mktemp -d)
trap 'stop_jobs; rm -rf "$work"' EXIT

stop_jobs() {
    local job
    for job in $(jobs -p); do
        kill "$job" 2>/dev/null || true
    done
    wait
}

fail() {
    echo "FAILED: $1" >&2
    tail -n 20 "$work"/*.log >&2
    exit 1
}

# eventually WHAT COMMAND...
eventually() {
    local deadline=$((SECONDS + patience))
    until "${@:2}"; do
        ((SECONDS < deadline)) || fail "$1: not within $patience s"
        sleep 0.05
    done
}

# wait_for TEXT FILE
wait_for() {
    eventually "\"$1\" appears in $(basename "$2")" grep -qsF -- "$1" "$2"
}

# expect WHAT EXPECTED ACTUAL
expect() {
    [[ $3 == "$2" ]] || fail "$1: expected \"$2\", got \"$3\""
    echo "ok: $1"
}

# serve BINARY DATA_DIR: starts a broker on free loopback ports.
# shellcheck disable=SC2034 # The caller reads these.
serve() {
    rm -f "$work/broker.log"
    "$1" serve --mqtt 127.0.0.1:0 --amqp 127.0.0.1:0 --http 127.0.0.1:0 --data-dir "$2" --log-level info \
        2>"$work/broker.log" &
    broker_pid=$!
    wait_for "listening for HTTP" "$work/broker.log"
    mqtt_port=$(sed -n 's/.*listening for MQTT on 127.0.0.1://p' "$work/broker.log")
    http_port=$(sed -n 's/.*listening for HTTP on 127.0.0.1://p' "$work/broker.log")
}
