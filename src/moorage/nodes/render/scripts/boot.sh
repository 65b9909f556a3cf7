# Keeps track of which of a node's programs have come up.
set -u
state=/run/moorage
mkdir -p $state

probe() {
    case ${1-} in
    path) test -e "$2" ;;
    # Flatcar's bash cannot open a connection. The time is zero unless one was made, whatever came of it.
    tcp) [[ $(curl --silent --noproxy '*' --max-time 2 --output /dev/null --write-out '%{time_connect}' "http://$2") =~ [1-9] ]] ;;
    http) curl --silent --fail --noproxy '*' --max-time 5 --output /dev/null "http://$2" ;;
    # Only the answer's status is used, and nothing is sent.
    https) curl --silent --fail --noproxy '*' --max-time 5 --output /dev/null --insecure "https://$2" ;;
    dns) timeout 3 nslookup -type=a "${2#*/}" "${2%%/*}" >/dev/null 2>&1 ;;
    esac
}

if test -e "${0%/*}/probe.sh"; then . "${0%/*}/probe.sh"; fi

# prepare NAME 'THOSE IT FOLLOWS' [STALE FILE...]
prepare() {
    local other
    for other in $2; do
        until test -e "$state/$other.up"; do sleep 0.2; done
    done
    echo >>"$state/$1.starts"
    rm -f -- "${@:3}"
}

# await NAME [KIND TARGET]
await() {
    until probe "${@:2}"; do
        # systemd restarts a program that has ended only once this has.
        if test -n "${MAINPID-}" && ! kill -0 "$MAINPID" 2>/dev/null; then exit 1; fi
        sleep 0.2
    done
    touch "$state/$1.up"
}

"$@"
