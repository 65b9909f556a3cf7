# Takes the place of boot.sh's probes, on a machine that may lack curl and nslookup.

# get HOST:PORT/PATH: the whole reply.
get() {
    local place=${1%%/*}
    timeout 3 bash -c 'exec 3<>"/dev/tcp/$0/$1" && printf "GET /%s HTTP/1.0\r\n\r\n" "$2" >&3 && cat <&3' \
        "${place%:*}" "${place#*:}" "${1#*/}" 2>/dev/null
}

# resolves SERVER NAME
resolves() {
    local label question='\x4d\x6f\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00' reply
    for label in ${2//./ }; do printf -v question '%s\\x%02x%s' "$question" "${#label}" "$label"; done
    # dd makes one packet of it.
    reply=$(timeout 0.5 bash -c 'exec 3<>"/dev/udp/$0/53" && printf "$1" | dd bs=512 iflag=fullblock status=none >&3 &&
        dd bs=512 count=1 status=none <&3' "$1" "$question"'\x00\x00\x01\x00\x01' 2>/dev/null | od -An -j6 -N2 -tx1 2>/dev/null)
    [[ $reply =~ [1-9] ]] # The number of answers.
}

probe() {
    case ${1-} in
    path) test -e "$2" ;;
    tcp) timeout 2 bash -c ': <>"/dev/tcp/$0/$1"' "${2%:*}" "${2#*:}" 2>/dev/null ;;
    http) [[ $(get "$2") == HTTP/1.?\ 200* ]] ;;
    dns) resolves "${2%%/*}" "${2#*/}" ;;
    esac
}
