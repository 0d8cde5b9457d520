#!/usr/bin/env bash
# Checks that Mosquitto's unmodified command-line clients work against the broker.
# Needs Debian's mosquitto-clients.
set -euo pipefail

broker=${1:?usage: checks/stock_clients.sh BROKER_BINARY}
# shellcheck source=checks/harness.sh
source "$(dirname "$0")/harness.sh"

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

# collect COUNT ARGUMENT...: prints the QoS, topic and payload of that many waiting messages.
collect() {
    mosquitto_sub "${server[@]}" -C "$1" -W "$patience" -F '%q %t %p' "${@:2}" | paste -sd,
}

start() {
    serve "$broker" "$work/data"
    server=(-h 127.0.0.1 -p "$mqtt_port")
}

start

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

for version in mqttv311 mqttv5; do
    for qos in 1 2; do
        listen '%q %p' -V "$version" -q "$qos" -t parcels
        publish -V "$version" -q "$qos" -t parcels -m 'signed for'
        hear
        expect "QoS $qos in $version" "$qos signed for" "$heard"
    done
    mosquitto_sub "${server[@]}" -V "$version" -c -i "$version" -q 2 -t 'meters/#' -E -W "$patience"
done

"$broker" queue create audit --subscribe 'meters/>' \
    --server "http://127.0.0.1:$http_port" --data-dir "$work/data" >/dev/null
publish -q 1 -t meters/gas -m 17
publish -q 2 -t meters/water -m 4
publish -q 1 -t "\$queue/audit" -m note
{ kill -KILL "$broker_pid" && wait "$broker_pid"; } 2>/dev/null || true
start

for version in mqttv311 mqttv5; do
    expect "a $version session outlives the broker" '1 meters/gas 17,2 meters/water 4' \
        "$(collect 2 -V "$version" -c -i "$version" -t unrelated)"
done
expect "a queue is consumed" "1 meters/gas 17,1 meters/water 4,1 \$queue/audit note" \
    "$(collect 3 -q 1 -t "\$queue/audit")"
