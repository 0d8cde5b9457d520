#!/usr/bin/env bash
# Checks that Mosquitto's unmodified command-line clients, and curl, work against the broker.
# Needs Debian's mosquitto-clients, curl and openssl.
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

listen '%t %p' -V mqttv5 -t 'prices/+' -C 2 -D subscribe user-property topicmesh-conflate 1h
seq 100 | publish -q 1 -t prices/beer -l
publish -t prices/scotch -m 60
hear
expect "conflation holds a busy topic back" 'prices/beer 1,prices/scotch 60' "$(paste -sd, <<<"$heard")"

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
publish -q 1 -r -t doors/front -m open
publish -q 1 -r -t doors/front -m shut
{ kill -KILL "$broker_pid" && wait "$broker_pid"; } 2>/dev/null || true
start

for version in mqttv311 mqttv5; do
    expect "a $version session outlives the broker" '1 meters/gas 17,2 meters/water 4' \
        "$(collect 2 -V "$version" -c -i "$version" -t unrelated)"
done
expect "a queue is consumed" "1 meters/gas 17,1 meters/water 4,1 \$queue/audit note" \
    "$(collect 3 -q 1 -t "\$queue/audit")"

for version in mqttv311 mqttv5; do
    listen '%r %t %p' -V "$version" -t 'doors/#'
    hear
    expect "a retained message outlives the broker, in $version" '1 doors/front shut' "$heard"
done
publish -q 1 -r -t doors/front -n
listen '%r %t %p' -t 'doors/#'
publish -r -t doors/back -m ajar
hear
expect "an empty one deletes it, and a live one is not flagged" '0 doors/back ajar' "$heard"

tls=$work/tls
for arguments in ca server 'client ann' 'client bob' "revoke $tls/bob.pem"; do
    read -ra words <<<"$arguments"
    "$broker" cert --dir "$tls" "${words[@]}" >/dev/null
done

# verify PURPOSE NAME: prints OpenSSL's verdict in the strict mode that Python 3.13 turns on.
verify() {
    openssl verify -x509_strict -purpose "$1" -CAfile "$tls/ca.pem" -crl_check -CRLfile "$tls/crl.pem" \
        "$tls/$2.pem" 2>&1 | grep -oE 'OK$|certificate revoked'
}

expect "OpenSSL accepts the server's certificate" OK "$(verify sslserver server)"
expect "OpenSSL accepts a client's certificate" OK "$(verify sslclient ann)"
expect "OpenSSL reads the revocation list" 'certificate revoked' "$(verify sslclient bob)"

# start_tls LINE...: restarts the broker with TLS, and these further lines under [tls].
start_tls() {
    kill "$broker_pid" && wait "$broker_pid"
    printf '%s\n' '[tls]' 'certificate = "server.pem"' 'key = "server.key"' "$@" >"$tls/broker.toml"
    rm -f "$work/broker.log"
    "$broker" serve --config "$tls/broker.toml" --data-dir "$work/data" --allow-anonymous --log-level info \
        --mqtt 127.0.0.1:0 --amqp 127.0.0.1:0 --http 127.0.0.1:0 --mqtts 127.0.0.1:0 --https 127.0.0.1:0 2>"$work/broker.log" &
    broker_pid=$!
    wait_for "listening for HTTPS" "$work/broker.log"
    mqtts_port=$(sed -n 's/.*listening for MQTTS on 127.0.0.1://p' "$work/broker.log")
    https_port=$(sed -n 's/.*listening for HTTPS on 127.0.0.1://p' "$work/broker.log")
}

# health ARGUMENT...
health() {
    curl -s --noproxy '*' -m "$patience" --cacert "$tls/ca.pem" "$@" "https://127.0.0.1:$https_port/healthz" ||
        echo refused
}

# exchange_over WHAT ARGUMENT...: a large message and a request, in each version of TLS.
exchange_over() {
    seq -s, 200000 >"$work/large"
    for version in 1.2 1.3; do
        # Mosquitto's own option sets only the lowest version.
        printf '%s\n' 'openssl_conf = a' '[a]' 'ssl_conf = b' '[b]' 'system_default = c' '[c]' \
            "MaxProtocol = TLSv$version" >"$work/openssl.cnf"
        server=(-h 127.0.0.1 -p "$mqtts_port" --cafile "$tls/ca.pem" --tls-version "tlsv$version" "${@:2}")
        OPENSSL_CONF=$work/openssl.cnf listen '%p' -t large
        OPENSSL_CONF=$work/openssl.cnf publish -q 1 -t large -f "$work/large"
        hear
        expect "a large message over $1 $version" "$(cksum <"$work/large")" "$(cksum <<<"$heard")"
        expect "curl over $1 $version" ok "$(health "--tlsv$version" --tls-max "$version" "${@:2}")"
    done
}

# refuses WHOM ARGUMENT...
refuses() {
    expect "curl $1 is refused" refused "$(health "${@:2}")"
    expect "mosquitto_pub $1 is refused" refused "$(timeout "$patience" mosquitto_pub -h 127.0.0.1 \
        -p "$mqtts_port" --cafile "$tls/ca.pem" "${@:2}" -q 1 -t a -n 2>/dev/null || echo refused)"
}

start_tls
exchange_over TLS

start_tls 'client_ca = "ca.pem"' 'crl = "crl.pem"' 'require_client_certificate = true'
exchange_over 'mutual TLS' --cert "$tls/ann.pem" --key "$tls/ann.key"
refuses 'without a certificate'
wait_for "requires a client certificate" "$work/broker.log"
refuses 'with a revoked certificate' --cert "$tls/bob.pem" --key "$tls/bob.key"
wait_for "has been revoked" "$work/broker.log"

hash=$("$broker" password <<<'open sesame')
start_tls '[[user]]' 'name = "vin1"' "password_hash = '$hash'" 'acl = "vehicle"' '[[acl]]' 'name = "vehicle"' \
    "publish.exceptions = ['cars/\$client-username/>']" "subscribe.exceptions = ['cars/\$client-username/>']"
server=(-h 127.0.0.1 -p "$mqtts_port" --cafile "$tls/ca.pem" -u vin1 -P 'open sesame')

# says WORDS COMMAND ARGUMENT...: prints those words if the command does.
says() {
    { timeout "$patience" "$2" "${server[@]}" "${@:3}" 2>&1 || true; } | grep -oiF -m1 "$1" || true
}

# api_status USER:PASSWORD PATH
api_status() {
    curl -s --noproxy '*' -m "$patience" --cacert "$tls/ca.pem" -u "$1" -o /dev/null -w '%{http_code}' \
        "https://127.0.0.1:$https_port/api/v1/$2"
}

listen '%t %p' -t 'cars/vin1/#'
publish -q 1 -t cars/vin1/speed -m 50
hear
expect "a password logs in" 'cars/vin1/speed 50' "$heard"
expect "a wrong password is refused" 'bad user name' "$(says 'bad user name' mosquitto_pub -P guess -t a -n)"
expect "a barred publish is refused" 'Not authorized' \
    "$(says 'Not authorized' mosquitto_pub -V mqttv5 -q 1 -t cars/vin2/speed -n)"
expect "a barred subscription is refused" denied "$(says denied mosquitto_sub -t 'cars/#')"
wait_for "the publish rule of the ACL profile vehicle" "$work/broker.log"
expect "curl logs in" 200 "$(api_status 'vin1:open sesame' queues)"
expect "curl with a wrong password is refused" 401 "$(api_status vin1:guess queues)"
expect "curl without the role is refused" 403 "$(api_status 'vin1:open sesame' resources)"
