# report.sh SECONDS NAME...: tells Heat once all those programs have come up, or one will not.
set -u
state=/run/moorage

signal() {
    local url token
    read -r url token _ </etc/moorage/from-heat
    local send=(curl --silent --show-error --fail --max-time 60 --header @- --header 'Content-Type: application/json'
        --data-binary "{\"status\": \"$1\", \"reason\": \"$2\"}" "$url")
    # That file has the cloud's private CAs alone, and takes the place of the system's.
    if test -s /etc/moorage/cloud-ca.crt && "${send[@]}" --cacert /etc/moorage/cloud-ca.crt <<<"X-Auth-Token: $token"; then
        touch reported
    else
        "${send[@]}" <<<"X-Auth-Token: $token" && touch reported
    fi
    exit
}

fail() {
    local log
    log=$(journalctl --unit "moorage-$1" --lines 6 --output cat 2>/dev/null | tr -s '\n' '|' | tr -cd ' -~' | tr -d '"\\;')
    signal FAILURE "$1 $2. Its last log lines: $(tail -c 600 <<<"$log")"
}

report() {
    local name late
    if test -e reported; then exit; fi
    while true; do
        late=
        for name in "${@:2}"; do
            if test -e "$state/$name.up"; then continue; fi
            late=${late:-$name}
            if test -e "$state/$name.starts" && (($(wc -l <"$state/$name.starts") > 20)); then
                fail "$name" "keeps stopping"
            fi
        done
        if test -z "$late"; then signal SUCCESS "Its programs run"; fi
        if ((SECONDS > $1)); then fail "$late" "did not come up in $1 seconds"; fi
        sleep 1
    done
}

report "$@"
