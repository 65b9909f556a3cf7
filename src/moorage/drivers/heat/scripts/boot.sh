# Keeps track of which of a node's programs have come up, and tells Heat once all have, or one will not.
set -u
state=/run/moorage
mkdir -p $state

probe() {
    case ${1-} in
    path) test -e "$2" ;;
    tcp) (: <"/dev/tcp/${2%:*}/${2##*:}") 2>/dev/null ;;
    http) curl --silent --fail --noproxy '*' --max-time 5 --output /dev/null "http://$2" ;;
    # Only the answer's status is used, and nothing is sent.
    https) curl --silent --fail --noproxy '*' --max-time 5 --output /dev/null --insecure "https://$2" ;;
    dns) timeout 3 nslookup -type=a "${2#*/}" "${2%%/*}" >/dev/null 2>&1 ;;
    esac
}

# prepare NAME 'THOSE IT FOLLOWS' [STALE FILE...]
prepare() {
    local other
    for other in $2; do
        until test -e "$state/$other.up"; do sleep 0.5; done
    done
    echo >>"$state/$1.starts"
    rm -f -- "${@:3}"
}

# await NAME [KIND TARGET]
await() {
    until probe "${@:2}"; do
        # systemd restarts a program that has ended only once this has.
        if test -n "${MAINPID-}" && ! kill -0 "$MAINPID" 2>/dev/null; then exit 1; fi
        sleep 0.5
    done
    touch "$state/$1.up"
}

signal() {
    local url token authorities=()
    read -r url token _ </etc/moorage/from-heat
    if test -s /etc/moorage/cloud-ca.crt; then authorities=(--cacert /etc/moorage/cloud-ca.crt); fi
    curl --silent --show-error --fail --max-time 60 "${authorities[@]}" --header @- \
        --header 'Content-Type: application/json' --data-binary "{\"status\": \"$1\", \"reason\": \"$2\"}" \
        "$url" <<<"X-Auth-Token: $token" && touch reported
    exit
}

fail() {
    local log
    log=$(journalctl --unit "moorage-$1" --lines 6 --output cat 2>/dev/null | tr -s '\n' '|' | tr -cd ' -~' | tr -d '"\\;')
    signal FAILURE "$1 $2. Its last log lines: $(tail -c 600 <<<"$log")"
}

# report SECONDS NAME...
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

"$@"
