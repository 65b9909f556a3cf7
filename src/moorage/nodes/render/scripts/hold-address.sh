# hold-address.sh SHARED OWN KIND TARGET: answers on the API's address while the probe passes and no other master does.
# A cluster with no load balancer has a second master only while the first is being replaced.
set -u
read -r _ device _ < <(ip -oneline -4 address show to "$2") || exit
failures=0
while true; do
    if /bin/bash "${0%/*}/boot.sh" probe "$3" "$4"; then
        failures=0
        if test -z "$(ip -oneline -4 address show to "$1")" && ! ping -q -c 2 -w 2 "$1" >/dev/null; then
            ip address add "$1/32" dev "$device"
            arping -q -U -c 2 -I "$device" "$1"
        fi
    elif ((++failures >= 3)); then
        ip address delete "$1/32" dev "$device" 2>/dev/null
    fi
    sleep 1
done
