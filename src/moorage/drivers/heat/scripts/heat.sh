# All that a node says to Heat.
#   heat.sh keys SEALED KUBELET_CONFIGURATION: gets the password of its private keys, and unpacks them.
#   heat.sh report SECONDS NAME...: reports once all those programs have come up, or one will not.
set -uo pipefail
state=/run/moorage

# call CURL_OPTION...: standard input is kept for a second try.
call() {
    local input send=(curl --silent --show-error --fail --max-time 60 --header 'Content-Type: application/json' "$@")
    input=$(cat)
    # That file has the cloud's private CAs alone, and takes the place of the system's.
    { test -s /etc/moorage/cloud-ca.crt && "${send[@]}" --cacert /etc/moorage/cloud-ca.crt <<<"$input"; } ||
        "${send[@]}" <<<"$input"
}

field() { [[ $2 =~ \"$1\":\ *\"([^\"]*)\" ]] && printf %s "${BASH_REMATCH[1]}"; }

# Sets url and token. An operator's earlier server.yaml gives those two as they are.
log_in() {
    local given keystone user scope
    read -r url token _ </etc/moorage/from-heat
    test "$url" = - || return 0
    printf -v given %b "${token//=/\\x}"
    url=$(field alarm_url "$given") keystone=$(field auth_url "$given")
    keystone=${keystone%/}
    user="{\"id\": \"$(field user_id "$given")\", \"password\": \"$(field password "$given")\"}"
    scope="{\"project\": {\"id\": \"$(field project_id "$given")\"}}"
    given=$(call --dump-header - --output /dev/null --data-binary @- "${keystone%/v3}/v3/auth/tokens?nocatalog" \
        <<<"{\"auth\": {\"identity\": {\"methods\": [\"password\"], \"password\": {\"user\": $user}}, \"scope\": $scope}}")
    [[ $given =~ [Xx]-[Ss]ubject-[Tt]oken:\ *([^[:space:]]+) ]] && token=${BASH_REMATCH[1]}
}

heat() { call --header @- "$@" <<<"X-Auth-Token: $token"; }

keys() {
    local reply polls=0
    test -e has-keys && exit
    set -e
    umask 077
    test -e ask.key || { openssl genpkey -algorithm RSA -pkeyopt rsa_keygen_bits:3072 -out ask.new && mv ask.new ask.key; }
    reply=$(openssl pkey -in ask.key -pubout -outform DER | base64 -w 0)
    log_in
    heat --data-binary "{\"id\": \"ask\", \"data\": \"$reply\", \"reason\": \"It asks for its keys\"}" "$url"
    until [[ $reply =~ password:([A-Za-z0-9+/=]+) ]]; do
        sleep $((++polls > 30 ? 10 : 1))
        reply=$(heat "${url%%/stacks/*}/software_deployments/metadata/node")
    done
    base64 -d <<<"${BASH_REMATCH[1]}" |
        openssl pkeyutl -decrypt -inkey ask.key -pkeyopt rsa_padding_mode:oaep -pkeyopt rsa_oaep_md:sha256 |
        openssl enc -d -aes-256-ctr -pbkdf2 -iter 10000 -base64 -A -pass stdin -in "$1" |
        tar --extract --gzip --touch --directory /
    [[ $reply =~ server:([0-9a-f-]+) ]]
    if test -e "$2"; then
        reply=$(<"$2")
        printf '%s\n' "${reply/@SERVER_ID@/${BASH_REMATCH[1]}}" >"$2"
    fi
    sync
    touch has-keys
    rm ask.key
}

signal() {
    log_in && heat --data-binary "{\"id\": \"report\", \"status\": \"$1\", \"reason\": \"$2\"}" "$url" && touch reported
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

"$@"
