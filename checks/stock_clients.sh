#!/usr/bin/env bash
# Checks that Mosquitto's unmodified command-line clients work against the broker.
# Needs Debian's mosquitto-clients.
set -euo pipefail

broker=${1:?usage: checks/stock_clients.sh BROKER_BINARY}
patience=20 # seconds; only a failing run waits this long
work=$(mktemp -d)

clean_up() {
    local job
    for job in $(jobs -p); do
        kill "$job" 2>/dev/null || true
    done
    wait
    rm -rf "$work"
}
trap clean_up EXIT

fail() {
    echo "FAILED: $1" >&2
    tail -n 20 "$work"/*.log >&2
    exit 1
}

# wait_for TEXT FILE
wait_for() {
    local deadline=$((SECONDS + patience))
    until grep -qsF -- "$1" "$2"; do
        ((SECONDS < deadline)) || fail "\"$1\" did not appear in $(basename "$2")"
        sleep 0.05
    done
}

# expect WHAT EXPECTED ACTUAL
expect() {
    [[ $3 == "$2" ]] || fail "$1: expected \"$2\", got \"$3\""
    echo "ok: $1"
}

# listen FORMAT ARGUMENT...: starts mosquitto_sub for one message, and returns once it has subscribed.
listen() {
    rm -f "$work/sub.log"
    stdbuf -oL mosquitto_sub "${server[@]}" -d -C 1 -W "$patience" -F "message $1" "${@:2}" \
        >"$work/sub.log" 2>&1 &
    listener=$!
    wait_for "received SUBACK" "$work/sub.log"
}

# Waits for that message, and puts it in $heard.
hear() {
    wait "$listener" || fail "mosquitto_sub received nothing"
    heard=$(sed -n 's/^message //p' "$work/sub.log")
}

publish() {
    timeout "$patience" mosquitto_pub "${server[@]}" "$@" || fail "mosquitto_pub $*"
}

"$broker" serve --mqtt 127.0.0.1:0 --http 127.0.0.1:0 --data-dir "$work/data" --log-level info \
    2>"$work/broker.log" &
wait_for "listening for HTTP" "$work/broker.log"
server=(-h 127.0.0.1 -p "$(sed -n 's/.*listening for MQTT on 127.0.0.1://p' "$work/broker.log")")

for from in mqttv31 mqttv311 mqttv5; do
    for to in mqttv311 mqttv5; do
        listen '%t %p' -V "$to" -t 'orders/+/placed'
        publish -V "$from" -t orders/beer/paid -m 'not this one'
        publish -V "$from" -t orders/beer/placed -m 'two crates'
        hear
        expect "$from reaches $to" 'orders/beer/placed two crates' "$heard"
    done
done

listen '%t %C %P' -V mqttv5 -t "\$native/orders/be*/>"
publish -V mqttv5 -t orders/beer/placed -n \
    -D publish content-type text/plain -D publish user-property area ottawa
hear
expect "a native filter, with properties" 'orders/beer/placed text/plain area:ottawa' "$heard"

listen '%R' -V mqttv5 -t time
mosquitto_rr "${server[@]}" -W "$patience" -t time -e answers/1 -m 'what time?' >"$work/rr.log" 2>&1 &
asker=$!
hear
publish -V mqttv5 -t "$heard" -m noon
wait "$asker" || fail "mosquitto_rr received no answer"
expect "mosquitto_rr gets its answer" noon "$(<"$work/rr.log")"
