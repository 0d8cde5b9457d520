#!/usr/bin/env bash
# Starts a cluster of three members on this machine. Ctrl-C stops them and deletes their data.
#
# usage: examples/cluster/run.sh [BINARY]
#
# Without BINARY it builds one. CLUSTER_HOST picks a loopback address other than 127.0.0.1.
set -euo pipefail

host=${CLUSTER_HOST:-127.0.0.1}
if (($# == 0)); then
    root=$(realpath "$(dirname "$0")/../..")
    cargo build --release --manifest-path "$root/Cargo.toml"
    set -- "${CARGO_TARGET_DIR:-$root/target}/release/topicmesh"
fi
topicmesh=$(command -v -- "$1") || {
    echo "$1 is not a program. Give the path of topicmesh, or nothing to build it." >&2
    exit 1
}
topicmesh=$(realpath "$topicmesh")

work=$(mktemp -d)
declare -A number=([a]=1 [b]=2 [c]=3) pid=()

finish() {
    local job
    # With nobody left to hand over to and no data to keep, there is no reason to stop gently.
    for job in $(jobs -pr); do
        kill -s KILL "$job"
    done
    wait
    rm -rf "$work"
} 2>/dev/null
trap finish EXIT
trap 'exit 0' INT TERM

# The files differ only in `member`, the data directory and the clients' ports.
for name in a b c; do
    cat >"$work/$name.toml" <<END
[node]
data_dir = "$work/$name"

[listen]
mqtt = "$host:189${number[$name]}"
amqp = "$host:569${number[$name]}"
http = "$host:809${number[$name]}"

[cluster]
member = "$name"
members = { a = "$host:7001", b = "$host:7002", c = "$host:7003" }

[[queue]]
name = "orders"
subscriptions = ["orders/>"]
END
    "$topicmesh" serve --config "$work/$name.toml" 2>"$work/$name.log" &
    pid[$name]=$!
done

# server NAME
server() {
    echo "--server http://$host:809${number[$1]}"
}

# fail NAME WHAT
fail() {
    echo "Member $1 $2:" >&2
    tail "$work/$1.log" >&2
    exit 1
}

deadline=$((SECONDS + 30))
for name in a b c; do
    until curl -fs --noproxy '*' -m 5 -o /dev/null "http://$host:809${number[$name]}/readyz"; do
        for other in a b c; do
            kill -0 "${pid[$other]}" 2>/dev/null || fail "$other" "has stopped"
        done
        ((SECONDS < deadline)) || fail "$name" "is not ready"
        sleep 0.1
    done
done

leader=$(curl -fsS --noproxy '*' --retry 5 "http://$host:8091/api/v1/cluster" | sed 's/.*"leader":"\(.\)".*/\1/')
survivor=$([[ $leader == a ]] && echo b || echo a)
run=$(printf %q "$topicmesh")

row='%-8s%-22s%-22s%-22s%s\n'
# shellcheck disable=SC2059 # The format is ours.
{
    printf "$row" Member MQTT AMQP HTTP Process
    for name in a b c; do
        printf "$row" "$name" "$host:"{189,569,809}"${number[$name]}" "${pid[$name]}"
    done
}
cat <<END

Their files and logs are in $work. In another terminal, store a message through any member:

    $run cluster status $(server a)
    $run pub orders/beer 'two crates' --persistent $(server c)

Kill the leader, which is $leader, and find the message on another member:

    kill -9 ${pid[$leader]}
    $run cluster status $(server "$survivor")
    $run queue consume orders --count 1 $(server "$survivor")

To bring it back: $run serve --config $work/$leader.toml
Ctrl-C stops the members that were started here, and deletes all their data.
END
wait
