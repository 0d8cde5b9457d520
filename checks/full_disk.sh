#!/usr/bin/env bash
# Checks the broker on a small file system that is really full: tmpfs, then ext4 in a loop image.
# Needs curl, and the right to mount. A file system that cannot be mounted is skipped.
set -euo pipefail

topicmesh=${1:?usage: checks/full_disk.sh BROKER_BINARY}
# shellcheck source=checks/harness.sh
source "$(dirname "$0")/harness.sh"
volume=$work/volume
mkdir "$volume"
trap 'stop_jobs; umount "$volume" 2>/dev/null || true; rm -rf "$work"' EXIT

mount_tmpfs() {
    mount -t tmpfs -o size=48M tmpfs "$volume"
}

mount_ext4() {
    truncate -s 56M "$work/image" && mkfs.ext4 -q -m 0 -b 4096 "$work/image" &&
        mount -o loop "$work/image" "$volume"
}

start() {
    serve "$topicmesh" "$volume/data"
    export TOPICMESH_SERVER=http://127.0.0.1:$http_port
}

run() {
    timeout 120 "$topicmesh" "$@"
}

# depth QUEUE
depth() {
    run queue show "$1" | sed -n 's/^messages = //p'
}

take_free_space() {
    cat /dev/zero >>"$volume/ballast" 2>/dev/null || true
}

# Publishes large messages until they are refused, then small ones.
fill() {
    local size
    for size in 30000 500; do
        yes "$(printf "%0${size}d" 0)" | run pub orders --persistent --lines 2>"$work/pub.log" || true
        grep -q "disk is full" "$work/pub.log" || fail "publishing did not end on a full disk"
        take_free_space
    done
}

publish() {
    run pub orders "$(printf %020000d 0)" --persistent 2>"$work/pub.log"
}

# expect_refusal WHAT
expect_refusal() {
    publish && fail "$1: it was accepted"
    expect "$1" "disk is full" "$(grep -o "disk is full" "$work/pub.log")"
}

# expect_resumption WHAT
expect_resumption() {
    eventually "$1" publish
    echo "ok: $1"
}

check() {
    head -c 12M /dev/zero >"$volume/ballast"
    start
    run queue create orders --subscribe orders >/dev/null
    run queue create kept --subscribe kept >/dev/null
    seq 100 | run pub kept --persistent --lines
    fill
    expect_refusal "a guaranteed publish is refused"
    expect "the API says why" 507 "$(curl -s --noproxy '*' -m "$patience" -o /dev/null -w '%{http_code}' \
        -H 'Content-Type: application/json' -d '{"name": "another"}' "$TOPICMESH_SERVER/api/v1/queues")"

    rm -f "$work/sub.log"
    run sub orders --count 1 --payload-only >"$work/heard" 2>"$work/sub.log" &
    wait_for "subscribed to" "$work/sub.log"
    run pub orders direct
    wait $!
    expect "direct traffic goes on" direct "$(<"$work/heard")"
    expect "consuming goes on" "$(seq 40)" "$(run queue consume kept --count 40 --payload-only 2>"$work/consume.log")"

    local signal stored
    stored="$(depth orders) $(depth kept)"
    for signal in KILL TERM; do
        kill -s "$signal" "$broker_pid"
        wait "$broker_pid" 2>/dev/null || [[ $signal == KILL ]] || fail "it did not stop in good order"
        take_free_space
        start
        expect "it starts while full, after SIG$signal" "$stored" "$(depth orders) $(depth kept)"
    done
    fill
    expect_refusal "it still refuses"

    run queue purge orders >/dev/null
    expect_resumption "publishing resumes after a purge"
    fill
    run queue consume orders --count "$(depth orders)" >/dev/null 2>"$work/consume.log" ||
        fail "consuming failed"
    expect_resumption "publishing resumes after consuming"
    fill
    expect_refusal "it fills up again"
    rm "$volume/ballast"
    expect_resumption "publishing resumes when another program frees space"

    expect "old messages are intact" "$(seq 41 100)" "$(run queue browse kept --payload-only)"
    kill "$broker_pid"
    wait "$broker_pid" || fail "it did not stop in good order"
    run store check --data-dir "$volume/data" >"$work/check.log" || fail "the store is damaged"
}

for kind in tmpfs ext4; do
    if "mount_$kind" 2>"$work/mount.log"; then
        echo "on $kind:"
        check
        umount "$volume"
    else
        echo "SKIPPED: cannot mount $kind here: $(head -n 1 "$work/mount.log")"
    fi
done
